#include <algorithm>
#include <type_traits>

#include "backend/cpu/tiles.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/dense_tiles.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradfit::backend::HWY_NAMESPACE {
namespace {

// Each operation's `accumulate` takes an accumulator, a shifted value, its column's operand and,
// for column reductions, its row's factor. Every function of `TileKernels` is one of these
// operations applied by `reduce_rows` or `reduce_columns`. A sweep is one traversal of a tile.

struct DotProductOp {
  static HWY_INLINE Vec accumulate(Vec sum, Vec x, Vec coefficient) {
    return MulAdd(x, coefficient, sum);
  }
};

struct SquaredNormOp {
  static HWY_INLINE Vec accumulate(Vec sum, Vec x, Vec scale) {
    const Vec z = Mul(x, scale);
    return MulAdd(z, z, sum);
  }
};

struct SumOp {
  static HWY_INLINE Vec accumulate(Vec sum, Vec x, Vec /*scale*/, Vec factor) {
    return MulAdd(x, factor, sum);
  }
  static HWY_INLINE Vec combine(Vec sum, Vec other) { return Add(sum, other); }
  static HWY_INLINE double reduce_lanes(double sum, Vec other) { return sum + sum_lanes(other); }
};

struct SumOfSquaresOp : SumOp {
  static HWY_INLINE Vec accumulate(Vec sum, Vec x, Vec scale, Vec factor) {
    const Vec z = Mul(x, scale);
    return MulAdd(Mul(z, factor), z, sum);
  }
};

struct MaxAbsOp {
  static HWY_INLINE Vec accumulate(Vec max_abs, Vec x, Vec /*scale*/, Vec factor) {
    return Max(max_abs, IfThenElseZero(Gt(factor, Zero(tag)), Abs(x)));
  }
  static HWY_INLINE Vec combine(Vec max_abs, Vec other) { return Max(max_abs, other); }
  static HWY_INLINE double reduce_lanes(double max_abs, Vec other) {
    return std::max(max_abs, max_lane(other));
  }
};

/// The number of independent accumulators: enough to hide the latency of a multiply-add.
constexpr std::size_t group_size = 4;

/// The maximum number of outputs per sweep. Their accumulators occupy half of the registers.
constexpr std::size_t max_outputs_per_sweep = lanes == cache_line_doubles ? 4 : 2;

/// The distance between consecutive outputs, in arrays indexed by row and by column.
struct OutputStrides {
  std::size_t rows;
  std::size_t columns;
};

/// In bytes: about what one core can have in flight. Further prefetches are dropped, so they must
/// be issued evenly, not in bursts.
constexpr std::ptrdiff_t prefetch_distance = 8 << 10;

/// The index of the current sweep among the `count` sweeps of a tile. Each sweep prefetches an
/// equal part of a later tile.
struct SweepPosition {
  std::ptrdiff_t index = 0;
  std::ptrdiff_t count = 1;
};

/// Prefetches in address order, up to four cache lines at a time.
struct Prefetcher {
  const void* base;
  std::ptrdiff_t offset;
  std::ptrdiff_t step;

