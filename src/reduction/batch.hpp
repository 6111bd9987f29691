#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "reduction/column_copy.hpp"
#include "reduction/kernels/backend.hpp"
#include "reduction/reduction.hpp"
#include "reduction/shape.hpp"

namespace gradfit {

/// Borrowed rows in memory: the input of a row reduction.
struct Batch {
  /// Returns the merged results of `compute(rows)` on each chunk of `chunks`, run in parallel.
  template <class Compute>
  auto reduce_chunks(const RowPartition& chunks, const Compute& compute) const {
    return thread_pool.map_reduce(chunks.get_chunk_count(),
                                  [&](std::size_t chunk) { return compute(chunks[chunk]); });
  }
  /// The same, for a scalar loop on the host with a small result.
  template <class Compute>
  auto reduce_chunks(const Compute& compute) const {
    // A device's pass costs far less than such a loop.
    const double cycles = data.x.is_on_device()
                              ? static_cast<double>(count_stored_entries(data.x) + data.x.rows)
                              : estimate_pass();
    return reduce_chunks(RowPartition(data.x.rows, cycles), compute);
  }

  /// Returns these rows with the features `x`, which the back end has as `stored_x`.
  [[nodiscard]] Batch with_features(const Matrix& x, const Matrix& stored_x) const {
    Batch batch{data, shape, backend, thread_pool, index, split_ids, stored};
    batch.data.x = x;
    batch.stored.data.x = stored_x;
    batch.shape.feature_count = x.columns;
    batch.shape.entries_per_row = compute_entries_per_row(x);
    batch.shape.is_sparse = x.is_sparse();
    return batch;
  }

  [[nodiscard]] double estimate_pass() const {
    return backend.get_cost_model().estimate_pass(shape);
  }

  Data data;  ///< For host code.
  Shape shape;
  const Backend& backend;
  ThreadPool& thread_pool;
  /// A number that identifies the batch and increases in batch order. Empty if the batch holds all
  /// the rows, which then outlive the pass, and whose results need not be mergeable.
  std::optional<std::size_t> index = {};
  std::span<const std::uint32_t> split_ids = {};   ///< Empty once a selection has been applied.
  BackendRows stored = backend.upload_rows(data);  ///< `data` for the functions of `backend`.
  ColumnCopy column_copy = {};                     ///< A cache that never affects a result.
};

using AnyRowReduction = AnyReduction<Batch>;

/// The result of a reduction that is one sum.
struct ScalarSum {
  void merge(const ScalarSum& other) { value += other.value; }

  double value = 0;
};

/// Adds `part` to `total`, which must have the same size or be empty.
template <class Vector>
void add_elementwise(Vector& total, const Vector& part) {
  if constexpr (requires { total.resize(0); }) total.resize(part.size());
  for (std::size_t i = 0; i < part.size(); ++i) total[i] += part[i];
}

/// Adds the `member` of each of `parts` to that of `total`, as `add_elementwise` does. Threads
/// divide the elements, so each is summed in the same order for any number of them.
template <class Sums>
void add_in_slices(Sums& total, std::span<const Sums> parts, PaddedVector Sums::* member,
                   ThreadPool& thread_pool) {
  PaddedVector& values = total.*member;
  thread_pool.for_each_slice(values.size(), parts.size(), [&](std::size_t first, std::size_t last) {
    for (const Sums& part : parts) {
      for (std::size_t i = first; i < last; ++i) values[i] += (part.*member)[i];
    }
  });
}

}  // namespace gradfit
