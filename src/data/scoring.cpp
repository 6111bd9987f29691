#include "data/scoring.hpp"

#include <cmath>
#include <functional>
#include <numeric>

#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/margins.hpp"
#include "core/fail.hpp"
#include "data/row_margins.hpp"
#include "loss/loss.hpp"
#include "reduction/cost_model.hpp"
#include "reduction/operations/column_stats.hpp"

namespace gradfit {
namespace {

/// Weighted means of the loss, and of the squared and absolute errors of the predicted mean.
struct MeanErrors {
  double loss = 0;
  double squared = 0;
  double absolute = 0;

  void merge(const MeanErrors& other) {
    loss += other.loss;
    squared += other.squared;
    absolute += other.absolute;
  }
};

MeanErrors compute_mean_errors(const Predictor& predictor, std::span<const double> margins,
                               const Data& data, double total_weight, ThreadPool& thread_pool) {
  const RowPartition chunks(margins.size(), estimate_scalar_losses(margins.size()));
  return thread_pool.map_reduce(chunks.get_chunk_count(), [&](std::size_t chunk) {
    MeanErrors errors;
    const RowRange rows = chunks[chunk];
    for (std::size_t row = rows.first; row < rows.last; ++row) {
      const double weight_fraction = get_weight(data, row) / total_weight;
      if (weight_fraction == 0) continue;
      const double error = loss::apply_inverse_link(predictor.loss, margins[row]) - data.y[row];
      errors.merge({weight_fraction *
                        loss::compute_derivatives(predictor.loss, data.y[row], margins[row]).value,
                    weight_fraction * error * error, weight_fraction * std::abs(error)});
    }
    return errors;
  });
}

/// Like `compute_mean_errors` for softmax, where the squared error is summed over the classes. Also
/// writes `probabilities`.
MeanErrors compute_softmax_errors(std::span<const double> margins, const Data& data,
                                  double total_weight, std::span<double> probabilities,
                                  ThreadPool& thread_pool) {
  const std::size_t class_count = margins.size() / data.y.size();
  const RowPartition chunks(data.y.size(), estimate_scalar_losses(margins.size()));
  return thread_pool.map_reduce(chunks.get_chunk_count(), [&](std::size_t chunk) {
    MeanErrors errors;
    std::vector<double> derivatives(class_count);
    const RowRange rows = chunks[chunk];
    for (std::size_t row = rows.first; row < rows.last; ++row) {
      const double weight_fraction = get_weight(data, row) / total_weight;
      if (weight_fraction == 0) continue;
      const auto row_probabilities = probabilities.subspan(row * class_count, class_count);
      std::ranges::copy(margins.subspan(row * class_count, class_count), row_probabilities.begin());
      const double value = loss::evaluate_softmax(data.y[row], row_probabilities, derivatives);
      errors.merge({weight_fraction * value,
                    weight_fraction * std::inner_product(derivatives.begin(), derivatives.end(),
                                                         derivatives.begin(), 0.0)});
    }
    return errors;
  });
}

/// Collects the one-vs-rest scores of `positive_class` for the rows of positive weight.
AucAccumulator collect_class_scores(std::span<const double> scores, const Data& data,
                                    std::size_t positive_class) {
  const std::size_t output_count = scores.size() / data.y.size();
  AucAccumulator accumulator;
  for (auto& label_scores : accumulator.scores_by_label) label_scores.reserve(data.y.size());
  for (std::size_t row = 0; row < data.y.size(); ++row) {
    const double weight = get_weight(data, row);
    if (weight > 0)
      accumulator.scores_by_label[get_class_index(data, row) == positive_class ? 1 : 0].push_back(
          {scores[row * output_count + positive_class % output_count], weight});
  }
  return accumulator;
}

/// Sets `out.auc_values` if `has_all_rows`, and `out.auc_accumulators` otherwise.
void accumulate_auc(std::span<const double> scores, const Data& data, bool has_all_rows,
                    ThreadPool& thread_pool, MetricAccumulator& out) {
  constexpr std::size_t group_count = 1 << 11;
  const std::size_t output_count = scores.size() / data.y.size();
  has_all_rows ? out.auc_values.resize(output_count) : out.auc_accumulators.resize(output_count);
  const auto accumulate_class_auc = [&](std::size_t k, ThreadPool& class_thread_pool) {
    AucAccumulator accumulator = collect_class_scores(scores, data, output_count == 1 ? 1 : k);
    if (has_all_rows) {
      out.auc_values[k] = accumulator.compute_auc(class_thread_pool);
      return;
    }
    accumulator.compress(group_count);
    out.auc_accumulators[k] = accumulator;
  };
  if (output_count == 1) return accumulate_class_auc(0, thread_pool);
  thread_pool.for_each(output_count, [&](std::size_t k) {
    ThreadPool serial_pool(1);
    accumulate_class_auc(k, serial_pool);
  });
}

NullModel fit_null_model(const Predictor& predictor, const Data& data,
                         const MetricAccumulator& metrics, ThreadPool& thread_pool) {
  NullModel null_model{metrics.target.mean, 1};
  if (!data.offsets.empty()) {
    const double power = loss::get_variance_power(predictor.loss);
    null_model = {};
    for (std::size_t row = 0; row < data.y.size(); ++row) {
      const double weight = get_weight(data, row) / metrics.total_weight;
      if (weight == 0) continue;
      null_model.rate += weight * data.y[row] * std::exp((1 - power) * data.offsets[row]);
      null_model.merge_weight += weight * std::exp((2 - power) * data.offsets[row]);
    }
    null_model.rate /= null_model.merge_weight;
  }
  if (!(null_model.rate > 0)) return null_model;
  std::vector margins(data.y.size(), std::log(null_model.rate));
  for (std::size_t row = 0; row < data.offsets.size(); ++row) margins[row] += data.offsets[row];
  null_model.loss =
      compute_mean_errors(predictor, margins, data, metrics.total_weight, thread_pool).loss;
  return null_model;
}

/// Like a variance, a deviance decomposes into a within-batch and a between-batch part. `fraction`
/// is the fraction of the total weight that belongs to `other`.
NullModel merge_null_models(const MetricAccumulator& metrics, const NullModel& other,
                            double fraction) {
  const NullModel& current = metrics.null_model;
  const double merge_weight = std::lerp(current.merge_weight, other.merge_weight, fraction);
  const double rate =
      std::lerp(current.rate, other.rate, fraction * other.merge_weight / merge_weight);
  const auto compute_loss = [&](const NullModel& batch) {
    if (batch.rate == rate) return batch.loss;
    return batch.loss +
           batch.merge_weight *
               loss::compute_derivatives(metrics.loss_spec, batch.rate, std::log(rate)).value;
  };
  return {rate, merge_weight, std::lerp(compute_loss(current), compute_loss(other), fraction)};
}

/// Adds `predictor.unseen_effects` to the `margins` of rows with an unseen level.
void add_unseen_effects(const Predictor& predictor, const Matrix& x, std::span<double> margins,
                        ThreadPool& thread_pool) {
  if (const auto* coded = std::get_if<CodedStorage>(&x.storage)) {
    const std::span codes(coded->codes, x.rows * coded->columns->categories.size());
    if (std::ranges::fold_left(codes, 0, std::bit_or()) >= 0) return;  // No code is negative.
  }
  const std::size_t output_count = predictor.equations.size();
  const RowPartition chunks(x.rows, static_cast<double>(count_stored_entries(x)));
  thread_pool.for_each(chunks.get_chunk_count(), [&](std::size_t chunk) {
    RowReader reader(x);
    for (std::size_t index = chunks[chunk].first, last = chunks[chunk].last; index < last;
         ++index) {
      const Row row = reader[index];
      for (std::size_t entry = 0; entry < row.values.size(); ++entry) {
        if (row.values[entry] != 0) continue;
        const std::size_t column = row.get_column(entry);
        const auto levels =
            std::ranges::lower_bound(predictor.categories, column, {}, &LevelRange::first);
        if (levels == predictor.categories.end() || levels->first != column) continue;
        const std::size_t category = levels - predictor.categories.begin();
        for (std::size_t k = 0; k < output_count; ++k)
          margins[index * output_count + k] +=
              predictor.unseen_effects[category * output_count + k];
      }
    }
  });
}

}  // namespace

double compute_mean_effect(const Equation& equation, LevelRange levels,
                           std::span<const double> weights) {
  const auto effects = std::span(equation.coefficients).subspan(levels.first, levels.count);
  if (weights.empty())
    return std::accumulate(effects.begin(), effects.end(), 0.0) / static_cast<double>(levels.count);
  const double total_weight = std::accumulate(weights.begin(), weights.end(), 0.0);
  double mean = 0;
  for (std::size_t k = 0; k < effects.size(); ++k) mean += weights[k] / total_weight * effects[k];
  return mean;
}

std::vector<double> Predictor::compute_margins(const Data& data, ThreadPool& thread_pool) const {
  if (data.x.rows == 0) return {};
  std::vector<double> result =
      compute_row_margins(data.x, backend::make_equation_views(equations), thread_pool);
  for (std::size_t row = 0; row < data.offsets.size(); ++row) result[row] += data.offsets[row];
  if (!categories.empty()) add_unseen_effects(*this, data.x, result, thread_pool);
  return result;
}

void MetricAccumulator::merge(const MetricAccumulator& other) {
  if (other.total_weight == 0) return;
  if (total_weight == 0) {
    *this = other;
    return;
  }
  const double weight_fraction = other.total_weight / (total_weight + other.total_weight);

  target.merge(total_weight, other.target, other.total_weight);
  if (loss::get_traits(loss_spec).has_log_link)
    null_model = merge_null_models(*this, other.null_model, weight_fraction);
  for (const auto mean : {&MetricAccumulator::loss, &MetricAccumulator::squared_error,
                          &MetricAccumulator::absolute_error})
    this->*mean += (other.*mean - this->*mean) * weight_fraction;
  row_count += other.row_count;
  total_weight += other.total_weight;
  for (std::size_t index = 0; index < confusion.size(); ++index)
    confusion[index] += other.confusion[index];
  for (std::size_t k = 0; k < auc_accumulators.size(); ++k)
    auc_accumulators[k].merge(other.auc_accumulators[k]);
}

MetricAccumulator score_rows(const Predictor& predictor, const Data& data,
                             std::span<const double> margins, bool has_all_rows,
                             ThreadPool& thread_pool) {
  const Shape shape = compute_shape(data);
  if (shape.row_count == 0) return {};
  const std::size_t output_count = predictor.equations.size();
  std::vector<double> probabilities(output_count > 1 ? margins.size() : 0);
  const MeanErrors errors =
      output_count > 1
          ? compute_softmax_errors(margins, data, shape.total_weight, probabilities, thread_pool)
          : compute_mean_errors(predictor, margins, data, shape.total_weight, thread_pool);
  MetricAccumulator metrics{predictor.loss, shape.row_count, shape.total_weight,
                            errors.loss,    errors.squared,  errors.absolute};
  if (predictor.class_count == 0) {
    metrics.target = summarize_target({data, shape, get_cpu_backend(), thread_pool});
    if (loss::get_traits(predictor.loss).has_log_link)
      metrics.null_model = fit_null_model(predictor, data, metrics, thread_pool);
    return metrics;
  }
  metrics.confusion.resize(predictor.class_count * predictor.class_count);
  for (std::size_t row = 0; row < data.y.size(); ++row) {
    metrics.confusion[get_class_index(data, row) * predictor.class_count +
                      predict_class(margins.subspan(row * output_count, output_count))] +=
        get_weight(data, row);
  }
  accumulate_auc(output_count > 1 ? probabilities : margins, data, has_all_rows, thread_pool,
                 metrics);
  return metrics;
}

}  // namespace gradfit