  HWY_INLINE void advance() {
    constexpr std::ptrdiff_t bytes_per_line = cache_line_doubles * sizeof(double);
    prefetch(base, offset);
    if (step > bytes_per_line) prefetch(base, offset + bytes_per_line);
    if (step > 2 * bytes_per_line) {
      prefetch(base, offset + 2 * bytes_per_line);
      prefetch(base, offset + 3 * bytes_per_line);
    }
    offset += step;
  }
};

/// Writes the horizontal sum of each vector in `sums` to `out`. Adding adjacent lanes of two
/// vectors at once halves the number of shuffles.
template <class V>
HWY_INLINE void store_lane_sums(const V (&sums)[group_size], double* out) {
  if constexpr (lanes < group_size) {
    for (std::size_t k = 0; k < group_size; ++k) out[k] = sum_lanes(sums[k]);
  } else {
    const hn::DFromV<V> full_tag;
    const hn::CappedTag<hn::TFromV<V>, group_size> group_tag;
    const V low =
        Add(ConcatEven(full_tag, sums[1], sums[0]), ConcatOdd(full_tag, sums[1], sums[0]));
    const V high =
        Add(ConcatEven(full_tag, sums[3], sums[2]), ConcatOdd(full_tag, sums[3], sums[2]));
    const V all = Add(ConcatEven(full_tag, high, low), ConcatOdd(full_tag, high, low));
    if constexpr (lanes == group_size) {
      StoreU(all, group_tag, out);
    } else {
      StoreU(
          LowerHalf(group_tag, Add(ConcatEven(full_tag, all, all), ConcatOdd(full_tag, all, all))),
          group_tag, out);
    }
  }
}

/// A tile with contiguous rows. `row_count` is a multiple of `group_size`. Each row is read up to a
/// multiple of the vector width, and the excess lanes are masked.
template <class Value>
struct RowMajorTile {
  const Value* values;
  std::ptrdiff_t stride;
  std::size_t row_count;
  std::size_t column_count;
  const double* shift;
  SweepPosition sweep_position;
  OutputStrides output_strides;

  [[nodiscard]] const Value* get_row(std::size_t index) const {
    return values + static_cast<std::ptrdiff_t>(index) * stride;
  }
  [[nodiscard]] Prefetcher make_prefetcher() const {
    // In a slice of the columns, most of the memory after a row belongs to other slices.
    if (stride > 2 * static_cast<std::ptrdiff_t>(column_count) +
                     static_cast<std::ptrdiff_t>(cache_line_doubles))
      return {values, 0, 0};
    const auto tile_bytes = static_cast<std::ptrdiff_t>(row_count * sizeof(Value)) * stride;
    const std::ptrdiff_t bytes_per_sweep = tile_bytes / sweep_position.count;
    const auto step_count = static_cast<std::ptrdiff_t>(row_count / group_size *
                                                        (round_up(column_count, lanes) / lanes));
    return {values, prefetch_distance + tile_bytes + (sweep_position.index - 1) * bytes_per_sweep,
            bytes_per_sweep / std::max<std::ptrdiff_t>(1, step_count)};
  }

  /// Loads the shifted vector of columns at `j`, for `group_size` rows from `i`.
  template <bool IsTail>
  HWY_INLINE void load_group(std::size_t i, std::size_t j, Vec (&x)[group_size]) const {
    for (std::size_t k = 0; k < group_size; ++k) {
      x[k] = Sub(load(get_row(i + k) + j), load(shift + j));
      if (IsTail) x[k] = IfThenElseZero(FirstN(tag, column_count % lanes), x[k]);
    }
  }

  template <class Op, bool IsTail, std::size_t OutputCount>
  HWY_INLINE void accumulate_into_rows(std::size_t i, std::size_t j, const double* operand,
                                       Vec (&sums)[OutputCount][group_size]) const {
    Vec x[group_size];
    load_group<IsTail>(i, j, x);
    for (std::size_t o = 0; o < OutputCount; ++o) {
      const Vec multiplier = load(operand + o * output_strides.columns + j);
      for (std::size_t k = 0; k < group_size; ++k)
        sums[o][k] = Op::accumulate(sums[o][k], x[k], multiplier);
    }
  }

  template <class Op, bool IsTail, std::size_t OutputCount>
  HWY_INLINE void accumulate_into_columns(std::size_t i, std::size_t j,
                                          const Vec (&factors)[OutputCount][group_size],
                                          const double* scale, double* sums) const {
    Vec x[group_size];
    load_group<IsTail>(i, j, x);
    for (std::size_t o = 0; o < OutputCount; ++o) {
      Vec sum = load(sums + o * output_strides.columns + j);
      for (std::size_t k = 0; k < group_size; ++k)
        sum = Op::accumulate(sum, x[k], load(scale + j), factors[o][k]);
      store(sum, sums + o * output_strides.columns + j);
    }
  }

