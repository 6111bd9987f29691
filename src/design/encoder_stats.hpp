#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "core/thread_pool.hpp"
#include "table/columns/format_examples.hpp"
#include "table/table.hpp"

namespace gradfit::design {

/// The weighted mean, range and total weight of a numeric column's values. `low > high` if there
/// are none.
struct MeanAndRange {
  double mean = 0;
  double low = 0;
  double high = 0;
  double weight = 0;
};

/// Returns one entry per feature field, over the rows with weight > 0. `weights` may be empty.
std::vector<MeanAndRange> compute_means_and_ranges(const table::Table& table,
                                                   std::span<const Column> columns,
                                                   std::span<const double> weights,
                                                   ThreadPool& thread_pool);

/// Statistics of the feature fields over the rows with weight > 0. Mergeable over segments.
struct EncoderStats {
  struct FieldStats {
    MeanAndRange mean_and_range;
    std::size_t missing_count = 0;
    table::Dictionary levels = {};
    std::vector<double> level_weights = {};  ///< The total weight of each token of `levels`.
    double missing_weight = 0;
    table::FormatExamples formats = {};
  };

  void merge(const EncoderStats& other);

  std::size_t row_count = 0;
  std::vector<FieldStats> columns;  ///< Empty if all rows were dropped.
  /// For the offset and the exposure, by field index.
  std::map<std::size_t, table::FormatExamples> offset_formats = {};
};

/// Computes the statistics of `table`. Removes the rows with weight 0 from its token counts.
EncoderStats compute_encoder_stats(table::Table& table, std::span<const double> weights,
                                   std::span<const Column> columns, ThreadPool& thread_pool);

/// Sets the means, ranges and levels of `columns`. Returns the row count of the least frequent
/// level of any categorical column, or `SIZE_MAX` if there is none.
std::size_t apply_encoder_stats(const table::Schema& schema, const EncoderStats& stats,
                                std::span<Column> columns, ThreadPool& thread_pool);

}  // namespace gradfit::design
