#include <benchmark/benchmark.h>

#include <gradfit/gradfit.hpp>
#include <vector>

#include "backend/cpu/cpu_backend.hpp"
#include "bare_read.hpp"
#include "core/random.hpp"
#include "reduction/operations/loss_evaluation.hpp"
#include "reduction/resident_dataset.hpp"
#include "timing.hpp"

namespace gradfit::benchmarks {
namespace {

/// Times a logistic loss-and-gradient pass over 400 MB, alternating with `read_all_bytes` on the
/// same memory.
template <class Value>
void one_pass(benchmark::State& state) {
  const std::size_t column_count = state.range(0);
  const bool is_row_major = state.range(1) != 0;
  const std::size_t row_count = 400'000'000 / sizeof(Value) / column_count;
  Random random(0);
  std::vector<Value> x(row_count * column_count);
  std::vector<double> y(row_count);
  for (Value& value : x) value = static_cast<Value>(random.draw_uniform());
  for (double& value : y) value = static_cast<double>(random.draw_index(2));

  ThreadPool thread_pool;
  ResidentDataset data({is_row_major ? Matrix::row_major(x.data(), row_count, column_count)
                                     : Matrix::column_major(x.data(), row_count, column_count),
                        y},
                       get_cpu_backend(), thread_pool);
  const ColumnScaling scaling{std::vector(column_count, 0.5), std::vector(column_count + 1, 1.0)};
  const std::vector theta(column_count + 1, 0.1);
  const auto read_chunk = [](std::span<const std::byte> bytes, std::size_t chunk_index,
                             std::size_t chunk_count) {
    benchmark::DoNotOptimize(read_all_bytes(
        bytes.subspan(bytes.size() / chunk_count * chunk_index, bytes.size() / chunk_count)));
  };
  constexpr std::size_t chunk_count = 64;
  std::vector<double> read_seconds;
  std::vector<double> pass_seconds;
  while (state.KeepRunning()) {
    read_seconds.push_back(measure_seconds([&] {
      thread_pool.for_each(chunk_count, [&](std::size_t chunk_index) {
        read_chunk(std::as_bytes(std::span(x)), chunk_index, chunk_count);
        read_chunk(std::as_bytes(std::span(y)), chunk_index, chunk_count);
      });
    }));
    pass_seconds.push_back(measure_seconds([&] {
      benchmark::DoNotOptimize(
          data.reduce(LossEvaluation{{{Loss::logistic}, &scaling, theta}, GradientKind::plain}));
    }));
    state.SetIterationTime(pass_seconds.back());
  }
  state.counters["read_ms"] = 1e3 * compute_median(read_seconds);
  state.counters["times_read"] = compute_median(pass_seconds) / compute_median(read_seconds);
}

constexpr auto configure_pass_benchmark = [](auto* benchmark) {
  benchmark->ArgNames({"columns", "by_rows"})->ArgsProduct({{10, 50, 100, 1000}, {1, 0}});
  benchmark->UseManualTime()->Iterations(21)->Unit(benchmark::kMillisecond);
};

/// Times a complete fit with default options, including input validation.
void default_fit(benchmark::State& state) {
  const Sample sample = generate(state.range(2) != 0 ? "logistic" : "linear",
                                 {.rows = state.range(0), .columns = state.range(1)});
  while (state.KeepRunning()) {
    const Report report = fit(sample.data()).report;
    state.counters["passes"] = report.passes;
    state.counters["gap"] = report.gap.value_or(1);
  }
}

BENCHMARK(one_pass<double>)->Apply(configure_pass_benchmark);
BENCHMARK(one_pass<float>)->Apply(configure_pass_benchmark);
BENCHMARK(default_fit)
    ->ArgNames({"rows", "columns", "logistic"})
    ->Args({1'000'000, 50, 1})
    ->Args({500'000, 100, 1})
    ->Args({569, 30, 1})
    ->Args({1'000'000, 100, 0})
    ->Args({100'000, 1000, 0})
    ->UseRealTime()
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace gradfit::benchmarks