  template <class Op>
  HWY_INLINE void reduce_narrow_columns(const double* factors, const double* scale,
                                        double* sums) const {
    Prefetcher prefetcher = make_prefetcher();
    for (std::size_t j = 0; j < column_count; j += lanes) {
      Vec partial_sums[group_size];
      for (Vec& partial_sum : partial_sums) partial_sum = Zero(tag);
      for (std::size_t i = 0; i < row_count; i += group_size) {
        prefetcher.advance();
        Vec x[group_size];
        load_group<false>(i, j, x);
        for (std::size_t k = 0; k < group_size; ++k)
          partial_sums[k] =
              Op::accumulate(partial_sums[k], x[k], load(scale + j), broadcast(factors[i + k]));
      }
      const Vec all = Op::combine(Op::combine(partial_sums[0], partial_sums[1]),
                                  Op::combine(partial_sums[2], partial_sums[3]));
      const auto is_column = FirstN(tag, std::min(lanes, column_count - j));
      store(Op::combine(load(sums + j), IfThenElseZero(is_column, all)), sums + j);
    }
  }

  /// Writes one reduction over the columns to `out` for each row and output.
  template <class Op, std::size_t OutputCount>
  HWY_INLINE void reduce_rows(const double* operand, double* out) const {
    Prefetcher prefetcher = make_prefetcher();
    for (std::size_t i = 0; i < row_count; i += group_size) {
      Vec sums[OutputCount][group_size];
      for (std::size_t o = 0; o < OutputCount; ++o) {
        for (std::size_t k = 0; k < group_size; ++k) sums[o][k] = Zero(tag);
      }
      std::size_t j = 0;
      for (; j + lanes <= column_count; j += lanes) {
        prefetcher.advance();
        accumulate_into_rows<Op, false>(i, j, operand, sums);
      }
      if (j < column_count) {
        prefetcher.advance();
        accumulate_into_rows<Op, true>(i, j, operand, sums);
      }
      HWY_UNROLL(4)
      for (std::size_t o = 0; o < OutputCount; ++o)
        store_lane_sums(sums[o], out + o * output_strides.rows + i);
    }
  }

  /// Accumulates one reduction over the rows into `sums` for each column and output.
  template <class Op, std::size_t OutputCount>
  HWY_INLINE void reduce_columns(const double* factors, const double* scale, double* sums) const {
    // With few columns, each group of rows would stall on the sums that the previous group stored.
    constexpr std::size_t max_narrow_column_count = 40;
    if (OutputCount == 1 && column_count <= max_narrow_column_count)
      return reduce_narrow_columns<Op>(factors, scale, sums);
    Prefetcher prefetcher = make_prefetcher();
    for (std::size_t i = 0; i < row_count; i += group_size) {
      Vec multiplier[OutputCount][group_size];
      for (std::size_t o = 0; o < OutputCount; ++o) {
        for (std::size_t k = 0; k < group_size; ++k)
          multiplier[o][k] = broadcast(factors[o * output_strides.rows + i + k]);
      }
      std::size_t j = 0;
      for (; j + lanes <= column_count; j += lanes) {
        prefetcher.advance();
        accumulate_into_columns<Op, false>(i, j, multiplier, scale, sums);
      }
      if (j < column_count) {
        prefetcher.advance();
        accumulate_into_columns<Op, true>(i, j, multiplier, scale, sums);
      }
    }
  }
};

/// A tile with contiguous columns. `row_count` is a multiple of the vector width.
template <class Value>
struct ColumnMajorTile {
  const Value* values;
  std::ptrdiff_t stride;
  std::size_t row_count;
  std::size_t column_count;
  const double* shift;
  SweepPosition sweep_position;
  OutputStrides output_strides;

  [[nodiscard]] const Value* get_column(std::size_t index) const {
    return values + static_cast<std::ptrdiff_t>(index) * stride;
  }

