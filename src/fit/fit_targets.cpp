#include <algorithm>
#include <array>
#include <utility>

#include "backend/cpu/cpu_backend.hpp"
#include "core/fail.hpp"
#include "core/rows.hpp"
#include "data/target_summary.hpp"
#include "fit/device.hpp"
#include "fit/fit_pipeline.hpp"
#include "gradfit/fit.hpp"
#include "options/options.hpp"
#include "reduction/operations/column_stats.hpp"
#include "reduction/resident_dataset.hpp"
#include "solver/multi_target/multi_target.hpp"

namespace gradfit {
namespace {

/// Fills in the defaults. Throws `Error` for an option that a multi-target fit does not support.
Options resolve_least_squares_options(const Options& requested, const Matrix& x) {
  constexpr std::array supported_options{"l2",       "standardize", "intercept", "tol",
                                         "max_iter", "threads",     "device"};
  for (const OptionInfo& info : option_table()) {
    if (get_option(requested, info.name).index() != 0 &&
        !std::ranges::contains(supported_options, info.name))
      fail("@{} supports only a single target; drop it, or fit each target separately", info.name);
  }
  if (uses_cross_validation(requested) || !requested.start.empty() || requested.resume ||
      requested.record_path || requested.plots)
    fail(
        "cross-validation, start values, path recording and plots support only a single target; "
        "fit each target separately");
  check_options(requested);
  model::check_device(requested, x);
  Options options = requested;
  options.loss = Loss::squared;
  options.l2 = requested.l2.value_or(0);
  options.intercept = requested.intercept.value_or(true);
  options.standardize = requested.standardize.value_or(!x.is_sparse());
  return options;
}

std::vector<double> copy_column(const DenseStorage<double>& y, std::size_t row_count,
                                std::ptrdiff_t k) {
  std::vector<double> values(row_count);
  for (std::ptrdiff_t i = 0; i < std::ssize(values); ++i)
    values[i] = y.values[i * y.row_stride + k * y.column_stride];
  return values;
}

/// Fits one target with the general solver. A failed fit returns its last iterate and report.
TargetFit fit_single_target(const Data& data, const Options& options, const Monitor& monitor) {
  try {
    Model model = fit(data, options, {}, monitor);
    return {model.equations()[0], std::move(model.report)};
  } catch (const FitFailure& failure) {
    return {failure.last().equations()[0], failure.last().report};
  }
}

/// Fits all columns of `y` with one factorization. A target that needs its own fit gets
/// `std::nullopt`.
std::vector<std::optional<solver::Solution>> fit_all_targets(const Data& data, const Matrix& y,
                                                             const Options& options,
                                                             const Monitor& monitor) {
  ThreadPool thread_pool(options.threads.value_or(0), monitor);
  thread_pool.report_progress({Progress::Stage::initializing});
  check_structure(data.x, thread_pool);
  check_total_weight(compute_target_summary(data, {}));
  ResidentDataset dataset(data, get_cpu_backend(), thread_pool);
  const std::vector<ColumnSummary> targets = summarize_columns(
      Batch{data, dataset.get_shape(), get_cpu_backend(), thread_pool}.with_features(y, y), "y");
  for (const ColumnSummary& target : targets) model::check_target_magnitude(target, options);

  return solver::solve_multi_target(
      {dataset, nullptr, dataset.summarize_features(), solver::get_objective_spec(options)},
      {std::get<DenseStorage<double>>(y.storage), targets},
      solver::make_default_solver_settings(options));
}

}  // namespace

std::vector<TargetFit> fit_targets(const Matrix& x, const Matrix& y,
                                   std::span<const double> weights, const Options& options,
                                   const Monitor& monitor) {
  Options resolved = resolve_least_squares_options(options, x);
  const auto* targets = std::get_if<DenseStorage<double>>(&y.storage);
  if (targets == nullptr || y.columns == 0)
    fail("the targets must be dense doubles, in at least one column; convert them");
  std::vector<TargetFit> fits;
  // The shared factorization reads the rows in host memory.
  for (auto& solution : options.device == Device::cuda
                            ? std::vector<std::optional<solver::Solution>>(y.columns)
                            : fit_all_targets({x, copy_column(*targets, y.rows, 0), weights}, y,
                                              resolved, monitor)) {
    fits.push_back(
        solution ? TargetFit{std::move(solution->equations[0]), std::move(solution->report)}
                 : fit_single_target({x, copy_column(*targets, y.rows, std::ssize(fits)), weights},
                                     resolved, monitor));
    resolved.singular_values = false;
  }
  return fits;
}

}  // namespace gradfit
