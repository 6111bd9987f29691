#include "core/coded_columns.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

namespace gradfit {

std::vector<std::size_t> list_numeric_features(std::span<const LevelRange> categories,
                                               std::size_t feature_count) {
  std::vector sorted(std::from_range, categories);
  std::ranges::sort(sorted, {}, &LevelRange::first);
  std::vector<std::size_t> features;
  std::size_t next = 0;
  for (const LevelRange levels : sorted) {
    features.append_range(std::views::iota(next, levels.first));
    next = levels.first + levels.count;
  }
  features.append_range(std::views::iota(next, feature_count));
  return features;
}

CodedColumns::CodedColumns(std::vector<LevelRange> categories, std::size_t feature_count,
                           std::vector<FeatureProduct> products)
    : categories(std::move(categories)),
      numeric_features(list_numeric_features(this->categories, feature_count)),
      products(std::move(products)),
      feature_count(feature_count) {
  using enum FeatureBlock::Source;
  std::size_t sparse_entry_count = numeric_features.size() + this->categories.size();
  for (const FeatureProduct& term : this->products)
    sparse_entry_count -= term.count_features() - term.count_entries();
  // A sparse entry costs about as much as this many dense ones.
  constexpr std::size_t dense_values_per_entry = 4;
  has_sparse_products = numeric_features.size() > dense_values_per_entry * sparse_entry_count;

  std::size_t code_index = 0;
  std::size_t product_index = 0;
  for (std::size_t feature = 0; feature < feature_count; feature += blocks.back().feature_count) {
    const std::size_t next_code =
        code_index < this->categories.size() ? this->categories[code_index].first : feature_count;
    const std::size_t next_product = product_index < this->products.size()
                                         ? this->products[product_index].first_feature
                                         : feature_count;
    if (feature == next_code) {
      blocks.push_back({code, code_index, feature, this->categories[code_index].count, 1});
      ++code_index;
    } else if (feature == next_product) {
      const FeatureProduct& term = this->products[product_index];
      blocks.push_back({product, product_index++, feature, term.count_features(),
                        has_sparse_products ? term.count_entries() : term.count_features()});
    } else {
      const std::size_t count = std::min(next_code, next_product) - feature;
      blocks.push_back({numbers, number_count, feature, count, count});
      number_count += count;
    }
    const FeatureBlock& block = blocks.back();
    entries_per_row += block.entry_count;
    for (std::size_t k = 0; k < block.entry_count && this->products.empty(); ++k) {
      const auto index = static_cast<std::int32_t>(block.source_index + k);
      entry_order.push_back(block.source == code ? ~index : index);
    }
  }
  for (const FeatureProduct& term : this->products) {
    for (const ProductFactor& factor : term.factors)
      number_count = std::max(number_count, factor.input_index + 1);
  }
}

CodedColumns CodedColumns::select_features(std::span<const std::size_t> feature_indices) const {
  CodedColumns result = *this;
  if (new_indices.empty()) {
    result.new_indices.resize(feature_count);
    std::ranges::iota(result.new_indices, 0);
  }
  std::size_t selected_count = 0;
  for (std::int32_t& index : result.new_indices) {
    const bool is_selected = selected_count < feature_indices.size() &&
                             std::cmp_equal(index, feature_indices[selected_count]);
    index = is_selected ? static_cast<std::int32_t>(selected_count++) : -1;
  }
  result.feature_count = selected_count;
  result.blocks.clear();
  result.entries_per_row = 0;
  for (const FeatureBlock& block : blocks) {
    const std::size_t count = std::ranges::count_if(
        std::span(result.new_indices).subspan(block.first_feature, block.feature_count),
        [](std::int32_t index) { return index >= 0; });
    if (count > 0) result.blocks.push_back(block);
    result.entries_per_row += std::min(count, block.entry_count);
  }
  return result;
}

std::size_t CodedColumns::find_number_index(std::size_t feature) const {
  const FeatureBlock& block =
      *std::prev(std::ranges::upper_bound(blocks, feature, {}, &FeatureBlock::first_feature));
  return block.source_index + feature - block.first_feature;
}

}  // namespace gradfit
