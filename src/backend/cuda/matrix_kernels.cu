// Products of X with one vector. A block holds a tile of rows in its threads' registers, so the
// fused pass reads X once for both the margins and the gradient.

#include <cmath>

#include "backend/cuda/launch.cuh"
#include "backend/cuda/row_loss.cuh"

namespace gradfit::cuda {
namespace {

constexpr int columns_per_thread = max_fused_column_count / block_size;

/// Returns `value`, but keeps the compiler from reusing an earlier conversion, whose result would
/// occupy twice the registers until then.
template <class Value>
__device__ double convert_again(Value value) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<Value, float>) asm volatile("" : "+f"(value));
#endif
  return value;
}

/// One thread's part of each tile: every `group_count`-th column of every `lane_count`-th row.
template <class Value>
struct ThreadTile {
  /// A thread loads 128 bytes at once, to hide the memory latency. More would spill its registers.
  static constexpr int row_count = 128 / columns_per_thread / sizeof(Value);

  __device__ explicit ThreadTile(const MatrixView& x)
      : x(x), group_count(count_groups(x)), lane_count(block_size / group_count) {
    // Adjacent threads read adjacent values.
    const int thread = static_cast<int>(threadIdx.x);
    group = x.row_stride == 1 ? thread / lane_count : thread % group_count;
    lane = x.row_stride == 1 ? thread % lane_count : thread / group_count;
  }

  GRADFIT_HOST_DEVICE static int count_groups(const MatrixView& x) {
    return (static_cast<int>(x.column_count) - 1) / columns_per_thread + 1;
  }
  static std::size_t count_blocks(const MatrixView& x) {
    const int tile_row_count = block_size / count_groups(x) * row_count;
    return std::min(get_device_limits().block_count, (x.row_count - 1) / tile_row_count + 1);
  }

  __device__ static double* get_shared_memory() {
    __shared__ double storage[block_size * (row_count + 1)];
    return storage;
  }
  [[nodiscard]] __device__ bool is_active() const {
    return group < group_count && lane < lane_count;
  }
  [[nodiscard]] __device__ int get_column(int c) const { return group + c * group_count; }
  /// Returns the index in the tile of row `r`.
  [[nodiscard]] __device__ int get_row(int r) const { return lane + r * lane_count; }
  /// Returns the entry of `vector` for column `c`, or 0 if it has none.
  [[nodiscard]] __device__ double get_entry(const double* vector, int c) const {
    return vector != nullptr && get_column(c) < static_cast<int>(x.column_count)
               ? vector[get_column(c)]
               : 0;
  }

  /// Loads each of the block's tiles, and calls `visit` with its first row and its row count.
  /// Beyond the matrix it repeats the last row or column, which the caller multiplies by 0.
  template <class Visitor>
  __device__ void for_each_tile(const Visitor& visit) {
    const int tile_row_count = lane_count * row_count;
    for (std::size_t first = std::size_t{blockIdx.x} * tile_row_count; first < x.row_count;
         first += std::size_t{gridDim.x} * tile_row_count) {
      const int count =
          static_cast<int>(std::min<std::size_t>(tile_row_count, x.row_count - first));
#pragma unroll
      for (int r = 0; r < row_count; ++r) {
        const Value* row =
            static_cast<const Value*>(x.values) +
            static_cast<std::ptrdiff_t>(first + std::min(get_row(r), count - 1)) * x.row_stride;
#pragma unroll
        for (int c = 0; c < columns_per_thread; ++c)
          values[r][c] =
              row[std::min(get_column(c), static_cast<int>(x.column_count) - 1) * x.column_stride];
      }
      visit(first, count);
    }
  }

  /// Writes the combination of all lanes' `sums` to the block's row of `partials`.
  template <class Combine>
  __device__ void combine_lanes(const double (&sums)[columns_per_thread], double* partials) const {
    double* lane_sums = get_shared_memory();
    __syncthreads();
    for (int c = 0; c < columns_per_thread && is_active(); ++c)
      lane_sums[get_column(c) * lane_count + lane] = sums[c];
    __syncthreads();
    for (std::size_t j = threadIdx.x; j < x.column_count; j += block_size) {
      double total = 0;
      for (int l = 0; l < lane_count; ++l) total = Combine()(total, lane_sums[j * lane_count + l]);
      partials[blockIdx.x * x.column_count + j] = total;
    }
  }

