#include "support/opaque_backend.hpp"

#include <cstdint>
#include <utility>

#include "backend/cpu/cpu_backend.hpp"

namespace gradfit::test {
namespace {

/// No process has memory mapped at an address with this bit set.
constexpr std::uintptr_t opaque_bit = std::uintptr_t{1} << 52U;

template <class Value>
Value* set_opaque(Value* pointer, bool is_opaque) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(pointer) & ~opaque_bit;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<Value*>(is_opaque ? address | opaque_bit : address);
}

/// Toggles the bit, so that a host pointer passed in place of a back end's crashes too.
template <class Value>
Value* toggle(Value* pointer) {
  if (pointer == nullptr) return pointer;
  return set_opaque(pointer, (reinterpret_cast<std::uintptr_t>(pointer) & opaque_bit) == 0);
}

void toggle_arrays(RowDerivatives& rows) {
  for (BackendArray* array :
       {&rows.derivatives, &rows.curvatures, &rows.probabilities, &rows.distances})
    array->values = toggle(array->values);
}

RowDerivatives make_host_view(RowDerivatives rows) {
  toggle_arrays(rows);
  return rows;
}

struct OpaqueTileKernels final : TileKernels {
  explicit OpaqueTileKernels(std::unique_ptr<TileKernels> kernels) : cpu(std::move(kernels)) {}

  [[nodiscard]] std::size_t get_rows_per_tile() const override { return cpu->get_rows_per_tile(); }
  void select_rows(RowRange rows) override { cpu->select_rows(rows); }
  void compute_dot_products(const double* coefficients, double* out) override {
    cpu->compute_dot_products(toggle(coefficients), toggle(out));
  }
  void compute_squared_norms(const double* scale, double* out) override {
    cpu->compute_squared_norms(toggle(scale), toggle(out));
  }
  void add_rows(const double* factors, double* sums) override {
    cpu->add_rows(toggle(factors), toggle(sums));
  }
  void add_squares(const double* factors, const double* scale, double* sums) override {
    cpu->add_squares(toggle(factors), toggle(scale), toggle(sums));
  }

  std::unique_ptr<TileKernels> cpu;
};

struct OpaqueGramAccumulator final : GramAccumulator {
  explicit OpaqueGramAccumulator(std::unique_ptr<GramAccumulator> accumulator)
      : cpu(std::move(accumulator)) {}

  void add_tile(RowRange tile, const RowDerivatives& rows, const double* squared_norms) override {
    cpu->add_tile(tile, make_host_view(rows), toggle(squared_norms));
  }
  void flush() override { cpu->flush(); }
  void merge(const GramAccumulator& other) override {
    cpu->merge(*static_cast<const OpaqueGramAccumulator&>(other).cpu);
  }
  AlignedVector<double> finish(ThreadPool& thread_pool) override {
    return cpu->finish(thread_pool);
  }
  GroupedSums finish_groups(ThreadPool& thread_pool) override {
    return cpu->finish_groups(thread_pool);
  }

  std::unique_ptr<GramAccumulator> cpu;
};

struct OpaqueGramKernel final : GramKernel {
  explicit OpaqueGramKernel(std::unique_ptr<GramKernel> kernel) : cpu(std::move(kernel)) {}

  [[nodiscard]] double estimate_cycles() const override { return cpu->estimate_cycles(); }
  [[nodiscard]] std::size_t count_values_per_chunk() const override {
    return cpu->count_values_per_chunk();
  }
  [[nodiscard]] std::unique_ptr<GramAccumulator> make_accumulator() const override {
    return std::make_unique<OpaqueGramAccumulator>(cpu->make_accumulator());
  }

  std::unique_ptr<GramKernel> cpu;
};

struct OpaqueBackend final : Backend {
  [[nodiscard]] const CostModel& get_cost_model() const override { return cpu.get_cost_model(); }
  [[nodiscard]] RowPartition partition_rows(std::size_t row_count, double /*cycles*/,
                                            double /*result_size*/) const override {
    return {row_count, 0};
  }
  [[nodiscard]] BackendArray upload(PaddedVector values) const override {
    BackendArray array = cpu.upload(std::move(values));
    array.values = toggle(array.values);
    return array;
  }
  [[nodiscard]] PaddedVector download(BackendArray array) const override {
    return cpu.download(std::move(array));
  }
  void copy(const double* source, std::size_t count, double* destination) const override {
    cpu.copy(set_opaque(source, false), count, set_opaque(destination, false));
  }
  [[nodiscard]] std::unique_ptr<TileKernels> make_tile_kernels(
      const Matrix& x, std::span<const double> shift, std::size_t output_count,
      bool allows_single_precision) const override {
    return std::make_unique<OpaqueTileKernels>(
        cpu.make_tile_kernels(x, shift, output_count, allows_single_precision));
  }
  [[nodiscard]] std::unique_ptr<GramKernel> make_gram_kernel(
      const Matrix& x, const Shape& shape, const EvaluationPoint& point,
      const HessianSpec& spec) const override {
    return std::make_unique<OpaqueGramKernel>(cpu.make_gram_kernel(x, shape, point, spec));
  }
  void evaluate_loss(RowRange tile, double* margins, const double* intercepts,
                     RowDerivatives& rows) const override {
    toggle_arrays(rows);
    cpu.evaluate_loss(tile, toggle(margins), intercepts, rows);
    toggle_arrays(rows);
  }
  void apply_curvature(RowCurvatures curvatures, std::size_t row_count,
                       const CurvatureProduct& product) const override {
    CurvatureProduct host_product = product;
    host_product.margins = toggle(product.margins);
    host_product.factors = toggle(product.factors);
    cpu.apply_curvature({toggle(curvatures.values), curvatures.stride}, row_count, host_product);
  }
  void add_dot_product(const double* left, const double* right, RowLayout layout,
                       double& sum) const override {
    cpu.add_dot_product(toggle(left), toggle(right), layout, sum);
  }
  void update_margin_change(RowRange tile, const double* margins, const double* intercepts,
                            const RowDerivatives& rows, MarginChange& max_change) const override {
    cpu.update_margin_change(tile, toggle(margins), intercepts, make_host_view(rows), max_change);
  }
  [[nodiscard]] ColumnSums sum_columns(const Data& data, RowRange rows,
                                       const ColumnScaling& scaling,
                                       const ThreadPool& thread_pool) const override {
    return cpu.sum_columns(data, rows, scaling, thread_pool);
  }
  void run_sgd_steps(const Data& data, std::span<const std::size_t> order,
                     const SgdSettings& settings, SgdState& state) const override {
    cpu.run_sgd_steps(data, order, settings, state);
  }

  const Backend& cpu = get_cpu_backend();
};

}  // namespace

const Backend& get_opaque_backend() {
  static const OpaqueBackend instance;
  return instance;
}

}  // namespace gradfit::test
