#include "model/plot_data/plot_data.hpp"

#include <algorithm>
#include <cmath>

#include "backend/cpu/cpu_backend.hpp"
#include "core/rows.hpp"
#include "design/categories.hpp"
#include "loss/loss.hpp"
#include "model/classes.hpp"
#include "model/shrinkage.hpp"
#include "reduction/operations/row_sampling.hpp"
#include "reduction/resident_dataset.hpp"

namespace gradfit::model {
namespace {

/// Returns the non-indicator features if there are at most two, and no categories, transforms,
/// interactions or offsets.
std::vector<std::size_t> select_plotted_features(const Model& model,
                                                 std::span<const ColumnSummary> columns) {
  constexpr std::size_t max_count = 2;
  std::vector<std::size_t> indices;
  for (std::size_t j = 0; j < columns.size() && indices.size() <= max_count; ++j) {
    if (!columns[j].is_indicator) indices.push_back(j);
  }
  const bool is_linear = std::ranges::all_of(model.design.terms, [&](const Term& term) {
    return design::find_plain_column(model.design, term) ||
           design::find_sole_factor(model.design, term, FactorKind::missing_indicator) != nullptr;
  });
  if (indices.size() > max_count || !is_linear || model.has_offsets()) return {};
  return indices;
}

/// Draws a stratified sample, oversampling a rare class so that its curve can be plotted.
SampledRowIndices sample_rows_for_plots(const Model& model, const Data& data, Dataset& dataset) {
  constexpr double sample_size = 5000;  // A curve is then accurate to about 1% of its axis.
  constexpr double class_sample_size = 1000;
  const Shape& shape = dataset.get_shape();
  if (static_cast<double>(shape.row_count) <= 2 * sample_size)
    return sample_row_indices(data, {{INFINITY}});
  std::vector<double> rates{sample_size / shape.total_weight};
  if (!model.is_classifier()) return sample_row_indices(data, rates);
  const std::vector<double> fractions = dataset.compute_class_fractions();
  const double min_class_size =
      std::min(class_sample_size, sample_size / static_cast<double>(fractions.size()));
  rates.resize(fractions.size());
  for (std::size_t k = 0; k < fractions.size(); ++k)
    rates[k] = std::max(sample_size, min_class_size / fractions[k]) / shape.total_weight;
  return sample_row_indices(data, rates);
}

/// Returns the rows with the largest absolute residuals. A random sample would miss the few
/// outliers that can dominate a regression.
std::vector<std::size_t> find_largest_residual_rows(const LossSpec& loss_spec, const Data& data,
                                                    std::span<const double> margins) {
  constexpr std::size_t outlier_count = 10;
  std::vector<std::pair<double, std::size_t>> largest(outlier_count);
  for (std::size_t row = 0; row < margins.size(); ++row) {
    const double abs_residual =
        std::abs(data.y[row] - loss::apply_inverse_link(loss_spec, margins[row]));
    if (abs_residual <= largest.front().first || get_weight(data, row) == 0) continue;
    largest.front() = {abs_residual, row};
    std::sort(largest.begin(), largest.end());
  }
  std::vector<std::size_t> rows;
  for (const auto& [abs_residual, row] : largest) {
    if (abs_residual > 0) rows.push_back(row);
  }
  return rows;
}

/// Samples `source`, and stores each sampled row's target, margins and plotted feature values.
Survey::SampledRows make_sampled_rows(const Model& model, const Predictor& predictor,
                                      const RowSample& source, Dataset& dataset,
                                      const Survey& plot_data) {
  // The decision boundary of separable classes is informative, but other failed fits are not.
  if (!is_success(model.report.status) &&
      !(model.report.status == Status::separable && model.is_classifier()))
    return {};
  const std::vector<double> all_margins =
      predictor.compute_margins(source.data, dataset.get_thread_pool());
  SampledRowIndices sample = sample_rows_for_plots(model, source.data, dataset);
  const std::vector<std::size_t> outliers =
      model.is_classifier() ? std::vector<std::size_t>()
                            : find_largest_residual_rows(predictor.loss, source.data, all_margins);
  sample.rows.append_range(outliers);
  sample.weights.resize(sample.rows.size());
  Survey::SampledRows rows;
  rows.population_size = std::max(source.population_size, dataset.get_shape().row_count);
  rows.outlier_count = outliers.size();
  rows.weights = std::move(sample.weights);
  const std::size_t output_count = model.equations().size();
  RowReader reader(source.data.x);
  for (const std::size_t index : sample.rows) {
    rows.y.push_back(source.data.y[index]);
    rows.margins.append_range(std::span(all_margins).subspan(index * output_count, output_count));
    if (plot_data.plotted_features.empty()) continue;
    const Row row = reader[index];
    std::vector<double> values(plot_data.columns.size());
    bool is_missing = false;
    for (std::size_t entry = 0; entry < row.values.size(); ++entry) {
      values[row.get_column(entry)] = row.values[entry];
      is_missing |= plot_data.columns[row.get_column(entry)].is_indicator && row.values[entry] != 0;
    }
    for (const std::size_t j : plot_data.plotted_features)
      rows.x.push_back(is_missing ? NAN : values[j]);
  }
  return rows;
}

}  // namespace

std::shared_ptr<Survey> compute_plot_data(const Model& model, const Predictor& predictor,
                                          const RowSample& train,
                                          const std::optional<RowSample>& test,
                                          std::vector<ColumnSummary> columns,
                                          std::span<const double> penalty_factors,
                                          ThreadPool& thread_pool) {
  const std::size_t output_count = model.equations().size();
  const bool is_fitted_data = !columns.empty();
  ResidentDataset dataset(train.data, get_cpu_backend(), thread_pool, output_count);
  if (!is_fitted_data) {
    columns = dataset.summarize_features();
    design::mark_indicators(model.design, columns);
  }
  Options options = model.options;
  apply_shrinkage(model, columns, options);
  auto result = std::make_shared<Survey>();
  Survey& plot_data = *result;
  plot_data.columns = std::move(columns);
  plot_data.plotted_features = select_plotted_features(model, plot_data.columns);
  plot_data.train = make_sampled_rows(model, predictor, train, dataset, plot_data);
  std::optional<ResidentDataset> held_out;
  if (test) {
    held_out.emplace(test->data, get_cpu_backend(), thread_pool, output_count);
    plot_data.test = make_sampled_rows(model, predictor, *test, *held_out, plot_data);
  }
  const bool lacks_factors =
      !is_fitted_data && model.columns.empty() && !options.penalty_factor.empty();
  if (model.report.path.empty() || lacks_factors) return result;

  std::unique_ptr<Dataset> balanced;
  if (model.options.class_weight == ClassWeight::balanced) {
    const auto factors = compute_balancing_factors(dataset.compute_class_fractions());
    balanced = ResidentSource({train.data})
                   .make_dataset({.class_factors = factors}, output_count, false, thread_pool);
  }
  plot_data.path = solver::compute_path_profile(
      model.report, balanced ? *balanced : dataset, held_out ? &*held_out : nullptr,
      plot_data.columns, options, penalty_factors,
      is_fitted_data && train.population_size == dataset.get_shape().row_count);
  return result;
}

}  // namespace gradfit::model