  /// In the first sweep, prefetches the next group of columns. Later sweeps find the tile in cache.
  HWY_INLINE void prefetch_next_group(std::size_t j, std::size_t i) const {
    if (sweep_position.index == 0 && j + group_size < column_count)
      prefetch(get_column(j + group_size) + i, 0);
  }

  template <std::size_t Count>
  HWY_INLINE void load_group(std::size_t i, std::size_t j, const Vec (&center)[Count],
                             Vec (&x)[Count]) const {
    for (std::size_t k = 0; k < Count; ++k) {
      prefetch_next_group(j + k, i);
      x[k] = Sub(load(get_column(j + k) + i), center[k]);
    }
  }

  template <class Op, std::size_t OutputCount, std::size_t Count>
  HWY_INLINE void accumulate_into_rows(std::size_t j, const double* operand, double* out) const {
    Vec center[Count];
    Vec multiplier[OutputCount][Count];
    for (std::size_t k = 0; k < Count; ++k) {
      center[k] = broadcast(shift[j + k]);
      for (std::size_t o = 0; o < OutputCount; ++o)
        multiplier[o][k] = broadcast(operand[o * output_strides.columns + j + k]);
    }
    for (std::size_t i = 0; i < row_count; i += lanes) {
      Vec x[Count];
      load_group(i, j, center, x);
      for (std::size_t o = 0; o < OutputCount; ++o) {
        Vec sum = load(out + o * output_strides.rows + i);
        for (std::size_t k = 0; k < Count; ++k) sum = Op::accumulate(sum, x[k], multiplier[o][k]);
        store(sum, out + o * output_strides.rows + i);
      }
    }
  }

  template <class Op, std::size_t OutputCount, std::size_t Count>
  HWY_INLINE void accumulate_into_columns(std::size_t j, const double* factors, const double* scale,
                                          double* sums) const {
    Vec center[Count];
    Vec sum[OutputCount][Count];
    for (std::size_t k = 0; k < Count; ++k) {
      center[k] = broadcast(shift[j + k]);
      for (std::size_t o = 0; o < OutputCount; ++o) sum[o][k] = Zero(tag);
    }
    for (std::size_t i = 0; i < row_count; i += lanes) {
      Vec x[Count];
      load_group(i, j, center, x);
      for (std::size_t o = 0; o < OutputCount; ++o) {
        const Vec factor = load(factors + o * output_strides.rows + i);
        for (std::size_t k = 0; k < Count; ++k)
          sum[o][k] = Op::accumulate(sum[o][k], x[k], broadcast(scale[j + k]), factor);
      }
    }
    HWY_UNROLL(4)
    for (std::size_t o = 0; o < OutputCount; ++o) {
      double* destination = sums + o * output_strides.columns + j;
      HWY_UNROLL(4)
      for (std::size_t k = 0; k < Count; ++k)
        destination[k] = Op::reduce_lanes(destination[k], sum[o][k]);
    }
  }

  template <class Op, std::size_t OutputCount>
  HWY_INLINE void reduce_rows(const double* operand, double* out) const {
    for (std::size_t o = 0; o < OutputCount; ++o)
      std::fill_n(out + o * output_strides.rows, row_count, 0.0);
    std::size_t j = 0;
    for (; j + group_size <= column_count; j += group_size)
      accumulate_into_rows<Op, OutputCount, group_size>(j, operand, out);
    for (; j < column_count; ++j) accumulate_into_rows<Op, OutputCount, 1>(j, operand, out);
  }

