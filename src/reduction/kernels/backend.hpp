#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "core/padded.hpp"
#include "reduction/cost_model.hpp"
#include "reduction/evaluation_point.hpp"
#include "reduction/grouped_sums.hpp"
#include "reduction/kernels/backend_array.hpp"
#include "reduction/kernels/tile_kernels.hpp"
#include "reduction/sgd.hpp"

namespace gradfit {

class Backend;

/// The per-row values that Hessian products need: w times the curvature or, for softmax, w times
/// each class's probability. The value of row i and output k is `values[k * stride + i]`.
struct RowCurvatures {
  const double* values = nullptr;
  std::size_t stride = 0;
};

/// The weighted loss derivatives of the current tile, in the layout of its margins, and their sums
/// over all tiles so far. The arrays are zero from the last row to the end of its cache line.
struct RowDerivatives {
  RowDerivatives(const Backend& backend, const Data& data, const EvaluationPoint& point,
                 std::size_t rows_per_tile);

  [[nodiscard]] RowCurvatures get_row_curvatures() const {
    return {output_count > 1 ? probabilities.data() : curvatures.data(), stride};
  }

  const Data& data;
  const EvaluationPoint& point;
  std::size_t output_count;
  std::size_t stride;
  bool computes_pearson = false;
  BackendArray derivatives;
  BackendArray curvatures;
  BackendArray probabilities;  ///< Softmax only.
  BackendArray distances;      ///< Damped softmax only: the largest margin minus each margin.

  double loss = 0;
  double pearson = 0;
  std::vector<double> derivative_sums;
  std::vector<double> curvature_sums;
};

/// The arguments of `Backend::apply_curvature`, for one direction and one tile.
struct CurvatureProduct {
  std::size_t output_count;
  std::size_t stride;
  /// The direction's margins: without the intercepts on input, and with them on output. For
  /// softmax, the output is centered.
  double* margins;
  const double* intercepts;  ///< In host memory.
  double* factors;           ///< Output: the curvatures times the margins.
  double* factor_sums;       ///< In host memory. Incremented by each output's sum of `factors`.
};

/// The largest change of a row's margin or, for softmax, of the difference of two of its margins.
struct MarginChange {
  double of_weighted_rows = 0;  ///< Among the rows with w > 0.
  double of_curved_rows = 0;    ///< Among the rows with c > 0.
};

/// Accumulates Σ c z zᵀ over one chunk of rows. Where classes are coupled, it accumulates
/// Σ w p[a] p[b] z zᵀ for each pair of classes instead.
class GramAccumulator {
 public:
  virtual ~GramAccumulator() = default;

  /// Adds the rows of `tile`. `squared_norms` holds ‖z‖² per row without the intercept, and is read
  /// only for a sampled Hessian.
  virtual void add_tile(RowRange tile, const RowDerivatives& rows, const double* squared_norms) = 0;
  /// Completes the chunk, after its last tile.
  virtual void flush() = 0;
  /// Adds a later chunk of the same `GramKernel`.
  virtual void merge(const GramAccumulator& other) = 0;
  /// Returns the sums in the layout of `LossEvaluation::Result::hessian`.
  virtual AlignedVector<double> finish(ThreadPool& thread_pool) = 0;
  /// Returns the sums of the levels in `HessianSpec::categories`.
  virtual GroupedSums finish_groups(ThreadPool& /*thread_pool*/) { return {}; }
};

/// The state that all chunks of a pass share to form one Hessian.
class GramKernel {
 public:
  virtual ~GramKernel() = default;

  /// Returns the cycles that the Hessian adds to the pass.
  [[nodiscard]] virtual double estimate_cycles() const = 0;
  [[nodiscard]] virtual std::size_t count_values_per_chunk() const = 0;
  [[nodiscard]] virtual std::unique_ptr<GramAccumulator> make_accumulator() const = 0;
};

/// Weighted sums over the rows of one feature. They are adjacent in memory, so that a sparse entry
/// costs one cache miss.
struct ColumnSum {
  double sum = 0;                ///< Σ w (x − shift)
  double sum_of_squares = 0;     ///< Σ w z²
  double max_abs_deviation = 0;  ///< max |x − shift| among the rows of positive weight.
  double stored_row_count = 0;   ///< Sparse only: the rows of positive weight that store it.
};

struct ColumnSums {
  AlignedVector<ColumnSum> columns;
  /// Only for shifted sparse columns: the weight of the rows that store each.
  std::vector<double> stored_weight = {};

