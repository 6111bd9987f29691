#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/padded.hpp"
#include "gradfit/data.hpp"

namespace gradfit {

/// Which features `ExpandedRows` computes.
enum class FeatureScope {
  all,
  numeric,  ///< `CodedColumns::numeric_features`, renumbered from 0.
};

/// A buffer for the features of a few consecutive rows of a `CodedStorage` that has products.
class ExpandedRows {
 public:
  /// `FeatureScope::numeric` does not support the result of `CodedColumns::select_features`.
  ExpandedRows(const CodedStorage& storage, FeatureScope scope);

  /// Returns the number of rows that stay in L1, which is a positive multiple of the SIMD width.
  [[nodiscard]] std::size_t count_cached_rows() const;
  /// Allocates `row_count` rows, so that loading at most that many invalidates no view.
  void reserve_rows(std::size_t row_count);
  /// Computes `row_count` rows of the storage from index `first_row`. They get indices from 0.
  void load_rows(std::size_t first_row, std::size_t row_count);

  [[nodiscard]] std::span<const double> get_values(std::size_t index) const {
    return {values_.data() + row_starts_[index], values_.data() + row_starts_[index + 1]};
  }
  /// Returns the feature index of each of `get_values(index)`.
  [[nodiscard]] const std::int32_t* get_columns(std::size_t index) const {
    return columns_.data() + row_starts_[index];
  }
  /// Returns a view of the allocated rows. It is dense for `FeatureScope::numeric` if every row has
  /// every feature, and otherwise CSR.
  [[nodiscard]] Matrix get_matrix() const;

 private:
  /// Removes the entries that `CodedColumns::new_indices` excludes, and renumbers the others.
  void filter_entries(std::size_t row_count);

  CodedStorage storage_;
  FeatureScope scope_;
  std::size_t stride_ = 0;  ///< The entries of a row, before `filter_entries`.
  AlignedVector<double> values_;
  std::vector<std::int32_t> unfiltered_columns_;  ///< Only for selected features.
  std::vector<std::int32_t> columns_;
  std::vector<std::int32_t> row_starts_{0};
};

}  // namespace gradfit
