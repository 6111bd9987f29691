// The functions that launch kernels. Pointers are into device memory unless stated otherwise, and
// null means that an optional array is absent. This header must be valid C++20.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "backend/cuda/runtime.hpp"
#include "loss/loss.hpp"

namespace gradfit::cuda {

/// A dense matrix with at least one row. The kernels read x = value − shift.
struct MatrixView {
  const void* values;
  bool has_floats;
  std::size_t row_count;
  std::size_t column_count;
  std::ptrdiff_t row_stride;
  std::ptrdiff_t column_stride;
  const double* shift = nullptr;
};

/// The number of columns that the matrix kernels hold in registers.
constexpr std::size_t max_fused_column_count = 1024;

/// One value per row and output, with the dimensions of a `RowLayout`.
struct RowValues {
  double* values;
  std::size_t row_count;
  std::size_t output_count;
  std::size_t stride;
};

/// The members of an `EvaluationPoint` and a `RowDerivatives`, for the rows of one tile.
struct LossRows {
  LossSpec loss;
  CurvatureKind curvature_kind;
  double damping;
  double target_shift;
  double weight_scale;
  const double* targets;
  const double* weights;
  const double* offsets;
  bool computes_pearson;
  double* derivatives;
  double* curvatures;
  double* probabilities;
};

struct LossSums {
  double loss = 0;
  double derivative = 0;
  double curvature = 0;
  double pearson = 0;
};

// matrix_kernels.cu

/// out[i] = Σ x[i][j] coefficients[j], or the sum of their squares.
void multiply_rows(const MatrixView& x, const double* coefficients, bool is_squared, double* out);
/// The fused pass: evaluates the loss and adds its gradient to `sums`.
LossSums add_gradient(const MatrixView& x, const double* coefficients, double intercept,
                      const LossRows& rows, double* sums);

/// With f = `factor_scale` × factors[i], the optional arrays that `add_moments` updates.
struct Moments {
  const double* factors;
  double factor_scale = 1;
  const double* scale = nullptr;
  double* sums = nullptr;     ///< sums[j] += Σ f x[i][j]
  double* squares = nullptr;  ///< squares[j] += Σ f (x[i][j] scale[j])²
  double* max_abs = nullptr;  ///< Raised to max |x[i][j]| where f > 0.
};
void add_moments(const MatrixView& x, const Moments& moments);

// product_kernels.cu

/// How `pack_rows` transforms the rows. `scale` and the matrix's shift follow `column_indices`.
struct Packing {
  const std::size_t* row_indices = nullptr;
  const std::size_t* column_indices = nullptr;
  const double* scale = nullptr;
  bool is_squared = false;
  bool has_intercept = false;       ///< Appends a column of ones, before scaling.
  const double* factors = nullptr;  ///< Row-major. Each value becomes its product with each.
  std::size_t factor_count = 1;
};
/// Writes the rows of `x`, whose dimensions are those of the selection, at intervals of `stride`.
void pack_rows(const MatrixView& x, const Packing& packing, double* out, std::size_t stride);
/// Adds `product`, whose inner dimension may be far the largest, to the column-major `sums`.
void add_product(const MatrixProduct& product, double* sums, std::size_t stride);

/// The inputs from which a Hessian selects and weights rows. They have the layout of `curvatures`.
struct HessianRows {
  RowValues curvatures;
  const double* factors;  ///< Unless `is_outer_product`, the curvatures or the probabilities.
  bool is_outer_product;
  const double* sampling_rates;
  const double* squared_norms;
  double squared_intercept;
  std::size_t first_row;  ///< The index of the tile's first row in its batch.
};
struct SelectedRows {
  std::size_t count;
  DeviceArray<std::size_t> indices;
  DeviceArray<double> factors;  ///< As in `Packing`.
};
SelectedRows select_hessian_rows(const HessianRows& rows);

// row_kernels.cu. These implement the functions of `Backend`, and return one sum per output.

void copy_row_values(const RowValues& source, double* destination, std::size_t stride);
std::vector<LossSums> evaluate_loss(const RowValues& margins, const double* intercepts,
                                    const LossRows& rows);
std::vector<double> apply_curvature(const RowValues& margins, const double* intercepts,
                                    const double* curvatures, std::size_t curvature_stride,
                                    double* factors);
std::vector<double> compute_dot_products(const RowValues& left, const double* right);
/// Returns the largest change among the rows whose entry of `tests` is positive. It has one entry
/// per row, or if `is_per_output` the layout of `margins`.
double find_max_margin_change(const RowValues& margins, const double* intercepts,
                              const double* tests, bool is_per_output);

}  // namespace gradfit::cuda