  const MatrixView& x;
  int group_count;
  int lane_count;
  int group;
  int lane;
  Value values[row_count][columns_per_thread];
};

/// Calls `finish(row, sum)` once for each of the `count` rows of the loaded `tile`, with the sum of
/// its products with `coefficients` or of their squares. Returns the results, in shared memory.
template <bool IsSquared, class Value, class Finish>
__device__ const double* sum_tile_rows(const ThreadTile<Value>& tile, int count,
                                       const double* coefficients, const Finish& finish) {
  double* group_sums = tile.get_shared_memory();
  const int tile_row_count = tile.lane_count * tile.row_count;
  const int stride = tile_row_count + 1;  // An odd stride avoids bank conflicts.
  double shift[columns_per_thread];
  double factors[columns_per_thread];
#pragma unroll
  for (int c = 0; c < columns_per_thread; ++c) {
    shift[c] = tile.get_entry(tile.x.shift, c);
    factors[c] = tile.get_entry(coefficients, c);
  }
  __syncthreads();
#pragma unroll
  for (int r = 0; r < tile.row_count; ++r) {
    double sum = 0;
#pragma unroll
    for (int c = 0; c < columns_per_thread; ++c) {
      const double product = (tile.values[r][c] - shift[c]) * factors[c];
      sum += IsSquared ? product * product : product;
    }
    if (tile.is_active()) group_sums[tile.group * stride + tile.get_row(r)] = sum;
  }
  __syncthreads();
  for (int row = static_cast<int>(threadIdx.x); row < tile_row_count; row += block_size) {
    double sum = 0;
    for (int group = 0; group < tile.group_count; ++group) sum += group_sums[group * stride + row];
    group_sums[row] = row < count ? finish(row, sum) : 0;
  }
  return group_sums;
}

template <class Value, bool IsSquared>
__global__ void __launch_bounds__(block_size, 2)
    multiply_tiles(MatrixView x, const double* coefficients, bool is_first, double* out) {
  ThreadTile<Value> tile(x);
  tile.for_each_tile([&](std::size_t first, int count) {
    sum_tile_rows<IsSquared>(tile, count, coefficients, [&](int row, double sum) {
      return out[first + row] = is_first ? sum : out[first + row] + sum;
    });
  });
}

template <class Value>
__global__ void __launch_bounds__(block_size, 2)
    sum_gradient(MatrixView x, const double* coefficients, double intercept, LossRows rows,
                 double* partials, LossSums* loss_partials) {
  ThreadTile<Value> tile(x);
  double sums[columns_per_thread] = {};
  LossSums loss_sums;
  tile.for_each_tile([&](std::size_t first, int count) {
    const double* derivatives =
        sum_tile_rows<false>(tile, count, coefficients, [&](int row, double sum) {
          const LossSums terms = evaluate_row(rows, first + row, sum + intercept);
          loss_sums = Add()(loss_sums, terms);
          return terms.derivative;
        });
    __syncthreads();
    double shift[columns_per_thread];
#pragma unroll
    for (int c = 0; c < columns_per_thread; ++c) shift[c] = tile.get_entry(x.shift, c);
#pragma unroll
    for (int r = 0; r < tile.row_count; ++r) {
      const double derivative = tile.is_active() ? derivatives[tile.get_row(r)] : 0;
#pragma unroll
      for (int c = 0; c < columns_per_thread; ++c)
        sums[c] += derivative * (convert_again(tile.values[r][c]) - shift[c]);
    }
  });
  tile.template combine_lanes<Add>(sums, partials);
  combine_block<Add>(loss_sums, loss_partials);
}

template <class Value>
__global__ void __launch_bounds__(block_size, 2)
    sum_moments(MatrixView x, Moments moments, double* partials) {
  ThreadTile<Value> tile(x);
  double sums[3][columns_per_thread] = {};
  tile.for_each_tile([&](std::size_t first, int count) {
    double shift[columns_per_thread];
    double scale[columns_per_thread];
#pragma unroll
    for (int c = 0; c < columns_per_thread; ++c) {
      shift[c] = tile.get_entry(x.shift, c);
      scale[c] = tile.get_entry(moments.scale, c);
    }
#pragma unroll
    for (int r = 0; r < tile.row_count; ++r) {
      double factor = tile.get_row(r) < count ? moments.factor_scale : 0;
      if (moments.factors != nullptr && factor != 0)
        factor *= moments.factors[first + tile.get_row(r)];
#pragma unroll
      for (int c = 0; c < columns_per_thread; ++c) {
        const double value = tile.values[r][c] - shift[c];
        sums[0][c] += factor * value;
        sums[1][c] += factor * (value * scale[c]) * (value * scale[c]);
        if (factor > 0) sums[2][c] = Max()(sums[2][c], std::abs(value));
      }
    }
  });
  const std::size_t size = gridDim.x * x.column_count;
  tile.template combine_lanes<Add>(sums[0], partials);
  tile.template combine_lanes<Add>(sums[1], partials + size);
  tile.template combine_lanes<Max>(sums[2], partials + 2 * size);
}

