#include "data/target_summary.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <unordered_map>

#include "core/fail.hpp"
#include "core/rows.hpp"
#include "loss/loss.hpp"

namespace gradfit {
namespace {

/// Maps values to their indices in insertion order. A short list uses a branchless linear search,
/// because alternating classes would cause mispredictions.
class ValueIndex {
 public:
  static constexpr std::size_t not_found = SIZE_MAX;

  [[nodiscard]] const std::vector<double>& get_values() const { return values_; }
  void add(double value) {
    indices_.emplace(value, values_.size());
    values_.push_back(value);
  }
  [[nodiscard]] std::size_t find_index(double value) const {
    constexpr std::size_t max_linear_search_size = 16;
    if (values_.size() > max_linear_search_size) {
      const auto found = indices_.find(value);
      return found == indices_.end() ? not_found : found->second;
    }
    std::size_t index = not_found;
    for (std::size_t k = 0; k < values_.size(); ++k) index = values_[k] == value ? k : index;
    return index;
  }

 private:
  std::vector<double> values_;
  std::unordered_map<double, std::size_t> indices_;
};

/// Throws `Error` at the first non-finite element of `values`, the array called `name`.
void check_finite_values(std::span<const double> values, const char* name) {
  // The sum of 0 × value is NaN exactly if a value is not finite, and needs no branch.
  const double nan_probe = std::transform_reduce(values.begin(), values.end(), 0.0, std::plus(),
                                                 [](double value) { return 0 * value; });
  for (std::size_t row = 0; row < values.size() && nan_probe != 0; ++row) {
    if (std::isfinite(values[row])) continue;
    fail("{}[{}] is {}; replace it with a finite number or drop the row", name, row,
         std::isnan(values[row]) ? "NaN" : "infinity");
  }
}

/// Throws `Error` unless the array sizes agree and every target, weight and offset is valid.
void check_rows(const Data& data, const TargetSummarySpec& spec) {
  const auto has_valid_size = [&](std::span<const double> values) {
    return values.empty() || values.size() == data.x.rows;
  };
  if (data.y.size() != data.x.rows || !has_valid_size(data.weights)) {
    fail(
        "X has {} rows, but there are {} targets and {} weights; give one of each per row, or no "
        "weights",
        data.x.rows, data.y.size(), data.weights.size());
  }
  if (!has_valid_size(data.offsets))
    fail("X has {} rows, but there are {} offsets; give one per row", data.x.rows,
         data.offsets.size());
  check_finite_values(data.y, "y");
  check_finite_values(data.offsets, "offsets");
  if (const auto [row, domain] = loss::find_domain_violation(spec.loss, data.y);
      domain != nullptr) {
    fail("y[{}] is {}, but the {} loss needs targets {}; correct it or drop the row", row,
         data.y[row], to_string(spec.loss.family), domain);
  }
  for (std::size_t row = 0; row < data.weights.size(); ++row) {
    const double weight = data.weights[row];
    if (!(weight >= 0) || std::isinf(weight))
      fail("weights[{}] is {}; make it finite and 0 or more", row, weight);
  }
}

/// Returns the first `max_count` distinct values of `y`, in ascending order.
std::vector<TargetSummary::Class> find_distinct_targets(std::span<const double> y,
                                                        std::size_t max_count) {
  ValueIndex value_index;
  std::vector<TargetSummary::Class> classes;
  for (std::size_t row = 0; row < y.size() && classes.size() < max_count; ++row) {
    if (value_index.find_index(y[row]) != ValueIndex::not_found) continue;
    value_index.add(y[row]);
    classes.push_back({y[row], 0, row});
  }
  std::ranges::sort(classes, {}, &TargetSummary::Class::value);
  return classes;
}

}  // namespace

void TargetSummary::merge(const TargetSummary& other) {
  positive_weight_row_count += other.positive_weight_row_count;
  total_weight += other.total_weight;
  has_weights |= other.has_weights;
  has_offsets |= other.has_offsets;
  constexpr std::size_t max_merged_class_count = 1 << 14;
  for (const Class& other_class : other.classes) {
    if (classes.size() > max_merged_class_count) break;
    const auto found = std::ranges::lower_bound(classes, other_class.value, {}, &Class::value);
    if (found != classes.end() && found->value == other_class.value) {
      found->row_count += other_class.row_count;
    } else {
      classes.insert(found, other_class)->first_row += row_count;
    }
  }
  row_count += other.row_count;
}

TargetSummary compute_target_summary(const Data& data, const TargetSummarySpec& spec) {
  check_rows(data, spec);
  const auto row_count = data.x.rows;
  TargetSummary summary{row_count,
                        row_count,
                        static_cast<double>(row_count),
                        !data.weights.empty(),
                        !data.offsets.empty(),
                        {}};
  if (summary.has_weights) {
    summary.positive_weight_row_count -= std::ranges::count(data.weights, 0);
    summary.total_weight = std::reduce(data.weights.begin(), data.weights.end());
  }
  for (std::size_t k = 0; k < spec.label_count; ++k)
    summary.classes.push_back({static_cast<double>(k)});
  if (spec.label_count == 0 && spec.max_class_count > 0)
    summary.classes = find_distinct_targets(data.y, spec.max_class_count + 1);
  const std::vector values(std::from_range,
                           summary.classes | std::views::transform(&TargetSummary::Class::value));
  if (values.empty() || (spec.label_count == 0 && values.size() > spec.max_class_count))
    return summary;

  std::vector<double> storage;
  const std::span<const double> class_indices = encode_class_indices(values, data.y, storage);
  // Independent counters avoid a dependency chain when consecutive rows have the same class.
  constexpr std::size_t accumulator_count = 4;
  std::vector<std::size_t> counts(values.size() * accumulator_count);
  for (std::size_t row = 0; row < row_count; ++row)
    counts[static_cast<int>(class_indices[row]) * accumulator_count + row % accumulator_count] +=
        get_weight(data, row) > 0 ? 1 : 0;
  for (std::size_t index = 0; index < counts.size(); ++index)
    summary.classes[index / accumulator_count].row_count += counts[index];
  return summary;
}

void check_total_weight(const TargetSummary& summary) {
  if (summary.row_count == 0) fail("there are no rows; give at least one");
  if (summary.total_weight == 0) fail("every weight is zero; give some rows a positive weight");
  if (!std::isnormal(summary.total_weight) || !std::isnormal(1 / summary.total_weight))
    fail(
        "the sum of the weights, {}, or its reciprocal is outside the normal range of a double; "
        "rescale the weights",
        summary.total_weight);
}

std::span<const double> encode_class_indices(std::span<const double> values,
                                             std::span<const double> y,
                                             std::vector<double>& storage) {
  ValueIndex value_index;
  bool is_identity = true;
  for (const double value : values) {
    is_identity &= value == static_cast<double>(value_index.get_values().size());
    value_index.add(value);
  }
  const auto class_count = static_cast<double>(values.size());
  if (is_identity && std::ranges::all_of(y, [&](double value) {
        return value >= 0 && value < class_count && static_cast<int>(value) == value;
      })) {
    return y;
  }
  storage.resize(y.size());
  for (std::size_t row = 0; row < y.size(); ++row) {
    const std::size_t index = value_index.find_index(y[row]);
    if (index == ValueIndex::not_found)
      fail("y[{}] is {}, which is not one of the classes; correct it or drop the row", row, y[row]);
    storage[row] = static_cast<double>(index);
  }
  return storage;
}

}  // namespace gradfit
