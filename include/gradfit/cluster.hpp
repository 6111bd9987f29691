#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gradfit/fit.hpp"
#include "gradfit/source.hpp"

/// Distributed fitting on rows that are partitioned across machines.
///
/// The solver runs on the client. It sends a request for a reduction (a `question`) to every
/// partition and receives the merged partial results (`answers`): sums, and a small sample of rows.
/// The caller implements the transport as a `Cluster`, and calls `answer`, `encode_table` and
/// `merge_answers` on the workers.
///
/// Messages are opaque bytes. The client and all workers must have the same version of gradfit and
/// the same processor architecture.
namespace gradfit {

/// The transport between the client and the partitions. Partitions have consecutive indices from 0,
/// and their rows must not change during a fit. Each function blocks until it is complete.
class Cluster {
 public:
  virtual ~Cluster() = default;

  /// Calls `answer` with `question` and the `Data` of each partition. Returns the `merge_answers`
  /// of the results, in partition order.
  virtual std::string ask_arrays(const std::string& question) = 0;
  /// As `ask_arrays`, but with the `Source` of each partition.
  virtual std::string ask_tables(const std::string& question) = 0;
  /// Makes later calls of `ask_arrays` use, as each partition's `Data`, the result of
  /// `encode_table` for `encoding_request` and that partition's `Source`.
  virtual void encode_tables(const std::string& encoding_request) = 0;
};

/// As `fit` in fit.hpp, on partitions that are arrays with `feature_count` columns each. Also
/// throws `Error` if `options` selects stochastic descent or sets `memory`.
Model fit(Cluster& cluster, std::size_t feature_count, const Options& options = {},
          Names names = {}, const Monitor& monitor = {});
/// As `fit_table` in files.hpp, on partitions that are tables with the same columns. Also throws
/// `Error` if `options` selects stochastic descent or sets `memory`.
Model fit_table(Cluster& cluster, const Options& options = {}, const Monitor& monitor = {});
/// As `score_table` in files.hpp, on partitions that are tables. Also throws `Error` if `options`
/// sets `memory`.
Metrics score_table(const Model& model, Cluster& cluster, const Options& options = {},
                    const Monitor& monitor = {});

/// One partition of a table, converted to numeric arrays. The features are a CSR matrix, or a dense
/// row-major matrix if `row_starts` is empty. All members are empty or 0 if no row remains.
/// If a formula has splines or interactions, the matrix holds their inputs, which `answer` expands.
struct EncodedTable {
  std::size_t width = 0;  ///< The number of columns of the matrix.
  std::vector<double> values;
  std::vector<std::int32_t> columns;     ///< The CSR column index of each of `values`.
  std::vector<std::int32_t> row_starts;  ///< The CSR row pointers.
  std::vector<double> y;                 ///< One target for each row.
  std::vector<double> weights;           ///< One for each row, or empty.
  std::vector<double> offsets;           ///< One for each row, or empty.
  /// With `Options::group` or `Options::split_by`, one for each row. Pass them to `answer`.
  std::vector<std::uint32_t> split_ids = {};
};

// The functions below run on a worker. They keep no state, so they can be repeated if a worker is
// lost. By default they use only the calling thread, which suits a host that processes one
// partition per core. Results do not depend on `thread_count`.

/// Returns the partial result of `question`, from `Cluster::ask_arrays`, for the partition with
/// index `partition` and rows `arrays`. `split_ids` are those of an `EncodedTable`. Throws `Error`
/// if the message or the rows are invalid.
std::string answer(std::string_view question, std::size_t partition, const Data& arrays,
                   std::size_t thread_count = 1, std::span<const std::uint32_t> split_ids = {});
/// As above, for a `question` from `Cluster::ask_tables`. `table` must not be LIBSVM text.
std::string answer(std::string_view question, std::size_t partition, const Source& table,
                   std::size_t thread_count = 1);
/// Converts the partition with index `partition` to arrays, as specified by the `encoding_request`
/// from `Cluster::encode_tables`. Throws `Error` if the message or `table` is invalid.
EncodedTable encode_table(std::string_view encoding_request, std::size_t partition,
                          const Source& table, std::size_t thread_count = 1);
/// Merges `answers` to `question`, which must be in partition order. Each may itself be the merged
/// result of consecutive partitions. Throws `Error` if a message cannot be deserialized.
std::string merge_answers(std::string_view question, std::span<const std::string_view> answers);

}  // namespace gradfit
