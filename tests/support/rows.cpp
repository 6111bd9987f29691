#include "support/rows.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "core/coded_columns.hpp"

namespace gradfit::test {
namespace {

/// Copies `rows` into a dense matrix with the given strides, which are in elements.
template <class Value>
StoredRows store_dense(const TestRows& rows, std::ptrdiff_t row_stride,
                       std::ptrdiff_t column_stride) {
  const auto last_row = static_cast<std::ptrdiff_t>(rows.size()) - 1;
  const auto last_column = static_cast<std::ptrdiff_t>(rows.column_count) - 1;
  // The padding of a strided view is NaN, so a read of it makes the result NaN.
  auto values = std::make_shared<std::vector<Value>>(
      last_row * std::abs(row_stride) + last_column * column_stride + 1,
      std::numeric_limits<Value>::quiet_NaN());
  Value* origin = values->data() + (row_stride < 0 ? -last_row * row_stride : 0);
  for (std::ptrdiff_t i = 0; i <= last_row; ++i) {
    for (std::ptrdiff_t j = 0; j <= last_column; ++j)
      origin[i * row_stride + j * column_stride] = static_cast<Value>(rows.at(i, j));
  }
  return {{Matrix::strided(origin, rows.size(), rows.column_count, row_stride, column_stride),
           rows.y, rows.weights},
          values};
}

/// Copies the nonzero values of `rows` into a CSR matrix.
template <class Value, class Index>
StoredRows store_sparse(const TestRows& rows) {
  struct CsrArrays {
    std::vector<Value> values;
    std::vector<Index> column_indices;
    std::vector<Index> row_offsets{0};
  };
  auto arrays = std::make_shared<CsrArrays>();
  for (std::size_t i = 0; i < rows.size(); ++i) {
    for (std::size_t j = 0; j < rows.column_count; ++j) {
      if (rows.at(i, j) == 0) continue;
      arrays->values.push_back(static_cast<Value>(rows.at(i, j)));
      arrays->column_indices.push_back(static_cast<Index>(j));
    }
    arrays->row_offsets.push_back(static_cast<Index>(arrays->values.size()));
  }
  return {{Matrix::csr(arrays->values.data(), arrays->column_indices.data(),
                       arrays->row_offsets.data(), rows.size(), rows.column_count),
           rows.y, rows.weights},
          arrays};
}

/// Stores the columns of `rows` in turn as a number, a product of two numbers and a basis function.
/// With `is_selected`, they are selected from a storage that also has a sparse product.
StoredRows store_products(const TestRows& rows, bool is_selected) {
  struct CodedArrays {
    CodedColumns columns;
    std::vector<double> numbers;
  };
  const auto arrays = std::make_shared<CodedArrays>();
  // Column 1 and every third one after it are plain numbers, which precede the inputs.
  std::vector<std::size_t> stored_columns(std::from_range,
                                          std::views::iota(0UZ, rows.column_count));
  std::ranges::stable_partition(stored_columns, [](std::size_t j) { return j % 3 == 1; });
  const std::size_t constant_index = rows.column_count;  // Of an input that is always 1.
  const Basis identity{1, 2, {0.5}, {{0, 0, {{0}, {2}}}, {0.5, 0, {{0.5}, {2}, {0}, {0}}}}};
  std::vector<FeatureProduct> products;
  for (const auto [index, j] : std::views::zip(std::views::iota(0UZ), stored_columns)) {
    if (j % 3 == 0) products.push_back({j, {{index, 0, identity}}});
    if (j % 3 == 2) products.push_back({j, {{index}, {constant_index}}});
  }
  const std::size_t level_count = is_selected ? 10 * rows.column_count : 0;
  if (is_selected) products.push_back({rows.column_count, {{constant_index, level_count}, {0}}});
  arrays->columns = {{}, rows.column_count + level_count, std::move(products)};
  for (std::size_t i = 0; i < rows.size(); ++i) {
    for (const std::size_t j : stored_columns) arrays->numbers.push_back(rows.at(i, j));
    arrays->numbers.push_back(1);
  }
  std::ranges::sort(stored_columns);
  if (is_selected) arrays->columns = arrays->columns.select_features(stored_columns);
  const CodedStorage storage{&arrays->columns, arrays->numbers.data(),
                             static_cast<std::ptrdiff_t>(rows.column_count + 1)};
  return {{{rows.size(), rows.column_count, storage}, rows.y, rows.weights}, arrays};
}

/// Copies `rows` into the layout that the prefix of `storage` names.
template <class Value>
StoredRows store_as(const TestRows& rows, const std::string& storage) {
  const auto row_count = static_cast<std::ptrdiff_t>(rows.size());
  const auto column_count = static_cast<std::ptrdiff_t>(rows.column_count);
  if (storage.starts_with("rows")) return store_dense<Value>(rows, column_count, 1);
  if (storage.starts_with("columns")) return store_dense<Value>(rows, 1, row_count);
  if (storage.starts_with("padded")) return store_dense<Value>(rows, column_count + 3, 1);
  if (storage.starts_with("reversed")) return store_dense<Value>(rows, -2 * column_count, 2);
  if (storage.starts_with("csr32")) return store_sparse<Value, std::int32_t>(rows);
  return store_sparse<Value, std::int64_t>(rows);
}

}  // namespace

TestRows TestRows::make_synthetic(std::string_view kind, std::size_t row_count,
                                  std::size_t column_count, std::uint64_t seed) {
  Sample sample = generate(kind, {.rows = row_count, .columns = column_count, .seed = seed});
  return {column_count, std::move(sample.x), std::move(sample.y)};
}

void TestRows::add_column(const std::function<double(std::size_t)>& get_value) {
  std::vector<double> extended_x;
  for (std::size_t row = 0; row < size(); ++row) {
    for (std::size_t j = 0; j < column_count; ++j) extended_x.push_back(at(row, j));
    extended_x.push_back(get_value(row));
  }
  x = std::move(extended_x);
  ++column_count;
}

std::vector<std::string> get_storage_names() {
  std::vector<std::string> names;
  for (const std::string layout : {"rows", "columns", "padded", "reversed", "csr32", "csr64"}) {
    names.push_back(layout + "_double");
    names.push_back(layout + "_float");
  }
  return names;
}

StoredRows store_rows(const TestRows& rows, const std::string& storage) {
  if (storage.starts_with("products")) return store_products(rows, storage == "products_selected");
  return storage.ends_with("float") ? store_as<float>(rows, storage)
                                    : store_as<double>(rows, storage);
}

std::vector<Loss> get_all_losses() {
  return {Loss::squared,
          Loss::logistic,
          Loss::poisson,
          Loss::gamma,
          Loss::tweedie,
          Loss::hinge,
          Loss::perceptron,
          Loss::squared_hinge,
          Loss::modified_huber,
          Loss::huber,
          Loss::epsilon_insensitive,
          Loss::squared_epsilon_insensitive};
}

std::string get_test_name(Loss loss) {
  std::string name(to_string(loss));
  std::replace(name.begin(), name.end(), '-', '_');
  return name;
}

Model fit_allowing_failure(const Data& data, const Options& options) {
  try {
    return fit(data, options);
  } catch (const FitFailure& failure) {
    return failure.last();
  }
}

double compute_max_difference(std::span<const double> left, std::span<const double> right) {
  double max_difference = left.size() == right.size() ? 0 : INFINITY;
  for (std::size_t i = 0; i < std::min(left.size(), right.size()); ++i) {
    const double difference = std::abs(left[i] - right[i]);
    max_difference = std::isnan(difference) ? INFINITY : std::max(max_difference, difference);
  }
  return max_difference;
}

}  // namespace gradfit::test
