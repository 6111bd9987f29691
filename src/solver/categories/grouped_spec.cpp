#include "solver/categories/grouped_spec.hpp"

#include <algorithm>
#include <functional>
#include <ranges>

#include "solver/categories/grouped_hessian.hpp"
#include "solver/newton/hessian_approximation.hpp"

namespace gradfit::solver {

HessianSpec make_grouped_spec(const Objective& objective) {
  constexpr double bytes_per_cell = 48;  // As a `Cell`, in two matrices, and in a merge.
  // The solver's own vectors already take as much memory as this many cells per level.
  constexpr double min_cells_per_level = 4;
  constexpr double max_cell_count = 1 << 29;  // Twice as many have 32-bit indices.
  HessianSpec spec{.categories = objective.get_parameterization().categories};
  std::ranges::stable_sort(spec.categories, std::greater(), &LevelRange::count);
  spec.max_cell_count = static_cast<std::size_t>(std::min(
      max_cell_count, std::max(objective.get_dataset().get_max_sample_bytes() / bytes_per_cell,
                               min_cells_per_level * static_cast<double>(objective.size()))));
  return spec;
}

std::optional<double> estimate_grouped_hessian(const Objective& objective) {
  // Five large categories have this many. More would take several times the memory of the rows.
  constexpr double max_cells_per_row = 10;
  // About 20 iterations on 8 right-hand sides, and building the sparse matrices.
  constexpr double cycles_per_cell = 100;
  const std::span<const LevelRange> categories = objective.get_parameterization().categories;
  if (categories.empty() || objective.get_output_count() > 1) return {};
  const auto row_count = static_cast<double>(objective.get_shape().row_count);
  Shape numeric_shape = objective.get_shape();
  double cell_count = 0;
  for (const auto [a, levels] : std::views::enumerate(categories)) {
    numeric_shape.feature_count -= levels.count;
    for (const LevelRange other : categories.subspan(a + 1))
      cell_count += std::min(row_count, static_cast<double>(levels.count * other.count));
  }
  const auto width = static_cast<double>(numeric_shape.get_parameter_count());
  const double level_count = static_cast<double>(objective.size()) - width;
  if (cell_count > max_cells_per_row * row_count ||
      numeric_shape.get_parameter_count() > max_factored_parameter_count)
    return {};
  numeric_shape.is_sparse = false;
  numeric_shape.entries_per_row = width - 1;
  return objective.get_cost_model().estimate_hessian(numeric_shape) +
         row_count * estimate_grouped_row(categories, numeric_shape.feature_count,
                                          numeric_shape.row_count) +
         level_count * width * (width / 2 + 20) + cycles_per_cell * cell_count;
}

bool is_grouped_hessian_cheaper(const Objective& objective) {
  const std::optional<double> cost = estimate_grouped_hessian(objective);
  return cost && std::max(*cost, negligible_cycles) < objective.get_dataset().estimate_hessian();
}

std::shared_ptr<const GroupedHessian> extract_grouped_hessian(const Objective& objective,
                                                              LossEvaluation::Result& sums) {
  if (sums.groups.empty() || sums.groups.is_incomplete) return nullptr;
  return std::make_shared<const GroupedHessian>(objective, make_grouped_spec(objective).categories,
                                                sums);
}

Vector compute_grouped_forms(const GroupedHessian& hessian, const DenseMatrix& vectors,
                             ThreadPool& thread_pool) {
  return hessian.compute_quadratic_forms(vectors, thread_pool);
}

}  // namespace gradfit::solver
