// The client and worker functions of a distributed fit.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include <algorithm>
#include <bit>

#include "support.hpp"

namespace gradfit::python {
namespace {

nb::bytes to_bytes(std::string_view text) { return nb::bytes(text.data(), text.size()); }

/// A `Cluster` that forwards each call to a Python `DaskTransport`.
class PythonCluster : public Cluster {
 public:
  explicit PythonCluster(nb::handle transport) : transport_(transport) {}

  std::string ask_arrays(const std::string& request) override {
    return call_transport("reduce_arrays", request);
  }
  std::string ask_tables(const std::string& request) override {
    return call_transport("reduce_tables", request);
  }
  void encode_tables(const std::string& encoding_request) override {
    call_transport("encode_tables", encoding_request);
  }

 private:
  /// Calls `method` of the transport with `message`. Returns its bytes, or "" for None.
  std::string call_transport(const char* method, const std::string& message) {
    const nb::gil_scoped_acquire gil;
    const nb::object reply = transport_.attr(method)(to_bytes(message));
    return reply.is_none() ? "" : std::string(to_string_view(nb::cast<nb::bytes>(reply)));
  }

  nb::handle transport_;
};

void define_client(nb::module_& module) {
  module.def("fit_distributed", [](nb::handle transport, std::size_t feature_count,
                                   const nb::dict& settings, std::vector<std::string> labels,
                                   std::vector<double> start, bool verbose) {
    Options options = convert_options(settings);
    options.start = std::move(start);
    PythonCluster cluster(transport);
    const Monitor monitor = make_monitor(verbose);
    return run_fit_keeping_failed_model([&] {
      return fit(cluster, feature_count, options, {.labels = std::move(labels)}, monitor);
    });
  });
  module.def("fit_distributed_table", [](nb::handle transport, const nb::dict& settings, bool plots,
                                         bool verbose) {
    Options options = convert_options(settings);
    options.record_path = true;
    options.plots = plots;
    PythonCluster cluster(transport);
    const Monitor monitor = make_monitor(verbose);
    return run_fit_keeping_failed_model([&] { return fit_table(cluster, options, monitor); });
  });
  module.def("score_distributed_table", [](const Model& model, nb::handle transport,
                                           const nb::dict& settings) {
    const Options options = convert_options(settings);
    PythonCluster cluster(transport);
    const Metrics metrics =
        run_without_gil([&] { return score_table(model, cluster, options, make_monitor(false)); });
    return std::pair(summary_json(metrics), metrics.notes);
  });
}

/// An odd constant with well-distributed bits: 2^64 divided by the golden ratio.
constexpr std::uint64_t hash_multiplier = 0x9E3779B97F4A7C15;

/// The XOR of both halves of a 128-bit product, so that high input bits affect low output bits.
std::uint64_t mix_bits(std::uint64_t bits) {
  const __uint128_t product = static_cast<__uint128_t>(bits) * hash_multiplier;
  return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64U);
}

std::uint64_t hash_cell(double value, std::uint64_t column) {
  return mix_bits(std::bit_cast<std::uint64_t>(value) ^ ((column + 1) * hash_multiplier));
}

/// Adds the hash of each cell to that of its row.
template <class Value>
void add_cell_hashes(const DenseStorage<Value>& storage, std::size_t column_count,
                     std::span<std::uint64_t> row_hashes) {
  for (std::ptrdiff_t row = 0; row < std::ssize(row_hashes); ++row) {
    const Value* values = storage.values + row * storage.row_stride;
    std::uint64_t sum = 0;
    for (std::size_t column = 0; column < column_count; ++column)
      sum += hash_cell(values[static_cast<std::ptrdiff_t>(column) * storage.column_stride], column);
    row_hashes[row] += sum;
  }
}

template <class Value, class Index>
void add_cell_hashes(const CsrStorage<Value, Index>& storage, std::size_t /*column_count*/,
                     std::span<std::uint64_t> row_hashes) {
  for (std::size_t row = 0; row < row_hashes.size(); ++row) {
    for (Index entry = storage.row_starts[row]; entry < storage.row_starts[row + 1]; ++entry)
      row_hashes[row] += hash_cell(storage.values[entry], storage.columns[entry]);
  }
}

void add_cell_hashes(const auto& /*storage*/, std::size_t /*column_count*/,
                     std::span<std::uint64_t> /*row_hashes*/) {
  throw std::logic_error("a partition is a dense or CSR matrix in host memory");
}

/// Hashes the rows of the horizontal concatenation of `matrices`. The first hash ignores the row
/// order, and the second depends on it.
std::pair<std::uint64_t, std::uint64_t> hash_rows(const std::vector<Matrix>& matrices) {
  std::vector<std::uint64_t> row_hashes(matrices.empty() ? 0 : matrices.front().rows);
  for (const Matrix& matrix : matrices) {
    if (matrix.rows != row_hashes.size()) throw Error("the matrices have different row counts");
    std::visit([&](const auto& storage) { add_cell_hashes(storage, matrix.columns, row_hashes); },
               matrix.storage);
    // Without this nonlinear step, the total would not depend on which values share a row.
    for (std::uint64_t& hash : row_hashes) hash = mix_bits(hash);
  }
  std::uint64_t unordered = row_hashes.size();
  std::uint64_t ordered = 0;
  for (std::size_t row = 0; row < row_hashes.size(); ++row) {
    unordered += row_hashes[row];
    ordered += mix_bits(row_hashes[row] + row);
  }
  return {unordered, ordered};
}

void define_worker(nb::module_& module) {
  using namespace nb::literals;
  module.def(
      "reduce_array_partition",
      [](const nb::bytes& request, std::size_t partition, const Matrix& x, const DoubleArrayView& y,
         const std::optional<DoubleArrayView>& weights,
         const std::optional<DoubleArrayView>& offsets, std::size_t thread_count,
         const std::optional<ArrayView<std::uint32_t>>& split_ids) {
        const std::string_view request_view = to_string_view(request);
        return to_bytes(run_without_gil([&] {
          return answer(request_view, partition, make_data(x, y, weights, offsets), thread_count,
                        split_ids ? std::span(split_ids->data(), split_ids->size())
                                  : std::span<const std::uint32_t>());
        }));
      },
      "request"_a, "partition"_a, "x"_a, "y"_a, "weights"_a.none(), "offsets"_a.none(),
      "thread_count"_a, "split_ids"_a = nb::none());
  module.def("reduce_table_partition", [](const nb::bytes& request, std::size_t partition,
                                          const Source& table, std::size_t thread_count) {
    const std::string_view request_view = to_string_view(request);
    return to_bytes(
        run_without_gil([&] { return answer(request_view, partition, table, thread_count); }));
  });
  module.def("encode_table", [](const nb::bytes& encoding_request, std::size_t partition,
                                const Source& table, std::size_t thread_count) {
    const std::string_view request_view = to_string_view(encoding_request);
    EncodedTable arrays =
        run_without_gil([&] { return encode_table(request_view, partition, table, thread_count); });
    return std::tuple(arrays.width, to_array(std::move(arrays.values)),
                      to_array(std::move(arrays.columns)), to_array(std::move(arrays.row_starts)),
                      to_array(std::move(arrays.y)), to_array(std::move(arrays.weights)),
                      to_array(std::move(arrays.offsets)), to_array(std::move(arrays.split_ids)));
  });
  module.def("hash_rows", [](const std::vector<Matrix>& matrices) {
    return run_without_gil([&] { return hash_rows(matrices); });
  });
  module.def("merge_results", [](const nb::bytes& request, const std::vector<nb::bytes>& results) {
    std::vector<std::string_view> views(results.size());
    std::ranges::transform(results, views.begin(), to_string_view);
    const std::string_view request_view = to_string_view(request);
    return to_bytes(run_without_gil([&] { return merge_answers(request_view, views); }));
  });
}

}  // namespace

void define_distributed(nb::module_& module) {
  define_client(module);
  define_worker(module);
}

}  // namespace gradfit::python
