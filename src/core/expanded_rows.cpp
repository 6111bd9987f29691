#include "core/expanded_rows.hpp"

#include <algorithm>
#include <numeric>

#include "core/coded_columns.hpp"

namespace gradfit {
namespace {

/// Calls `visit(block, entry offset in a row, index of its first feature in `scope`)` for each
/// block in `scope`.
template <class Visitor>
void for_each_block(const CodedColumns& columns, FeatureScope scope, const Visitor& visit) {
  std::size_t offset = 0;
  std::size_t skipped_count = 0;
  for (const FeatureBlock& block : columns.blocks) {
    if (scope == FeatureScope::numeric && block.source == FeatureBlock::Source::code) {
      skipped_count += block.feature_count;
      continue;
    }
    visit(block, offset, block.first_feature - skipped_count);
    offset += block.entry_count;
  }
}

}  // namespace

ExpandedRows::ExpandedRows(const CodedStorage& storage, FeatureScope scope)
    : storage_(storage), scope_(scope) {
  for_each_block(*storage.columns, scope, [&](const FeatureBlock& block, auto... /*offsets*/) {
    stride_ += block.entry_count;
  });
}

std::size_t ExpandedRows::count_cached_rows() const {
  constexpr std::size_t cached_value_count = 2048;  // Half of L1, beside the bases.
  constexpr std::size_t max_row_count = 256;        // More amortize no further overhead.
  return std::min(max_row_count, round_up(cached_value_count / stride_ + 1, cache_line_doubles));
}

void ExpandedRows::reserve_rows(std::size_t row_count) {
  if (row_count < row_starts_.size()) return;
  const bool is_filtered = !storage_.columns->new_indices.empty();
  values_.resize(row_count * stride_);
  columns_.resize(values_.size());
  unfiltered_columns_.resize(is_filtered ? values_.size() : 0);
  // Only the indices of codes and sparse products differ between rows.
  std::int32_t* const columns = is_filtered ? unfiltered_columns_.data() : columns_.data();
  for_each_block(*storage_.columns, scope_,
                 [&](const FeatureBlock& block, std::size_t offset, std::size_t first_index) {
                   std::iota(columns + offset, columns + offset + block.entry_count,
                             static_cast<std::int32_t>(first_index));
                 });
  for (std::size_t row = row_starts_.size(); row <= row_count; ++row) {
    row_starts_.push_back(static_cast<std::int32_t>(row * stride_));
    if (row > 1) std::copy_n(columns, stride_, columns + (row - 1) * stride_);
  }
}

void ExpandedRows::load_rows(std::size_t first_row, std::size_t row_count) {
  reserve_rows(row_count);
  const CodedColumns& layout = *storage_.columns;
  const bool is_filtered = !layout.new_indices.empty();
  const std::size_t stride = stride_;
  const std::size_t code_count = layout.categories.size();
  const std::ptrdiff_t input_stride = storage_.numbers_stride;
  const double* inputs = storage_.numbers + static_cast<std::ptrdiff_t>(first_row) * input_stride;
  const auto write_block = [&](const FeatureBlock& block, std::size_t offset,
                               std::size_t first_index) {
    double* const values = values_.data() + offset;
    std::int32_t* const columns = (is_filtered ? unfiltered_columns_ : columns_).data() + offset;
    if (block.source == FeatureBlock::Source::product) {
      const FeatureProduct& product = layout.products[block.source_index];
      const ProductTile tile{row_count, inputs, input_stride, values, stride};
      block.entry_count < block.feature_count ? product.write_entries(tile, first_index, columns)
                                              : product.write_features(tile);
    } else if (block.source == FeatureBlock::Source::code) {
      const std::int32_t* codes = storage_.codes + first_row * code_count + block.source_index;
      for (std::size_t row = 0; row < row_count; ++row) {
        const std::int32_t code = codes[row * code_count];
        values[row * stride] = code < 0 ? 0 : 1;
        columns[row * stride] = code < 0 ? ~code : code;
      }
    } else {
      for (std::size_t k = 0; k < block.entry_count; ++k) {
        const double* numbers = inputs + block.source_index + k;
        for (std::size_t row = 0; row < row_count; ++row)
          values[row * stride + k] = numbers[static_cast<std::ptrdiff_t>(row) * input_stride];
      }
    }
  };
  for_each_block(layout, scope_, write_block);
  if (is_filtered) filter_entries(row_count);
}

void ExpandedRows::filter_entries(std::size_t row_count) {
  const std::int32_t* new_indices = storage_.columns->new_indices.data();
  std::size_t kept_count = 0;
  for (std::size_t row = 0; row < row_count; ++row) {
    for (std::size_t entry = row * stride_; entry < (row + 1) * stride_; ++entry) {
      const std::int32_t new_index = new_indices[unfiltered_columns_[entry]];
      values_[kept_count] = values_[entry];
      columns_[kept_count] = new_index;
      kept_count += new_index >= 0 ? 1 : 0;  // A branch would mispredict.
    }
    row_starts_[row + 1] = static_cast<std::int32_t>(kept_count);
  }
}

Matrix ExpandedRows::get_matrix() const {
  const CodedColumns& layout = *storage_.columns;
  const std::size_t row_count = row_starts_.size() - 1;
  if (scope_ == FeatureScope::numeric && layout.has_dense_numbers())
    return Matrix::row_major(values_.data(), row_count, stride_);
  const std::size_t column_count =
      scope_ == FeatureScope::numeric ? layout.numeric_features.size() : layout.feature_count;
  return Matrix::csr(values_.data(), columns_.data(), row_starts_.data(), row_count, column_count);
}

}  // namespace gradfit
