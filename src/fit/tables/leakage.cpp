#include "fit/tables/leakage.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "backend/cpu/cpu_backend.hpp"
#include "core/random.hpp"
#include "core/rows.hpp"
#include "model/classes.hpp"
#include "options/options.hpp"
#include "reduction/operations/row_sampling.hpp"
#include "reduction/resident_dataset.hpp"

// Detects target leakage by predicting each row from its neighbour in the sort order of one column.
// This detects thresholds, monotone functions, recodings and informative missing values.
namespace gradfit::model {
namespace {

/// Whether the model fits so well that a single column might be the cause.
bool has_suspicious_fit(const Metrics& train) {
  constexpr double min_r2 = 0.8;    // A linear fit to a monotone function usually reaches this.
  constexpr double min_auc = 0.95;  // Allows for a penalty and for a few wrong labels.
  return std::ranges::any_of(train.entries, [](const Metrics::Entry& entry) {
    if (entry.name == "auc") return entry.value >= min_auc;
    return (entry.name == "r2" || entry.name == "d2") && entry.value >= min_r2;
  });
}

/// Returns the indices of a class-balanced sample of rows, in random order.
std::vector<std::size_t> draw_sample(const Model& model, const Data& data,
                                     ThreadPool& thread_pool) {
  constexpr std::size_t sample_size = 1000;  // Resolves an error rate of 1%.
  ResidentDataset dataset(data, get_cpu_backend(), thread_pool,
                          get_output_count(model.labels.size()));
  const Shape& shape = dataset.get_shape();
  std::vector rates{HUGE_VAL};
  if (shape.row_count > sample_size)
    rates = compute_sampling_rates(
        sample_size, shape.total_weight,
        model.is_classifier() ? dataset.compute_class_fractions() : std::vector{1.0});
  std::vector<std::size_t> indices = sample_row_indices(data, rates).rows;
  Random(0).shuffle(indices);
  return indices;
}

/// Whether `term` is a column as it is, or starts with a feature that is linear in one.
bool is_column_term(const DesignInfo& design, const Term& term) {
  const Factor& factor = design.factors[term.factors[0]];
  return term.factors.size() == 1 && factor.argument.size() == 1 && !term.is_absorbed &&
         (factor.kind == FactorKind::number || factor.kind == FactorKind::category ||
          factor.kind == FactorKind::smooth);
}

/// Returns, per column and sampled row, a sort key: the numeric value, or the level's feature
/// index. A column without a term that `is_column_term` has no keys.
std::vector<std::vector<double>> read_sort_keys(const Model& model, const Matrix& x,
                                                std::span<const std::size_t> row_indices) {
  std::vector<std::vector<double>> keys(model.columns.size());
  std::vector<const Factor*> factors(x.columns);  // Of the features that give a key.
  for (const Term& term : model.design.terms) {
    const Factor& factor = model.design.factors[term.factors[0]];
    const bool has_keys = is_column_term(model.design, term);
    if (has_keys) keys[factor.argument[0].column].assign(row_indices.size(), -1);
    if (has_keys || factor.kind == FactorKind::missing_indicator)
      std::fill_n(&factors[term.first_feature], factor.has_levels() ? term.feature_count : 1,
                  &factor);
  }
  RowReader reader(x);
  for (std::size_t k = 0; k < row_indices.size(); ++k) {
    const Row row = reader[row_indices[k]];
    for (std::size_t entry = 0; entry < row.values.size(); ++entry) {
      const Factor* factor = factors[row.get_column(entry)];
      if (factor == nullptr || keys[factor->argument[0].column].empty()) continue;
      double& key = keys[factor->argument[0].column][k];
      if (factor->kind == FactorKind::number || factor->kind == FactorKind::smooth) {
        key = row.values[entry];
      } else if (row.values[entry] != 0) {
        key = factor->has_levels() ? static_cast<double>(row.get_column(entry)) : HUGE_VAL;
      }
    }
  }
  return keys;
}

/// A one-dimensional nearest-neighbour test of how well a single column predicts the target ranks.
class NeighborTest {
 public:
  NeighborTest(std::vector<double> targets, bool has_classes)
      : has_classes_(has_classes), targets_(std::move(targets)) {
    std::vector sorted = targets_;
    std::ranges::sort(sorted);
    const auto count = static_cast<double>(sorted.size());
    for (double& target : targets_) {
      const auto equal = std::ranges::equal_range(sorted, target);
      const double fraction = static_cast<double>(equal.size()) / count;
      // The midrank, which is robust to heavy tails.
      target = static_cast<double>(equal.begin() - sorted.begin()) / count + fraction / 2;
      random_pair_error_ += (has_classes ? 1 - fraction : 2 * std::pow(target - 0.5, 2)) / count;
    }
    class_count_ =
        has_classes ? static_cast<double>(std::ranges::unique(sorted).begin() - sorted.begin()) : 1;
  }

