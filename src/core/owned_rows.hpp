#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/coded_columns.hpp"
#include "gradfit/data.hpp"

namespace gradfit {

/// The indices and weights of a sample of rows.
struct SampledRowIndices {
  std::vector<std::size_t> rows;
  std::vector<double> weights;  ///< Row weights divided by the inclusion probabilities.
};

/// A contiguous copy of rows that owns its memory. Computed features are not expanded.
struct OwnedRows {
  /// Appends the rows of `data` that `sample` lists, with the weights of `sample`.
  void append(const Data& data, const SampledRowIndices& sample);
  /// Appends the rows of `data` that have a positive weight.
  void append(const Data& data);
  void merge(const OwnedRows& other);
  /// Sets `feature` to `value` in each row where its missing indicator, the next feature, is not 0.
  void impute_feature(std::size_t feature, double value);

  [[nodiscard]] Data get_view() const;

  std::size_t feature_count = 0;
  /// Only if some features are computed. `values` and `columns` then hold the numbers and codes.
  std::optional<CodedColumns> coded_columns;
  std::vector<double> values;
  std::vector<std::int32_t> columns;
  std::vector<std::int32_t> row_starts;
  std::vector<double> y;
  std::vector<double> weights;
  std::vector<double> offsets;
};

}  // namespace gradfit
