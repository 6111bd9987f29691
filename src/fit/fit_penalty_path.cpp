#include <algorithm>
#include <cmath>
#include <utility>

#include "backend/cpu/cpu_backend.hpp"
#include "core/fail.hpp"
#include "core/rows.hpp"
#include "data/target_summary.hpp"
#include "fit/fit_pipeline.hpp"
#include "gradfit/penalty_path.hpp"
#include "reduction/resident_dataset.hpp"
#include "solver/penalty_path/penalty_path.hpp"

namespace gradfit {
namespace {

void check_path_arguments(const Data& data, std::span<const Penalty> penalties,
                          const PenaltyPathOptions& options) {
  if (data.x.is_on_device() || !data.offsets.empty())
    fail("a penalty path supports neither a GPU nor offsets; fit each penalty separately");
  for (const auto [l1, l2] : penalties) {
    if (!(l1 >= 0 && l2 >= 0 && std::isfinite(l1 + l2)))
      fail("the path has the penalty l1 = {}, l2 = {}; make both finite and 0 or more", l1, l2);
  }
  if (!(options.tol >= 0) || options.max_iter < 1)
    fail("@tol must be 0 or more, and @max_iter must be 1 or more");
  const std::size_t parameter_count = data.x.columns + 1;
  if (!options.start.empty() &&
      (options.start.size() != parameter_count ||
       !std::ranges::all_of(options.start, [](double value) { return std::isfinite(value); }))) {
    fail("the start needs {} finite numbers: the intercept, then the coefficients",
         parameter_count);
  }
}

}  // namespace

std::vector<TargetFit> fit_penalty_path(const Data& data, std::span<const Penalty> penalties,
                                        const PenaltyPathOptions& options, const Monitor& monitor) {
  check_path_arguments(data, penalties, options);
  ThreadPool thread_pool(options.threads, monitor);
  check_structure(data.x, thread_pool);
  check_total_weight(compute_target_summary(data, {}));
  ResidentDataset dataset(data, get_cpu_backend(), thread_pool);
  model::check_target_magnitude(dataset.get_target_summary(), {.loss = Loss::squared});
  const std::vector<ColumnSummary> columns = dataset.summarize_features();
  const std::vector<Interval> bounds(options.positive ? data.x.columns : 0, {0, HUGE_VAL});

  const solver::Problem problem{
      dataset, nullptr, columns, {{Loss::squared}, {}, options.intercept}, bounds};
  const solver::Equations start =
      options.start.empty() ? solver::Equations() : solver::unflatten_equations(options.start, 1);
  std::vector<TargetFit> fits;
  for (solver::Solution& solution :
       solver::solve_path(problem, penalties, {options.tol, options.max_iter}, start))
    fits.push_back({std::move(solution.equations.front()), std::move(solution.report)});
  return fits;
}

}  // namespace gradfit
