#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "gradfit/data.hpp"
#include "loss/loss.hpp"

namespace gradfit {

/// The settings of `compute_target_summary`.
struct TargetSummarySpec {
  std::size_t max_class_count = 0;  ///< The maximum number of distinct targets to list.
  std::size_t label_count = 0;      ///< If positive, the targets are class indices below this.
  LossSpec loss = {};               ///< The targets must be in its domain.
};

/// Row counts, total weight and class counts: the statistics that do not need the features.
struct TargetSummary {
  struct Class {
    double value = 0;
    std::size_t row_count = 0;  ///< Rows of positive weight.
    std::size_t first_row = 0;
  };

  std::size_t row_count = 0;
  std::size_t positive_weight_row_count = 0;
  double total_weight = 0;
  bool has_weights = false;
  bool has_offsets = false;
  /// In ascending order of value. More than `max_class_count` entries means that there are too many
  /// distinct targets.
  std::vector<Class> classes;

  /// Adds the rows of `other`, which must follow these rows.
  void merge(const TargetSummary& other);
};

/// Summarizes the targets and weights of `data`. Throws `Error` unless the array sizes agree and
/// every target, weight and offset is valid. Reads only the row count of `data.x`.
TargetSummary compute_target_summary(const Data& data, const TargetSummarySpec& spec);

/// Throws `Error` if there are no rows, or if the total weight or its reciprocal is not a normal
/// double.
void check_total_weight(const TargetSummary& summary);

/// Returns the index of each target in `values`: `y` itself if it already holds those indices, else
/// a view of `storage`. Throws `Error` if a target is not in `values`.
std::span<const double> encode_class_indices(std::span<const double> values,
                                             std::span<const double> y,
                                             std::vector<double>& storage);

}  // namespace gradfit