  template <class Op, std::size_t OutputCount>
  HWY_INLINE void reduce_columns(const double* factors, const double* scale, double* sums) const {
    std::size_t j = 0;
    for (; j + group_size <= column_count; j += group_size)
      accumulate_into_columns<Op, OutputCount, group_size>(j, factors, scale, sums);
    for (; j < column_count; ++j)
      accumulate_into_columns<Op, OutputCount, 1>(j, factors, scale, sums);
  }
};

// A sweep takes its tile by value, so that the compiler knows that no store aliases it.
template <class Op, std::size_t OutputCount, class Tile>
HWY_NOINLINE void sweep_rows(const Tile tile, const double* operand, double* out) {
  tile.template reduce_rows<Op, OutputCount>(operand, out);
}

template <class Op, std::size_t OutputCount, class Tile>
HWY_NOINLINE void sweep_columns(const Tile tile, const double* factors, const double* scale,
                                double* sums) {
  tile.template reduce_columns<Op, OutputCount>(factors, scale, sums);
}

/// Reads a tile in place if its layout allows. Otherwise (a partial last tile, or a view with no
/// unit stride) the tile is first copied into a row-major scratch buffer.
template <class Value>
class StridedTiles final : public DenseTiles {
 public:
  StridedTiles(const Matrix& x, const DenseStorage<Value>& storage, std::span<const double> shift,
               std::size_t output_count)
      : x_(x),
        storage_(storage),
        shift_(shift, x.columns),
        output_count_(output_count),
        is_column_major_(storage.row_stride == 1) {
    // A row-major tile stays in L1, yet amortizes the calls per tile. A column-major tile fills L2
    // instead, because long contiguous reads are faster.
    const std::size_t bytes = is_column_major_ ? 512 << 10 : 20 << 10;
    const std::size_t fitting_row_count =
        bytes / (std::max<std::size_t>(1, x.columns) * sizeof(Value));
    const std::size_t min_row_count =
        is_column_major_ ? 16 * cache_line_doubles : cache_line_doubles;
    constexpr std::size_t max_row_count = 512;  // Keeps the per-row arrays in L1.
    rows_per_tile_ = std::clamp(fitting_row_count / cache_line_doubles * cache_line_doubles,
                                min_row_count, max_row_count);
    output_strides_ = {rows_per_tile_, Layout(x, output_count).get_index(0, 1)};
  }

  [[nodiscard]] std::size_t get_rows_per_tile() const override { return rows_per_tile_; }

  void select_rows(RowRange rows) override {
    tile_ = rows;
    // Assumes that this tile gets as many sweeps as the previous one.
    sweep_position_ = {0, std::max<std::ptrdiff_t>(1, sweep_position_.index)};
    is_copied_ = rows.size() % cache_line_doubles != 0 || !(is_column_major_ || can_overread(rows));
    if (!is_copied_) return;
    const std::size_t stride = round_up(x_.columns, cache_line_doubles);
    scratch_ = PaddedVector(round_up(rows.size(), group_size) * stride);
    RowReader reader(x_);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const Row row = reader[rows.first + i];
      std::copy(row.values.begin(), row.values.end(), scratch_.data() + i * stride);
    }
  }

  void compute_dot_products(const double* coefficients, double* out) override {
    for_each_output_group([&]<std::size_t OutputCount>(std::size_t first) {
      reduce_tile_rows<DotProductOp, OutputCount>(coefficients + first * output_strides_.columns,
                                                  out + first * output_strides_.rows);
    });
  }
  void compute_squared_norms(const double* scale, double* out) override {
    reduce_tile_rows<SquaredNormOp, 1>(scale, out);
  }
  void add_rows(const double* factors, double* sums) override {
    for_each_output_group([&]<std::size_t OutputCount>(std::size_t first) {
      reduce_tile_columns<SumOp, OutputCount>(factors + first * output_strides_.rows, shift_.data(),
                                              sums + first * output_strides_.columns);
    });
  }
  void add_squares(const double* factors, const double* scale, double* sums) override {
    for (std::size_t k = 0; k < output_count_; ++k)
      reduce_tile_columns<SumOfSquaresOp, 1>(factors + k * output_strides_.rows, scale,
                                             sums + k * output_strides_.columns);
  }
  void update_max_abs(const double* factors, double* max_abs) override {
    reduce_tile_columns<MaxAbsOp, 1>(factors, shift_.data(), max_abs);
  }