  /// Returns the error of predicting each of the first `row_count` rows from its neighbour in the
  /// order of `keys`, relative to that of a random order.
  [[nodiscard]] double compute_relative_error(std::span<const double> keys, bool is_category,
                                              std::size_t row_count) const {
    std::vector<std::size_t> order(std::min(row_count, keys.size()));
    std::ranges::iota(order, 0);
    std::ranges::stable_sort(order, {}, [&](std::size_t k) { return keys[k]; });
    // On a numeric column, even a perfect predictor has an error at each class boundary.
    double error = is_category ? 0 : 1 - class_count_;
    std::size_t pair_count = 0;
    for (std::size_t k = 1; k < order.size(); ++k) {
      if (is_category && keys[order[k]] != keys[order[k - 1]]) continue;
      const double difference = targets_[order[k]] - targets_[order[k - 1]];
      error += has_classes_ ? (difference != 0 ? 1 : 0) : difference * difference;
      ++pair_count;
    }
    return error / (random_pair_error_ * static_cast<double>(pair_count));
  }

  [[nodiscard]] bool is_leaking(std::span<const double> keys, bool is_category) const {
    // For two balanced classes, this is about 1% misclassified rows; for a continuous target, a
    // rank R² of 0.98.
    const double max_error = has_classes_ ? 0.05 : 0.02;
    // This many rows reject nearly every numeric column at a fraction of the cost.
    constexpr std::size_t screening_row_count = 64;
    constexpr double max_screening_error = 0.5;
    if (!is_category &&
        compute_relative_error(keys, false, screening_row_count) > max_screening_error)
      return false;
    return compute_relative_error(keys, is_category, keys.size()) <= max_error;
  }

  /// With fewer rows, or a rarer class, one of many columns would be a false positive.
  [[nodiscard]] bool has_enough_rows() const {
    constexpr std::size_t min_row_count = 30;
    constexpr double min_errors_per_class = 6;
    return targets_.size() >= min_row_count &&
           (!has_classes_ || random_pair_error_ * static_cast<double>(targets_.size()) >=
                                 min_errors_per_class * class_count_);
  }

 private:
  bool has_classes_;
  std::vector<double> targets_;
  double random_pair_error_ = 0;  ///< The expected error of a random pair of rows.
  double class_count_ = 1;
};

}  // namespace

std::vector<std::string> find_leaking_columns(const Model& model, DataSource& rows,
                                              ThreadPool& thread_pool) {
  // The metrics of a one-column model already show how well that column predicts, and the examples
  // for gradient descent are separable by design.
  if (is_first_order(model.options) || std::ranges::count_if(model.columns, &Column::is_used) < 2 ||
      !model.train || !has_suspicious_fit(*model.train))
    return {};
  const RowSample sample = rows.get_row_sample({}, model.labels.size(), thread_pool);
  const std::vector<std::size_t> row_indices = draw_sample(model, sample.data, thread_pool);
  const auto get_target = [&](std::size_t row) { return sample.data.y[row]; };
  const NeighborTest test({std::from_range, row_indices | std::views::transform(get_target)},
                          model.is_classifier());
  if (!test.has_enough_rows()) return {};

  const std::vector<Column>& columns = model.columns;
  const auto keys = read_sort_keys(model, sample.data.x, row_indices);
  std::vector<std::string> names;
  for (std::size_t index = 0; index < columns.size(); ++index) {
    // A category with under 2 rows per level has too few neighbouring pairs to test.
    if (!keys[index].empty() && 2 * columns[index].levels.size() <= row_indices.size() &&
        test.is_leaking(keys[index], !columns[index].is_quantity()))
      names.push_back(columns[index].name);
  }
  return names;
}

}  // namespace gradfit::model
