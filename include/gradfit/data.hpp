#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <variant>

namespace gradfit {

/// A non-owning view of a dense matrix. Strides count elements, not bytes: element (i, j) is
/// `values[i * row_stride + j * column_stride]`.
template <class Value>
struct DenseStorage {
  const Value* values = nullptr;
  std::ptrdiff_t row_stride = 0;
  std::ptrdiff_t column_stride = 0;
};

/// A non-owning view of a matrix in compressed sparse row (CSR) format. Row i has the entries from
/// `row_starts[i]` up to but excluding `row_starts[i + 1]`. Its column indices must be 0-based and
/// strictly ascending.
template <class Value, class Index>
struct CsrStorage {
  const Value* values = nullptr;
  const Index* columns = nullptr;     ///< The column index of each of `values`.
  const Index* row_starts = nullptr;  ///< One entry for each row, plus one.
};

struct CodedColumns;

/// How gradfit stores a table with categories: its numeric features as a row-major matrix, and one
/// integer code per category instead of indicator columns. Only the library creates it.
struct CodedStorage {
  const CodedColumns* columns = nullptr;
  const double* numbers = nullptr;
  std::ptrdiff_t numbers_stride = 0;
  const std::int32_t* codes = nullptr;
};

class DeviceMemory;

/// A non-owning view of a dense matrix in the memory of a GPU. `view_on_device` creates it.
struct DeviceStorage {
  const DeviceMemory* memory = nullptr;
  std::variant<DenseStorage<double>, DenseStorage<float>> array;
};

/// A non-owning view of a feature matrix, with one row for each observation. `Value` is `double` or
/// `float`, and `Index` is `std::int32_t` or `std::int64_t`.
///
/// The arrays must stay valid and unchanged during each call that is given the view. gradfit never
/// modifies them, and a model keeps no reference to them. The factory functions neither copy nor
/// validate. A function that uses the matrix throws `Error` if a value is not finite, the CSR
/// indices are invalid, or there are more than 2³¹ − 1 columns.
struct Matrix {
  using Storage =
      std::variant<DenseStorage<double>, DenseStorage<float>, CsrStorage<double, std::int32_t>,
                   CsrStorage<double, std::int64_t>, CsrStorage<float, std::int32_t>,
                   CsrStorage<float, std::int64_t>, CodedStorage, DeviceStorage>;

  std::size_t rows = 0;     ///< The number of rows.
  std::size_t columns = 0;  ///< The number of columns.
  Storage storage;

  /// Returns a view of a dense matrix with the strides of `DenseStorage`.
  template <class Value>
  static Matrix strided(const Value* values, std::size_t row_count, std::size_t column_count,
                        std::ptrdiff_t row_stride, std::ptrdiff_t column_stride) {
    return {row_count, column_count, DenseStorage<Value>{values, row_stride, column_stride}};
  }

  /// Returns a view of a contiguous matrix in row-major (C) order.
  template <class Value>
  static Matrix row_major(const Value* values, std::size_t row_count, std::size_t column_count) {
    return strided(values, row_count, column_count, static_cast<std::ptrdiff_t>(column_count), 1);
  }

  /// Returns a view of a contiguous matrix in column-major (Fortran) order.
  template <class Value>
  static Matrix column_major(const Value* values, std::size_t row_count, std::size_t column_count) {
    return strided(values, row_count, column_count, 1, static_cast<std::ptrdiff_t>(row_count));
  }

  /// Returns a view of a sparse matrix with the arrays of `CsrStorage`.
  template <class Value, class Index>
  static Matrix csr(const Value* values, const Index* column_indices, const Index* row_starts,
                    std::size_t row_count, std::size_t column_count) {
    return {row_count, column_count, CsrStorage<Value, Index>{values, column_indices, row_starts}};
  }

  [[nodiscard]] bool is_sparse() const {
    return !std::holds_alternative<DenseStorage<double>>(storage) &&
           !std::holds_alternative<DenseStorage<float>>(storage) && !is_on_device();
  }
  [[nodiscard]] bool is_on_device() const { return std::holds_alternative<DeviceStorage>(storage); }
};

/// Returns `dense`, whose values are in CUDA device memory, as a matrix that is used in place. A
/// fit on it needs `Device::cuda`. gradfit reads it on the legacy default stream. Throws `Error` if
/// CUDA is unavailable, or if `dense` is sparse or not on the first visible GPU.
Matrix view_on_device(const Matrix& dense);

/// A non-owning view of a data set, with the lifetime requirements of `Matrix`. A function that
/// uses it throws `Error` if there are no rows or a requirement below is not met.
struct Data {
  Matrix x;
  /// One finite target for each row, in the domain of the loss.
  std::span<const double> y;
  /// One finite weight >= 0 for each row, not all 0. Empty means that every weight is 1.
  std::span<const double> weights = {};
  /// One finite value for each row, which is added to its margin, or empty. For an exposure, give
  /// its logarithm. Not allowed with more than two classes.
  std::span<const double> offsets = {};
};

}  // namespace gradfit
