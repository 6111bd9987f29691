#include "model/classes.hpp"

#include <algorithm>

#include "core/fail.hpp"

namespace gradfit::model {

void check_class_count(std::size_t class_count, std::size_t row_count,
                       std::string_view target_description) {
  // A small example may have 1 or 2 rows per class.
  constexpr std::size_t max_unchecked_class_count = 10;
  if (class_count <= max_class_count &&
      (class_count <= max_unchecked_class_count || 2 * class_count <= row_count))
    return;
  fail(
      "{} has {} distinct values in {} rows, too many for classes; choose another column with "
      "@target, or use @loss(squared) for a continuous target",
      target_description,
      class_count > max_class_count ? fmt::format("over {}", max_class_count)
                                    : std::to_string(class_count),
      row_count);
}

PresentClasses::PresentClasses(const std::vector<bool>& is_present)
    : class_count_(is_present.size()) {
  for (std::size_t k = 0; k < class_count_; ++k) {
    if (is_present[k]) present_indices_.push_back(k);
  }
}

std::vector<double> PresentClasses::make_index_map() const {
  std::vector<double> indices(class_count_);
  for (std::size_t k = 0; k < present_indices_.size(); ++k)
    indices[present_indices_[k]] = static_cast<double>(k);
  return indices;
}

std::vector<double> PresentClasses::select_parameters(std::span<const double> parameters) const {
  const std::size_t class_parameter_count = parameters.size() / class_count_;
  std::vector<double> result;
  for (const std::size_t k : present_indices_)
    result.append_range(parameters.subspan(k * class_parameter_count, class_parameter_count));
  return result;
}

void PresentClasses::insert_absent_classes(std::vector<Equation>& equations) const {
  // Below any margin, but finite so that JSON can store it.
  constexpr double absent_intercept = -1e9;
  if (equations.empty()) return;
  const std::vector<double> zeros(equations.front().coefficients.size());
  std::vector<Equation> expanded(class_count_, {zeros, absent_intercept});
  for (std::size_t k = 0; k < present_indices_.size(); ++k)
    expanded[present_indices_[k]] = std::move(equations[k]);
  equations = std::move(expanded);
}

std::vector<double> compute_balancing_factors(std::vector<double> fractions) {
  const auto present_count =
      static_cast<double>(fractions.size() - std::ranges::count(fractions, 0));
  for (double& fraction : fractions) fraction = fraction > 0 ? 1 / (present_count * fraction) : 0;
  return fractions;
}

}  // namespace gradfit::model
