#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/feature_product.hpp"
#include "gradfit/data.hpp"

namespace gradfit {

/// The range of feature indices that encode the levels of one categorical column.
struct LevelRange {
  std::size_t first = 0;
  std::size_t count = 0;

  bool operator==(const LevelRange&) const = default;
};

/// Returns the ascending indices below `feature_count` that are in none of `categories`.
std::vector<std::size_t> list_numeric_features(std::span<const LevelRange> categories,
                                               std::size_t feature_count);

/// Consecutive features of a `CodedStorage` that have one source.
struct FeatureBlock {
  enum class Source { numbers, code, product };

  Source source = Source::numbers;
  std::size_t source_index = 0;  ///< Of its first number, its code or its product.
  std::size_t first_feature = 0;
  std::size_t feature_count = 0;
  std::size_t entry_count = 0;  ///< The values that it has in each row.
};

/// Maps the columns of a `CodedStorage` to features. Each row has one code per category. A code is
/// the feature index of the row's level or, if the level is unseen, the bitwise complement of the
/// category's first index.
///
/// The other features are numeric. A row's numbers are those that are in none of `products`,
/// followed by the inputs from which `ExpandedRows` computes the rest.
struct CodedColumns {
  CodedColumns() = default;
  /// `categories` and `products` must be in ascending order. The input indices of `products` are
  /// indices into a row's numbers.
  CodedColumns(std::vector<LevelRange> categories, std::size_t feature_count,
               std::vector<FeatureProduct> products = {});

  /// Returns the columns of a view of the same storage that has only the ascending
  /// `feature_indices`, renumbered from 0. It requires `products`.
  [[nodiscard]] CodedColumns select_features(std::span<const std::size_t> feature_indices) const;

  /// Whether every row has an entry for every numeric feature.
  [[nodiscard]] bool has_dense_numbers() const {
    return !has_sparse_products && new_indices.empty();
  }
  /// Returns the index among a row's numbers of `feature`, which must be one of them.
  [[nodiscard]] std::size_t find_number_index(std::size_t feature) const;
  /// Returns a view of the numbers of `storage`, which has `row_count` rows.
  [[nodiscard]] Matrix get_numbers(const CodedStorage& storage, std::size_t row_count) const {
    return Matrix::strided(storage.numbers, row_count, number_count, storage.numbers_stride, 1);
  }

  std::vector<LevelRange> categories;
  std::vector<std::size_t> numeric_features;
  std::vector<FeatureProduct> products;
  /// Whether the products have entries only for the features that may be nonzero.
  bool has_sparse_products = false;
  std::vector<FeatureBlock> blocks;  ///< In feature order.
  std::size_t feature_count = 0;     ///< After `select_features`, of the selected ones.
  std::size_t number_count = 0;
  std::size_t entries_per_row = 0;  ///< After `select_features`, an upper bound.
  /// Only after `select_features`: the new index of each feature, or −1. The other members keep the
  /// original indices.
  std::vector<std::int32_t> new_indices;
  /// Only without `products`, the entries of a row in feature order: the index of a number, or the
  /// complement of the index of a code.
  std::vector<std::int32_t> entry_order;
};

/// Returns the storage of `x` if some of its features are computed, and otherwise null.
inline const CodedStorage* find_product_storage(const Matrix& x) {
  const auto* storage = std::get_if<CodedStorage>(&x.storage);
  return storage != nullptr && !storage->columns->products.empty() ? storage : nullptr;
}

}  // namespace gradfit
