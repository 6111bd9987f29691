#include "backend/cpu/spline_tiles.hpp"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>
#include <vector>

#include "backend/cpu/expanded_tiles.hpp"
#include "core/coded_columns.hpp"
#include "core/piece_search.hpp"

namespace gradfit::backend {
namespace {

/// Amortizes the work per piece, while the arguments of ten splines stay in L2.
constexpr std::size_t spline_tile_size = 1024;

using Cubic = std::array<double, 4>;

/// A term with at most one basis, on the rows of a tile. A cell is a piece of that basis and a
/// level of each category. The term's functions and their coefficients combine into one cubic per
/// cell, and the sums of its functions follow from four moments per cell.
class SplineTile {
 public:
  /// Whether `product` has that form, with few cells. `shift` is that of its features.
  static bool is_suitable(const FeatureProduct& product, std::span<const double> shift) {
    constexpr std::size_t max_cell_count =
        spline_tile_size / 4;  // Else the cells cost more than the rows.
    std::size_t basis_count = 0;
    std::size_t cell_count = 1;
    for (const ProductFactor& factor : product.factors) {
      basis_count += factor.basis.function_count > 0 ? 1 : 0;
      cell_count *= std::max({1UZ, factor.level_count, factor.basis.pieces.size()});
      for (const BasisPiece& piece : factor.basis.pieces) {
        if (piece.coefficients.size() > Cubic().size()) return false;
      }
    }
    return basis_count <= 1 && cell_count <= max_cell_count &&
           std::ranges::all_of(shift, [](double value) { return value == 0; });
  }

  /// `first_index` is that of the first feature of `product` among the numeric ones.
  SplineTile(const FeatureProduct& product, std::size_t first_index)
      : product_(&product), first_indices_{first_index} {
    static const Basis constant_basis{1, 1, {}, {{0, 0, {{1}}}}};
    basis_ = &constant_basis;
    std::size_t stride = product.count_features();
    for (const ProductFactor& factor : product.factors) {
      stride /= std::max({1UZ, factor.level_count, factor.basis.function_count});
      if (factor.basis.function_count > 0) {
        basis_ = &factor.basis;
        basis_input_index_ = factor.input_index;
        function_stride_ = stride;
      } else if (factor.level_count > 0) {
        for (const std::size_t first : std::exchange(first_indices_, {})) {
          for (std::size_t level = 0; level < factor.level_count; ++level)
            first_indices_.push_back(first + level * stride);
        }
      }
    }
    cubics_.resize(first_indices_.size() * basis_->pieces.size());
  }

  void select_rows(const CodedStorage& storage, RowRange rows) {
    const auto get_input = [numbers = storage.numbers + static_cast<std::ptrdiff_t>(rows.first) *
                                                            storage.numbers_stride,
                            stride = storage.numbers_stride](std::size_t row, std::size_t index) {
      return (numbers + index)[static_cast<std::ptrdiff_t>(row) * stride];
    };
    const std::size_t row_count = rows.size();
    arguments_.resize(row_count);
    cell_indices_.resize(row_count);
    multipliers_.assign(row_count, 1);
    for (std::size_t row = 0; row < row_count; ++row)
      arguments_[row] = get_input(row, basis_input_index_);
    locate_pieces(*basis_, arguments_, cell_indices_.data(), arguments_.data());
    std::size_t stride = cubics_.size();
    for (const ProductFactor& factor : product_->factors) {
      const std::size_t input_index = factor.input_index;
      if (factor.level_count > 0) {
        stride /= factor.level_count;
        for (std::size_t row = 0; row < row_count; ++row)
          cell_indices_[row] += stride * static_cast<std::int32_t>(get_input(row, input_index));
      } else if (factor.basis.function_count == 0) {
        for (std::size_t row = 0; row < row_count; ++row)
          multipliers_[row] *= get_input(row, input_index);
      }
    }
  }

  void add_dot_products(const double* coefficients, double* out) {
    std::ranges::fill(cubics_, Cubic());
    for_each_power([&](double& sum, std::span<const double> functions, std::size_t first) {
      double product = 0;
      for (std::size_t k = 0; k < functions.size(); ++k)
        product += functions[k] * coefficients[first + k * function_stride_];
      sum = product;
    });
    for (std::size_t row = 0; row < arguments_.size(); ++row) {
      const Cubic& cubic = cubics_[cell_indices_[row]];
      const double t = arguments_[row];
      out[row] += multipliers_[row] * (((cubic[3] * t + cubic[2]) * t + cubic[1]) * t + cubic[0]);
    }
  }

  void add_rows(const double* factors, double* sums) {
    std::ranges::fill(cubics_, Cubic());
    for (std::size_t row = 0; row < arguments_.size(); ++row) {
      double term = factors[row] * multipliers_[row];
      const double t = arguments_[row];
      for (double& moment : cubics_[cell_indices_[row]]) moment += std::exchange(term, term * t);
    }
    for_each_power([&](double moment, std::span<const double> functions, std::size_t first) {
      for (std::size_t k = 0; k < functions.size(); ++k)
        sums[first + k * function_stride_] += moment * functions[k];
    });
  }

