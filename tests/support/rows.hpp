#pragma once

#include <cstdint>
#include <functional>
#include <gradfit/gradfit.hpp>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace gradfit::test {

/// A dense, mutable data set that owns its arrays.
struct TestRows {
  std::size_t column_count = 0;
  std::vector<double> x;  ///< In row-major order.
  std::vector<double> y;
  std::vector<double> weights = {};

  /// Returns the synthetic data set of `gradfit::generate`.
  static TestRows make_synthetic(std::string_view kind, std::size_t row_count,
                                 std::size_t column_count, std::uint64_t seed = 0);

  [[nodiscard]] std::size_t size() const { return y.size(); }
  double& at(std::size_t row, std::size_t column) { return x[row * column_count + column]; }
  [[nodiscard]] double at(std::size_t row, std::size_t column) const {
    return x[row * column_count + column];
  }
  /// Appends a column whose value in row i is `get_value(i)`.
  void add_column(const std::function<double(std::size_t)>& get_value);
  [[nodiscard]] Data data() const {
    return {Matrix::row_major(x.data(), size(), column_count), y, weights};
  }
};

/// A copy of a feature matrix in one storage format. Dense buffers have no spare capacity.
struct StoredRows {
  Data data;
  std::shared_ptr<void> memory;
};

/// Returns the name of each combination of layout and value type, such as `csr32_float`.
std::vector<std::string> get_storage_names();
/// Copies the features of `rows` into the format `storage`, one of `get_storage_names()`, or
/// `products` or `products_selected`, whose features are computed as those of a formula are.
StoredRows store_rows(const TestRows& rows, const std::string& storage);

std::vector<Loss> get_all_losses();
/// Returns the name of `loss` in a form that is valid in a GoogleTest name.
std::string get_test_name(Loss loss);

/// Returns the fitted model, or the last iterate if the fit throws `FitFailure`.
Model fit_allowing_failure(const Data& data, const Options& options = {});

/// Computes the relative gap between the objective of `model` and its minimum. The minimum is found
/// by Newton's method in `long double`, independently of gradfit's solvers. The columns must be
/// linearly independent.
double compute_reference_gap(const TestRows& rows, const Model& model);

/// Returns the largest absolute elementwise difference, or infinity if the sizes differ or a
/// difference is NaN.
double compute_max_difference(std::span<const double> left, std::span<const double> right);

}  // namespace gradfit::test