std::size_t count_matrix_blocks(const MatrixView& x) {
  return x.has_floats ? ThreadTile<float>::count_blocks(x) : ThreadTile<double>::count_blocks(x);
}

/// Combines each block's row of `partials` into `totals`, unless that is null.
template <class Combine>
void combine_columns(const MatrixView& x, const double* partials, double* totals) {
  const std::size_t block_count = count_matrix_blocks(x);
  if (totals == nullptr) return;
  for_each_index(x.column_count, [=] __device__(std::size_t j) {
    double total = totals[j];
    for (std::size_t block = 0; block < block_count; ++block)
      total = Combine()(total, partials[block * x.column_count + j]);
    totals[j] = total;
  });
}

/// Returns `values` + `offset`, or null if `values` is null.
template <class Value>
Value* advance_optional(Value* values, std::size_t offset) {
  return values != nullptr ? values + offset : nullptr;
}

/// Returns the columns of `x` from `first` on, as many as one kernel takes.
MatrixView slice_columns(MatrixView x, std::size_t first) {
  const std::ptrdiff_t offset = static_cast<std::ptrdiff_t>(first) * x.column_stride;
  x.values = static_cast<const char*>(x.values) +
             offset * static_cast<int>(x.has_floats ? sizeof(float) : sizeof(double));
  x.column_count = std::min(max_fused_column_count, x.column_count - first);
  x.shift = advance_optional(x.shift, first);
  return x;
}

}  // namespace

void multiply_rows(const MatrixView& x, const double* coefficients, bool is_squared, double* out) {
  if (x.column_count == 0) check_status(cudaMemset(out, 0, x.row_count * sizeof(double)));
  const auto float_kernel = is_squared ? multiply_tiles<float, true> : multiply_tiles<float, false>;
  const auto double_kernel =
      is_squared ? multiply_tiles<double, true> : multiply_tiles<double, false>;
  for (std::size_t first = 0; first < x.column_count; first += max_fused_column_count) {
    const MatrixView slice = slice_columns(x, first);
    launch_kernel(x.has_floats ? float_kernel : double_kernel, count_matrix_blocks(slice), slice,
                  coefficients + first, first == 0, out);
  }
}

LossSums add_gradient(const MatrixView& x, const double* coefficients, double intercept,
                      const LossRows& rows, double* sums) {
  const std::size_t block_count = count_matrix_blocks(x);
  const DeviceArray<double> partials = allocate_array(block_count * x.column_count);
  const DeviceArray<LossSums> loss_partials = allocate_array<LossSums>(block_count);
  launch_kernel(x.has_floats ? sum_gradient<float> : sum_gradient<double>, block_count, x,
                coefficients, intercept, rows, partials.get(), loss_partials.get());
  combine_columns<Add>(x, partials.get(), sums);
  return combine_partials<Add>(loss_partials.get(), block_count, 1).front();
}

void add_moments(const MatrixView& x, const Moments& moments) {
  for (std::size_t first = 0; first < x.column_count; first += max_fused_column_count) {
    const MatrixView slice = slice_columns(x, first);
    const std::size_t size = count_matrix_blocks(slice) * slice.column_count;
    const DeviceArray<double> partials = allocate_array(3 * size);
    launch_kernel(x.has_floats ? sum_moments<float> : sum_moments<double>,
                  count_matrix_blocks(slice), slice,
                  {moments.factors, moments.factor_scale, advance_optional(moments.scale, first)},
                  partials.get());
    combine_columns<Add>(slice, partials.get(), advance_optional(moments.sums, first));
    combine_columns<Add>(slice, partials.get() + size, advance_optional(moments.squares, first));
    combine_columns<Max>(slice, partials.get() + 2 * size,
                         advance_optional(moments.max_abs, first));
  }
}

}  // namespace gradfit::cuda