 private:
  /// For each cell and power, calls `visit(its element of `cubics_`, its coefficient in each
  /// function, the feature index of the first function)`.
  template <class Visitor>
  void for_each_power(const Visitor& visit) {
    auto cubic = cubics_.begin();
    for (const std::size_t first : first_indices_) {
      for (const BasisPiece& piece : basis_->pieces) {
        for (std::size_t power = 0; power < piece.coefficients.size(); ++power)
          visit((*cubic)[power], piece.coefficients[power],
                first + piece.first_function * function_stride_);
        ++cubic;
      }
    }
  }

  const FeatureProduct* product_;
  const Basis* basis_ = nullptr;
  std::size_t basis_input_index_ = 0;
  std::size_t function_stride_ = 0;         ///< In features.
  std::vector<std::size_t> first_indices_;  ///< For each combination of levels.
  std::vector<Cubic> cubics_;               ///< By combination of levels, then by piece.
  // By row.
  std::vector<double> arguments_;
  std::vector<double> multipliers_;  ///< The product of the factors that are numbers.
  std::vector<std::size_t> cell_indices_;
};

/// The kernels of the splines, and the expanding ones for the other features and for squares.
class SplineTiles final : public TileKernels {
 public:
  SplineTiles(const CodedStorage& storage, std::span<const double> shift)
      : storage_(storage),
        other_columns_(*storage.columns),
        all_tiles_(make_expanded_tiles(storage, FeatureScope::numeric, shift)) {
    other_columns_.blocks.clear();
    std::size_t index = 0;
    std::vector<double> other_shift;
    for (const FeatureBlock& block : storage.columns->blocks) {
      if (block.source == FeatureBlock::Source::code) continue;
      const auto block_shift = shift.subspan(index, block.feature_count);
      if (block.source == FeatureBlock::Source::product &&
          SplineTile::is_suitable(storage.columns->products[block.source_index], block_shift)) {
        splines_.emplace_back(storage.columns->products[block.source_index], index);
      } else {
        other_columns_.blocks.push_back(block);
        other_indices_.append_range(std::views::iota(index, index + block.feature_count));
        other_shift.append_range(block_shift);
      }
      index += block.feature_count;
    }
    if (other_indices_.empty()) return;
    other_operand_ = PaddedVector(other_indices_.size() + 1);
    CodedStorage other_storage = storage;
    other_storage.columns = &other_columns_;
    other_tiles_ = make_expanded_tiles(other_storage, FeatureScope::numeric, other_shift);
  }

  [[nodiscard]] bool has_splines() const { return !splines_.empty(); }
  [[nodiscard]] std::size_t get_rows_per_tile() const override { return spline_tile_size; }

  void select_rows(RowRange rows) override {
    tile_ = rows;
    for (SplineTile& spline : splines_) spline.select_rows(storage_, rows);
  }

  void compute_dot_products(const double* coefficients, double* out) override {
    if (other_tiles_) {
      for (std::size_t k = 0; k < other_indices_.size(); ++k)
        other_operand_[k] = coefficients[other_indices_[k]];
      for_each_part(*other_tiles_, [&](std::size_t offset) {
        other_tiles_->compute_dot_products(other_operand_.data(), out + offset);
      });
    } else {
      std::fill_n(out, tile_.size(), 0.0);
    }
    for (SplineTile& spline : splines_) spline.add_dot_products(coefficients, out);
  }

  void add_rows(const double* factors, double* sums) override {
    for (SplineTile& spline : splines_) spline.add_rows(factors, sums);
    if (!other_tiles_) return;
    other_operand_.set_zero();
    for_each_part(*other_tiles_, [&](std::size_t offset) {
      other_tiles_->add_rows(factors + offset, other_operand_.data());
    });
    for (std::size_t k = 0; k < other_indices_.size(); ++k)
      sums[other_indices_[k]] += other_operand_[k];
  }

  void compute_squared_norms(const double* scale, double* out) override {
    for_each_part(*all_tiles_, [&](std::size_t offset) {
      all_tiles_->compute_squared_norms(scale, out + offset);
    });
  }

  void add_squares(const double* factors, const double* scale, double* sums) override {
    for_each_part(*all_tiles_, [&](std::size_t offset) {
      all_tiles_->add_squares(factors + offset, scale, sums);
    });
  }

 private:
  /// Selects each smaller tile of `tiles` in the current tile, and calls `visit` with its offset.
  template <class Visitor>
  void for_each_part(TileKernels& tiles, const Visitor& visit) {
    for_each_tile(tiles, tile_, nullptr, [&](RowRange part) { visit(part.first - tile_.first); });
  }

  CodedStorage storage_;
  CodedColumns other_columns_;  ///< Has only the numeric blocks that are not in `splines_`.
  std::unique_ptr<TileKernels> all_tiles_;
  std::unique_ptr<TileKernels> other_tiles_;  ///< Null if there is no other feature.
  std::vector<SplineTile> splines_;
  std::vector<std::size_t> other_indices_;
  PaddedVector other_operand_;
  RowRange tile_;
};

}  // namespace

std::unique_ptr<TileKernels> make_spline_tiles(const CodedStorage& storage,
                                               std::span<const double> shift) {
  auto tiles = std::make_unique<SplineTiles>(storage, shift);
  if (tiles->has_splines()) return tiles;
  return make_expanded_tiles(storage, FeatureScope::numeric, shift);
}

}  // namespace gradfit::backend