 private:
  /// Whether reading `rows` up to a multiple of the vector width stays within the matrix.
  [[nodiscard]] bool can_overread(RowRange rows) const {
    if (storage_.column_stride != 1 || storage_.row_stride <= 0) return false;
    const std::size_t remaining_value_count =
        (x_.rows - rows.last) * static_cast<std::size_t>(storage_.row_stride);
    return round_up(x_.columns, lanes) - x_.columns <= remaining_value_count;
  }

  [[nodiscard]] RowMajorTile<double> make_scratch_tile() const {
    const auto stride = static_cast<std::ptrdiff_t>(round_up(x_.columns, cache_line_doubles));
    return {scratch_.data(), stride,        round_up(tile_.size(), group_size),
            x_.columns,      shift_.data(), sweep_position_,
            output_strides_};
  }

  template <class Tile>
  [[nodiscard]] Tile make_tile_view(std::ptrdiff_t stride) const {
    return {storage_.values + static_cast<std::ptrdiff_t>(tile_.first) * storage_.row_stride,
            stride,
            tile_.size(),
            x_.columns,
            shift_.data(),
            sweep_position_,
            output_strides_};
  }

  /// Calls `sweep` with the current tile, as the tile type of its layout.
  template <class Sweep>
  void run_sweep(const Sweep& sweep) {
    if (is_copied_) {
      sweep(make_scratch_tile());
    } else if (is_column_major_) {
      sweep(make_tile_view<ColumnMajorTile<Value>>(storage_.column_stride));
    } else {
      sweep(make_tile_view<RowMajorTile<Value>>(storage_.row_stride));
    }
    ++sweep_position_.index;
  }

  /// Calls `sweep` with the size and the first index of each group of outputs.
  template <class Sweep>
  void for_each_output_group(const Sweep& sweep) {
    std::size_t first = 0;
    for (; first + max_outputs_per_sweep <= output_count_; first += max_outputs_per_sweep)
      sweep.template operator()<max_outputs_per_sweep>(first);
    for (; first + 2 <= output_count_; first += 2) sweep.template operator()<2>(first);
    if (first < output_count_) sweep.template operator()<1>(first);
  }

  template <class Op, std::size_t OutputCount>
  void reduce_tile_rows(const double* operand, double* out) {
    run_sweep([&](auto tile) { sweep_rows<Op, OutputCount>(tile, operand, out); });
  }

  template <class Op, std::size_t OutputCount>
  void reduce_tile_columns(const double* factors, const double* scale, double* sums) {
    run_sweep([&](auto tile) { sweep_columns<Op, OutputCount>(tile, factors, scale, sums); });
  }

  Matrix x_;
  DenseStorage<Value> storage_;
  PaddedVector shift_;
  std::size_t output_count_;
  OutputStrides output_strides_{};
  bool is_column_major_;
  std::size_t rows_per_tile_ = 0;
  RowRange tile_;
  SweepPosition sweep_position_;
  bool is_copied_ = false;
  PaddedVector scratch_;
};

}  // namespace

std::unique_ptr<DenseTiles> create_dense_tiles(const Matrix& x, std::span<const double> shift,
                                               std::size_t output_count) {
  if (const auto* storage = std::get_if<DenseStorage<float>>(&x.storage)) {
    return std::make_unique<StridedTiles<float>>(x, *storage, shift, output_count);
  }
  return std::make_unique<StridedTiles<double>>(x, std::get<DenseStorage<double>>(x.storage), shift,
                                                output_count);
}

}  // namespace gradfit::backend::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradfit::backend {

HWY_EXPORT(create_dense_tiles);

std::unique_ptr<DenseTiles> make_dense_tiles(const Matrix& x, std::span<const double> shift,
                                             std::size_t output_count) {
  return HWY_DYNAMIC_DISPATCH(create_dense_tiles)(x, shift, output_count);
}

}  // namespace gradfit::backend
#endif
