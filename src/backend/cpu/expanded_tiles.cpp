#include "backend/cpu/expanded_tiles.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "backend/cpu/tiles.hpp"

namespace gradfit::backend {
namespace {

/// The dense or sparse kernels on a buffer that holds the current tile.
class ExpandedTiles final : public TileKernels {
 public:
  ExpandedTiles(const CodedStorage& storage, FeatureScope scope, std::span<const double> shift)
      : rows_(storage, scope) {
    // The additional rows let the dense kernels read whole vectors at the end of the tile.
    rows_.reserve_rows(rows_.count_cached_rows() + cache_line_doubles);
    kernels_ = make_tiles(rows_.get_matrix(), shift, 1);
  }

  [[nodiscard]] std::size_t get_rows_per_tile() const override {
    return std::min(rows_.count_cached_rows(), kernels_->get_rows_per_tile());
  }
  void select_rows(RowRange rows) override { pending_tile_ = rows; }

  void compute_dot_products(const double* coefficients, double* out) override {
    load_tile().compute_dot_products(coefficients, out);
  }
  void compute_squared_norms(const double* scale, double* out) override {
    load_tile().compute_squared_norms(scale, out);
  }
  void add_rows(const double* factors, double* sums) override {
    load_tile().add_rows(factors, sums);
  }
  void add_squares(const double* factors, const double* scale, double* sums) override {
    load_tile().add_squares(factors, scale, sums);
  }

 private:
  /// Computes the selected tile on its first use, since the softmax kernels seldom use it.
  TileKernels& load_tile() {
    if (const std::optional<RowRange> tile = std::exchange(pending_tile_, std::nullopt)) {
      rows_.load_rows(tile->first, tile->size());
      kernels_->select_rows({0, tile->size()});
    }
    return *kernels_;
  }

  std::optional<RowRange> pending_tile_;
  ExpandedRows rows_;
  std::unique_ptr<TileKernels> kernels_;
};

}  // namespace

std::unique_ptr<TileKernels> make_expanded_tiles(const CodedStorage& storage, FeatureScope scope,
                                                 std::span<const double> shift) {
  return std::make_unique<ExpandedTiles>(storage, scope, shift);
}

}  // namespace gradfit::backend
