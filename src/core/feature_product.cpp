#include "core/feature_product.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <ranges>
#include <span>

#include "core/piece_search.hpp"

namespace gradfit {
namespace {

#ifdef __x86_64__
template <class Loop>
[[gnu::target("avx2"), gnu::flatten]] void run_with_avx2(const Loop& loop) {
  loop();
}
#endif

/// Calls `loop`, compiled for AVX2 if the processor has it. Unlike Highway's targets, this adds no
/// fused multiply-add, which would change the rounding.
template <class Loop>
void run_vectorized(const Loop& loop) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return run_with_avx2(loop);
#endif
  loop();
}

/// One row's piece search, division and polynomials are a long dependency chain. So each of these
/// steps is a separate loop over a block of at most this many rows, whose latencies then overlap.
constexpr std::size_t max_block_size = 32;

template <class Value>
using BlockArray = std::array<Value, max_block_size>;

/// Calls `visit(block, first row index)` for consecutive blocks of the rows of `tile`.
template <class Visitor>
void for_each_row_block(const ProductTile& tile, const Visitor& visit) {
  run_vectorized([&] {
    for (std::size_t first = 0; first < tile.row_count; first += max_block_size) {
      visit(ProductTile{std::min(max_block_size, tile.row_count - first),
                        tile.inputs + static_cast<std::ptrdiff_t>(first) * tile.input_stride,
                        tile.input_stride, tile.values + first * tile.output_stride,
                        tile.output_stride},
            first);
    }
  });
}

void gather_inputs(ProductTile block, std::size_t input_index, BlockArray<double>& x) {
  const double* inputs = block.inputs + input_index;
  for (std::size_t row = 0; row < block.row_count; ++row)
    x[row] = inputs[static_cast<std::ptrdiff_t>(row) * block.input_stride];
}

constexpr std::size_t lane_count = 4;
using Lanes [[gnu::vector_size(lane_count * sizeof(double))]] = double;

/// Sets the first `count` values of each row to 0. A call of `memset` per row would cost more than
/// the polynomials do.
void clear_rows(ProductTile block, std::size_t count) {
  const auto clear_from = [&](std::size_t first, const auto& zero) {
    for (std::size_t row = 0; row < block.row_count; ++row)
      std::memcpy(block.values + row * block.output_stride + first, &zero, sizeof(zero));
  };
  for (std::size_t k = 0; k < count && count < lane_count; ++k) clear_from(k, 0.0);
  for (std::size_t k = 0; k < count && count >= lane_count; k += lane_count)
    clear_from(std::min(k, count - lane_count), Lanes{});
}

/// Writes the value at `t` of each polynomial in `powers` to `values`, by Horner's method.
template <std::size_t PowerCount>
void evaluate_polynomials(std::span<const std::vector<double>, PowerCount> powers, double t,
                          double* __restrict values) {
  const auto evaluate_from = [&]<class Number>(std::size_t first) {
    Number sum;
    std::memcpy(&sum, powers.back().data() + first, sizeof(sum));
#pragma GCC unroll 4
    for (std::size_t power = powers.size() - 1; power > 0; --power) {
      Number coefficient;
      std::memcpy(&coefficient, powers[power - 1].data() + first, sizeof(coefficient));
      sum = sum * t + coefficient;
    }
    std::memcpy(values + first, &sum, sizeof(sum));
  };
  const std::size_t width = powers[0].size();
  if (width < lane_count) {
    for (std::size_t k = 0; k < width; ++k) evaluate_from.template operator()<double>(k);
    return;
  }
  for (std::size_t k = 0; k + lane_count < width; k += lane_count)
    evaluate_from.template operator()<Lanes>(k);
  evaluate_from.template operator()<Lanes>(width - lane_count);  // May overlap the previous one.
}

/// Evaluates `basis` at each of `x`, which has at most `max_block_size` elements, into
/// `get_destination(row index, index of the first function)`.
template <class GetDestination>
void evaluate_pieces(const Basis& basis, std::span<const double> x,
                     const GetDestination& get_destination) {
  BlockArray<std::size_t> indices;
  BlockArray<double> t;
  locate_pieces(basis, x, indices.data(), t.data());
  const BasisPiece* const pieces = basis.pieces.data();
  constexpr std::size_t cubic_power_count = 4;
  for (std::size_t row = 0; row < x.size(); ++row) {
    const BasisPiece& piece = pieces[indices[row]];
    const std::span<const std::vector<double>> powers(piece.coefficients);
    double* values = get_destination(row, piece.first_function);
    powers.size() == cubic_power_count
        ? evaluate_polynomials(powers.first<cubic_power_count>(), t[row], values)
        : evaluate_polynomials(powers, t[row], values);
  }
}

/// The entries of a `FeatureProduct` for a block of rows.
class BlockEntries {
 public:
  /// Returns the instance of the calling thread, which reuses its memory.
  static BlockEntries& get_instance() {
    thread_local BlockEntries instance;
    return instance;
  }

  void multiply_factors(const FeatureProduct& product, ProductTile block) {
    const std::size_t row_count = block.row_count;
    entry_count_ = product.count_entries();
    has_basis_ = false;
    if (offsets_.size() < entry_count_) {
      offsets_.resize(entry_count_);
      values_.resize(max_block_size * entry_count_);
      functions_.resize(values_.size());
    }
    for (std::size_t row = 0; row < row_count; ++row) {
      values_[row * entry_count_] = multipliers_[row] = 1;
      first_indices_[row] = 0;
    }
    std::size_t count = 1;  // Of the products of the bases so far.
    std::size_t stride = 1;
    BlockArray<double> x;
    for (const ProductFactor& factor : product.factors | std::views::reverse) {
      gather_inputs(block, factor.input_index, x);
      if (factor.level_count > 0) {
        for (std::size_t row = 0; row < row_count; ++row)
          first_indices_[row] += stride * static_cast<std::int32_t>(x[row]);
        stride *= factor.level_count;
      } else if (factor.basis.function_count == 0) {
        for (std::size_t row = 0; row < row_count; ++row) multipliers_[row] *= x[row];
      } else {
        multiply_basis(factor.basis, {x.data(), row_count}, count, stride);
        count *= get_basis_width(factor.basis);
        stride *= factor.basis.function_count;
      }
    }
  }

