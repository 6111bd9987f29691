#pragma once

#include "backend/cpu/cpu_cost_model.hpp"
#include "reduction/kernels/backend.hpp"

namespace gradfit::backend {

/// Runs Highway kernels on host memory, with the best instruction set that the processor supports.
class CpuBackend final : public Backend {
 public:
  [[nodiscard]] const CostModel& get_cost_model() const override { return cpu_costs; }

  [[nodiscard]] RowPartition partition_rows(std::size_t row_count, double cycles,
                                            double result_size) const override;

  [[nodiscard]] BackendArray upload(PaddedVector values) const override;
  [[nodiscard]] PaddedVector download(BackendArray array) const override;
  void copy(const double* source, std::size_t count, double* destination) const override;
  [[nodiscard]] std::unique_ptr<TileKernels> make_tile_kernels(
      const Matrix& x, std::span<const double> shift, std::size_t output_count,
      bool allows_single_precision) const override;
  [[nodiscard]] std::unique_ptr<GramKernel> make_gram_kernel(
      const Matrix& x, const Shape& shape, const EvaluationPoint& point,
      const HessianSpec& spec) const override;
  void evaluate_loss(RowRange tile, double* margins, const double* intercepts,
                     RowDerivatives& rows) const override;
  void apply_curvature(RowCurvatures curvatures, std::size_t row_count,
                       const CurvatureProduct& product) const override;
  void add_dot_product(const double* left, const double* right, RowLayout layout,
                       double& sum) const override;
  void update_margin_change(RowRange tile, const double* margins, const double* intercepts,
                            const RowDerivatives& rows, MarginChange& max_change) const override;
  [[nodiscard]] ColumnSums sum_columns(const Data& data, RowRange rows,
                                       const ColumnScaling& scaling,
                                       const ThreadPool& thread_pool) const override;
  void run_sgd_steps(const Data& data, std::span<const std::size_t> order,
                     const SgdSettings& settings, SgdState& state) const override;
};

}  // namespace gradfit::backend

namespace gradfit {

const Backend& get_cpu_backend();

}  // namespace gradfit
