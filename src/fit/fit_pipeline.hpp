#pragma once

#include <optional>
#include <vector>

#include "data/data_source.hpp"
#include "fit/fit_plan.hpp"
#include "model/plot_data/effect_variables.hpp"
#include "solver/solve.hpp"

namespace gradfit::model {

/// Throws `Error` if the squared error, down to the rounding error of an exact fit, would overflow
/// or underflow a double, or if all targets are 0 under a log link.
void check_target_magnitude(const ColumnSummary& target, const Options& options);

/// The stages of one fit, on rows that are already split and encoded.
class FitPipeline {
 public:
  /// Runs the solver; a failed status does not throw. `plan.model` must have its features and
  /// columns.
  FitPipeline(FitPlan plan, DataSource& rows, ThreadPool& thread_pool);

  /// If the fit succeeded, stores the training metrics, and the test metrics if `test_size` is set.
  void compute_metrics();
  /// If plots are requested, stores their data in the model. `test` replaces the held-out split.
  /// The effects of terms need a `sample` with rows.
  void store_plot_data(const VariableSample& sample = {}, std::optional<RowSample> test = {});
  /// Returns the model, or throws `FitFailure` if the fit failed.
  Model take_model() &&;

  [[nodiscard]] Model& get_model() { return model_; }
  /// Returns the ascending indices of the features that the fit fixed at 0.
  [[nodiscard]] std::span<const std::size_t> get_omitted_levels() const { return omitted_levels_; }

 private:
  /// Runs the solver, and again with one more omitted level while `find_absorbed_reference` has
  /// one.
  void solve_until_identified(FitPlan& plan);
  void run_solver(const FitPlan& plan);
  void store_solution(solver::Solution solution);
  /// Throws `Error` if a coefficient is not finite.
  void check_coefficients() const;
  /// Completes `report.message` with the separating columns and a suggested fix.
  void explain_separation();

  Model model_;
  DataSource& rows_;
  ThreadPool& thread_pool_;
  std::vector<ColumnSummary> feature_summaries_;
  std::vector<double> penalty_factors_;  ///< As in `ObjectiveSpec`.
  std::vector<double> feature_means_;    ///< With a formula. They include the omitted levels.
  std::vector<double> finite_means_;     ///< Over the rows that are not separated, if some are.
  std::vector<std::size_t> omitted_levels_;
};

}  // namespace gradfit::model
