#pragma once

#include <cstdint>
#include <gradfit/gradfit.hpp>
#include <vector>

#include "support/rows.hpp"

namespace gradfit::test {

/// Computes the gradient of the mean loss of `model` in the original units, in `long double` and
/// independently of gradfit's solvers. Returns one vector per equation, ordered like
/// `Options::start`. The targets of a classifier must be class indices.
std::vector<std::vector<double>> compute_loss_gradients(const Data& data, const Model& model);

/// Returns the largest absolute entry of the objective's minimum-norm subgradient, each divided by
/// the standard deviation of its column. It is 0 only at the optimum.
double compute_max_kkt_violation(const Data& data, const Model& model);

/// Returns the number of coefficients that are exactly 0.
std::size_t count_zeros(const Model& model);

/// Generates correlated columns, and a class index drawn from the softmax of the first
/// `class_count` columns. If `class_count` is 0, the target is continuous.
TestRows make_correlated_rows(std::size_t row_count, std::size_t column_count,
                              std::size_t class_count, std::uint64_t seed = 0);

/// Sparse word counts in CSR format. Every 40th document is 150 times as long as the others.
struct WordCountData {
  WordCountData(std::size_t row_count, std::size_t vocabulary_size, std::size_t class_count);
  [[nodiscard]] Data data() const {
    return {Matrix::csr(values.data(), column_indices.data(), row_offsets.data(), y.size(),
                        column_count),
            y};
  }

  std::size_t column_count;
  std::vector<double> values;
  std::vector<std::int32_t> column_indices;
  std::vector<std::int32_t> row_offsets{0};
  std::vector<double> y;
};

}  // namespace gradfit::test