  /// Calls `visit(entry index, feature index in the term, value)` for each entry of `row`.
  template <class Visitor>
  void for_each_entry(std::size_t row, const Visitor& visit) const {
    const std::size_t count = entry_count_;
    const std::size_t first_index = first_indices_[row];
    const double multiplier = multipliers_[row];
    const double* values = &values_[row * count];
    const std::size_t* offsets = offsets_.data();
    // Most terms have too few entries to repay the setup of a vectorized loop.
#ifndef __clang__
#pragma GCC novector
#endif
    for (std::size_t entry = 0; entry < count; ++entry)
      visit(entry, first_index + offsets[entry], values[entry] * multiplier);
  }

 private:
  /// Multiplies the `count` entries of each row by each function of `basis`, whose consecutive
  /// functions are `stride` features apart.
  void multiply_basis(const Basis& basis, std::span<const double> x, std::size_t count,
                      std::size_t stride) {
    const std::size_t width = get_basis_width(basis);
    const std::size_t row_stride = entry_count_;
    double* const functions = has_basis_ ? functions_.data() : values_.data();
    evaluate_pieces(basis, x, [&](std::size_t row, std::size_t first_function) {
      first_indices_[row] += stride * first_function;
      return functions + row * row_stride;
    });
    // Descending, so that the first `count` entries are overwritten last.
    for (std::size_t k = width; k-- > 0;) {
      for (std::size_t entry = 0; entry < count; ++entry) {
        offsets_[k * count + entry] = offsets_[entry] + k * stride;
        for (std::size_t row = 0; row < x.size() && has_basis_; ++row) {
          double* values = &values_[row * row_stride];
          values[k * count + entry] = values[entry] * functions[row * row_stride + k];
        }
      }
    }
    has_basis_ = true;
  }

  std::size_t entry_count_ = 0;
  bool has_basis_ = false;            ///< Whether `values_` includes a basis yet.
  BlockArray<double> multipliers_{};  ///< The product of each row's numbers.
  BlockArray<std::size_t> first_indices_{};
  std::vector<std::size_t> offsets_;  ///< Of each entry's feature from the first's.
  std::vector<double> values_;        ///< The products of the bases, in row-major order.
  std::vector<double> functions_;
};

}  // namespace

std::size_t evaluate_basis(const Basis& basis, double x, double* values) {
  std::size_t first_index = 0;
  evaluate_pieces(basis, {&x, 1}, [&](std::size_t /*row*/, std::size_t first_function) {
    first_index = first_function;
    return values;
  });
  return first_index;
}

std::size_t FeatureProduct::count_features() const {
  std::size_t count = 1;
  for (const ProductFactor& factor : factors)
    count *= std::max({1UZ, factor.level_count, factor.basis.function_count});
  return count;
}

std::size_t FeatureProduct::count_entries() const {
  std::size_t count = 1;
  for (const ProductFactor& factor : factors)
    count *= factor.basis.function_count > 0 ? get_basis_width(factor.basis) : 1;
  return count;
}

std::size_t FeatureProduct::compute_entries(const double* inputs, double* values,
                                            std::int32_t* feature_indices) const {
  write_entries({1, inputs, 0, values, 0}, first_feature, feature_indices);
  return count_entries();
}

void FeatureProduct::write_entries(ProductTile tile, std::size_t first_index,
                                   std::int32_t* feature_indices) const {
  BlockEntries& entries = BlockEntries::get_instance();
  for_each_row_block(tile, [&](ProductTile block, std::size_t first_row) {
    entries.multiply_factors(*this, block);
    for (std::size_t row = 0; row < block.row_count; ++row) {
      double* values = block.values + row * block.output_stride;
      std::int32_t* indices = feature_indices + (first_row + row) * block.output_stride;
      entries.for_each_entry(row, [=](std::size_t entry, std::size_t index, double value) {
        values[entry] = value;
        indices[entry] = static_cast<std::int32_t>(first_index + index);
      });
    }
  });
}

void FeatureProduct::write_features(ProductTile tile) const {
  const std::size_t feature_count = count_features();
  const bool has_zeros = count_entries() < feature_count;
  const bool is_sole_basis = factors.size() == 1 && factors[0].basis.function_count > 0;
  BlockEntries& entries = BlockEntries::get_instance();
  for_each_row_block(tile, [&](ProductTile block, std::size_t /*first_row*/) {
    if (has_zeros) clear_rows(block, feature_count);
    if (is_sole_basis) {
      BlockArray<double> x;
      gather_inputs(block, factors[0].input_index, x);
      return evaluate_pieces(factors[0].basis, {x.data(), block.row_count},
                             [block](std::size_t row, std::size_t first_function) {
                               return block.values + row * block.output_stride + first_function;
                             });
    }
    entries.multiply_factors(*this, block);
    for (std::size_t row = 0; row < block.row_count; ++row) {
      double* values = block.values + row * block.output_stride;
      entries.for_each_entry(row, [values](std::size_t /*entry*/, std::size_t index, double value) {
        values[index] = value;
      });
    }
  });
}

}  // namespace gradfit
