#include <algorithm>

#include "backend/cuda/views.hpp"
#include "reduction/kernels/layout.hpp"

namespace gradfit::cuda {
namespace {

/// One output reads X in place. Several multiply a shifted copy of the tile with cuBLAS.
class CudaTiles final : public TileKernels {
 public:
  CudaTiles(const Matrix& x, std::span<const double> shift, std::size_t output_count)
      : x_(x),
        shift_(upload_array(shift)),
        output_count_(output_count),
        width_(Layout(x, output_count).get_index(0, 1)) {
    const std::size_t values_per_row = output_count > 1 ? std::max(output_count, width_) : 1;
    const std::size_t tile_count = x.rows * values_per_row / get_device_limits().tile_size + 1;
    rows_per_tile_ = round_up((x.rows - 1) / tile_count + 1, cache_line_doubles);
  }

  [[nodiscard]] std::size_t get_rows_per_tile() const override { return rows_per_tile_; }
  void select_rows(RowRange rows) override {
    tile_ = rows;
    view_ = make_view(x_, rows, shift_.get());
    is_packed_ = false;
  }

  void compute_dot_products(const double* coefficients, double* out) override {
    if (output_count_ == 1) return multiply_rows(view_, coefficients, false, out);
    multiply_matrices({{pack_tile(), width_, true},
                       {coefficients, width_},
                       tile_.size(),
                       output_count_,
                       x_.columns},
                      1, out, rows_per_tile_);
  }
  void compute_squared_norms(const double* scale, double* out) override {
    multiply_rows(view_, scale, true, out);
  }
  void add_rows(const double* factors, double* sums) override {
    output_count_ == 1 ? add_moments(view_, {.factors = factors, .sums = sums})
                       : add_packed_rows(pack_tile(), factors, sums);
  }
  void add_squares(const double* factors, const double* scale, double* sums) override {
    output_count_ == 1 ? add_moments(view_, {.factors = factors, .scale = scale, .squares = sums})
                       : add_packed_rows(pack_tile(scale), factors, sums);
  }

  bool try_add_gradient(const FusedGradient& gradient, RowDerivatives& rows) override {
    if (output_count_ > 1 || x_.columns == 0 || x_.columns > max_fused_column_count) return false;
    LossRows loss_rows = make_loss_rows(rows, tile_);
    loss_rows.derivatives = nullptr;
    if (!gradient.stores_curvatures) loss_rows.curvatures = nullptr;
    add_loss_sums(
        add_gradient(view_, gradient.coefficients, gradient.intercept, loss_rows, gradient.sums), 0,
        rows);
    return true;
  }

 private:
  /// Returns the tile as row-major doubles or, with `scale`, their scaled squares.
  const double* pack_tile(const double* scale = nullptr) {
    if (!packed_) packed_ = allocate_array(rows_per_tile_ * width_);
    if (!is_packed_ || scale != nullptr)
      pack_rows(view_, {.scale = scale, .is_squared = scale != nullptr}, packed_.get(), width_);
    is_packed_ = scale == nullptr;
    return packed_.get();
  }

  void add_packed_rows(const double* packed, const double* factors, double* sums) const {
    add_product(
        {{packed, width_}, {factors, rows_per_tile_}, x_.columns, output_count_, tile_.size()},
        sums, width_);
  }

  Matrix x_;
  DeviceArray<double> shift_;
  std::size_t output_count_;
  std::size_t width_;  ///< The stride of packed rows, and of each output's coefficients.
  std::size_t rows_per_tile_;
  RowRange tile_;
  MatrixView view_{};
  DeviceArray<double> packed_;
  bool is_packed_ = false;
};

}  // namespace

std::unique_ptr<TileKernels> make_tiles(const Matrix& x, std::span<const double> shift,
                                        std::size_t output_count) {
  return std::make_unique<CudaTiles>(x, shift, output_count);
}

}  // namespace gradfit::cuda