  void merge(const ColumnSums& other);
};

/// Rows in a back end's memory.
struct BackendRows {
  Data data;
  std::shared_ptr<const void> owner = {};  ///< Keeps alive the arrays that are copies.
};

/// The dimensions of per-row values. That of row i and output k is at index k × `stride` + i.
struct RowLayout {
  std::size_t row_count;
  std::size_t output_count;
  std::size_t stride;
};

/// The primitives from which the reductions are written: all that a new device must implement.
/// Pointers are into its own memory unless stated otherwise. Every function may be called from
/// several threads at once, and must sum in a fixed order.
class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual const CostModel& get_cost_model() const = 0;
  /// Returns the chunks that threads process in parallel. The arguments are `RowPartition`'s.
  [[nodiscard]] virtual RowPartition partition_rows(std::size_t row_count, double cycles,
                                                    double result_size) const = 0;

  [[nodiscard]] virtual BackendArray upload(PaddedVector values) const = 0;
  /// `array` must not be shared.
  [[nodiscard]] virtual PaddedVector download(BackendArray array) const = 0;
  /// Either array may be in host memory. A null `source` means zeros.
  virtual void copy(const double* source, std::size_t count, double* destination) const = 0;
  /// Copies per-row values to an array with the stride `destination_stride`.
  virtual void copy_row_values(const double* source, RowLayout layout, double* destination,
                               std::size_t destination_stride) const {
    for (std::size_t k = 0; k < layout.output_count; ++k)
      copy(source + k * layout.stride, layout.row_count, destination + k * destination_stride);
  }
  [[nodiscard]] virtual BackendArray allocate_zeros(std::size_t size) const {
    return size > 0 ? upload(PaddedVector(size)) : BackendArray();
  }
  /// Returns an array that kernels write before they read it. It has zeros if they need padding.
  [[nodiscard]] virtual BackendArray allocate_row_values(std::size_t size) const {
    return allocate_zeros(size);
  }
  /// Returns `data`, which is in host memory unless its matrix has a `DeviceStorage`, as the other
  /// functions need it. Throws `Error` if they do not support its storage.
  [[nodiscard]] virtual BackendRows upload_rows(const Data& data) const { return {data}; }

  /// An empty `shift` means zeros.
  [[nodiscard]] virtual std::unique_ptr<TileKernels> make_tile_kernels(
      const Matrix& x, std::span<const double> shift, std::size_t output_count,
      bool allows_single_precision) const = 0;
  [[nodiscard]] virtual std::unique_ptr<GramKernel> make_gram_kernel(
      const Matrix& x, const Shape& shape, const EvaluationPoint& point,
      const HessianSpec& spec) const = 0;

  /// Evaluates the loss on `tile` into `rows`. `margins` must exclude the offsets and the
  /// `intercepts`, which are in host memory, and is overwritten.
  virtual void evaluate_loss(RowRange tile, double* margins, const double* intercepts,
                             RowDerivatives& rows) const = 0;
  /// Multiplies the margins of `row_count` rows by their `curvatures`: the middle factor of a
  /// Hessian-vector product.
  virtual void apply_curvature(RowCurvatures curvatures, std::size_t row_count,
                               const CurvatureProduct& product) const = 0;
  /// Adds the dot product of two arrays of per-row values to `sum`.
  virtual void add_dot_product(const double* left, const double* right, RowLayout layout,
                               double& sum) const = 0;
  /// Raises `max_change` to the largest on `tile` of a step with these `margins` and `intercepts`,
  /// which are as for `evaluate_loss`.
  virtual void update_margin_change(RowRange tile, const double* margins, const double* intercepts,
                                    const RowDerivatives& rows, MarginChange& max_change) const = 0;

  /// Returns each feature's sums over `rows`. A sparse row contributes only to the columns that it
  /// stores.
  [[nodiscard]] virtual ColumnSums sum_columns(const Data& data, RowRange rows,
                                               const ColumnScaling& scaling,
                                               const ThreadPool& thread_pool) const = 0;
  /// Takes one step for each mini-batch of the row indices in `order`. The last may be smaller.
  virtual void run_sgd_steps(const Data& data, std::span<const std::size_t> order,
                             const SgdSettings& settings, SgdState& state) const = 0;
};

}  // namespace gradfit
