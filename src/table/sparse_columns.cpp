#include "table/sparse_columns.hpp"

#include <algorithm>
#include <charconv>
#include <ranges>
#include <utility>
#include <vector>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace gradfit::table {
namespace {

/// Whether an array with an element for every index up to `max_index` is no larger than
/// `entry_count` entries, plus a constant.
bool can_use_lookup_array(std::size_t max_index, std::size_t entry_count) {
  constexpr std::size_t always_allowed_size = 1 << 22;
  return max_index < 2 * entry_count + always_allowed_size;
}

/// Replaces each entry's index with `get_column(index)`, and drops the entry if that is −1. Sorts
/// each row unless `keeps_order` is set.
template <class GetColumn>
void remap_entries(SparseRows& rows, bool keeps_order, const GetColumn& get_column) {
  const std::span columns = rows.columns.as_span();
  const std::span values = rows.values.as_span();
  std::int32_t entry = 0;
  std::int32_t kept_count = 0;
  for (std::int32_t& row_end : rows.row_starts.as_span().subspan(1)) {
    const std::int32_t first = kept_count;
    for (; entry < row_end; ++entry) {
      const std::int32_t column = get_column(columns[entry]);
      if (column < 0) continue;
      if (kept_count < entry) values[kept_count] = values[entry];
      columns[kept_count++] = column;
    }
    row_end = kept_count;
    if (!keeps_order)
      sort_entries(columns.subspan(first, kept_count - first),
                   values.subspan(first, kept_count - first));
  }
  rows.columns.truncate(kept_count);
  rows.values.truncate(kept_count);
}

/// Returns the LIBSVM feature index that each of a model's `columns` is named after. Throws `Error`
/// if one has none.
std::vector<std::int32_t> parse_column_indices(std::span<const Column> columns,
                                               const std::string& file_name) {
  std::vector<std::int32_t> indices;
  for (const Column& column : columns) {
    const std::optional<std::int32_t> index = parse_feature_index(column.name);
    if (!index || column.kind != ColumnKind::number || column.missing > 0) {
      fail(
          "{}: the model needs the column {}, but a LIBSVM file has only numbered features; give a "
          "table",
          file_name, quote(column.name));
    }
    indices.push_back(*index);
  }
  return indices;
}

}  // namespace

std::optional<std::int32_t> parse_feature_index(std::string_view text) {
  std::int32_t index = 0;
  const char* end = text.data() + text.size();
  const auto [parsed_end, error] = std::from_chars(text.data(), end, index);
  return error == std::errc() && parsed_end == end && index >= 0 ? std::optional(index)
                                                                 : std::nullopt;
}

void sort_entries(std::span<std::int32_t> columns, std::span<double> values) {
  std::vector<std::pair<std::int32_t, double>> entries(std::from_range,
                                                       std::views::zip(columns, values));
  std::ranges::sort(entries);
  for (std::size_t k = 0; k < columns.size(); ++k) std::tie(columns[k], values[k]) = entries[k];
}

FeatureIndexMap::FeatureIndexMap(std::span<const std::int32_t> indices, std::size_t entry_count)
    : column_count_(indices.size()), keeps_order_(std::ranges::is_sorted(indices)) {
  const std::size_t max_index = indices.empty() ? 0 : std::ranges::max(indices);
  if (can_use_lookup_array(max_index, entry_count)) array_.assign(max_index + 1, -1);
  for (std::size_t j = 0; j < indices.size(); ++j)
    (array_.empty() ? hash_table_[indices[j]] : array_[indices[j]]) = static_cast<std::int32_t>(j);
}

void FeatureIndexMap::renumber_columns(SparseRows& rows) const {
  rows.column_count = column_count_;
  if (!array_.empty()) {
    return remap_entries(rows, keeps_order_, [lookup = std::span(array_)](std::size_t index) {
      return index < lookup.size() ? lookup[index] : -1;
    });
  }
  remap_entries(rows, keeps_order_, [&](std::int32_t index) {
    const auto found = hash_table_.find(index);
    return found == hash_table_.end() ? -1 : found->second;
  });
}

std::vector<std::int32_t> find_distinct_indices(const SparseRows& rows) {
  const std::span columns = rows.columns.as_span();
  std::int32_t max_index = 0;
  for (const std::int32_t index : columns) max_index = std::max(max_index, index);
  std::vector<std::int32_t> indices;
  if (can_use_lookup_array(max_index, columns.size())) {
    std::vector<char> occurs(static_cast<std::size_t>(max_index) + 1);
    for (const std::int32_t index : columns) occurs[index] = 1;
    for (std::size_t index = 0; index < occurs.size(); ++index) {
      if (occurs[index] != 0) indices.push_back(static_cast<std::int32_t>(index));
    }
    return indices;
  }
  indices.assign(columns.begin(), columns.end());
  std::sort(indices.begin(), indices.end());
  indices.erase(std::unique(indices.begin(), indices.end()), indices.end());
  return indices;
}

std::vector<std::int32_t> select_feature_indices(std::vector<std::int32_t> distinct_indices,
                                                 const Options& options,
                                                 std::optional<std::span<const Column>> columns,
                                                 const std::string& file_name) {
  std::vector<std::int32_t> indices =
      columns ? parse_column_indices(*columns, file_name) : std::move(distinct_indices);
  if (!options.features.empty()) {
    std::vector<std::int32_t> selected;
    for (const std::string& name : options.features) {
      selected.push_back(parse_feature_index(name).value_or(-1));
      if (!std::ranges::binary_search(indices, selected.back()))
        fail("{}: there is no feature {} for @features; give an index that occurs", file_name,
             quote(name));
    }
    std::ranges::sort(selected);
    std::erase_if(indices,
                  [&](std::int32_t index) { return !std::ranges::binary_search(selected, index); });
  }
  for (const std::string& name : options.ignore) {
    if (std::erase(indices, parse_feature_index(name).value_or(-1)) == 0) {
      fail("{}: there is no feature {} to ignore; give an index that occurs", file_name,
           quote(name));
    }
  }
  return indices;
}

}  // namespace gradfit::table
