
#include <utility>

#include "core/fail.hpp"
#include "distributed/remote_reduction.hpp"
#include "gradfit/cluster.hpp"

namespace gradfit {
namespace {

/// Reads one partition as a segment. Parse errors name the partition instead of `source`.
model::Segment read_partition(const distributed::PartitionReadSpec& read_spec,
                              std::size_t partition, Source source, ThreadPool& thread_pool) {
  table::ReadSpec table_spec{.is_weight_optional = read_spec.is_weight_optional,
                             .has_na_class = read_spec.has_na_class};
  if (read_spec.is_for_model) table_spec.columns = read_spec.columns;
  const std::string name = std::exchange(source.name, fmt::format("partition {}", partition));
  table::Table table = table::read_table({&source, 1}, read_spec.options, table_spec, thread_pool);
  if (table.sparse) fail("{}: a partition cannot be LIBSVM text; give it as arrays", source.name);
  table.name = name;
  table.is_complete = false;
  return {std::move(table), partition, thread_pool};
}

/// Returns the row-major matrix of the numbers of `rows`, followed by their codes.
std::vector<double> join_numbers_and_codes(const OwnedRows& rows, const CodedColumns& columns) {
  const std::size_t code_count = columns.categories.size();
  std::vector<double> values;
  reserve_large(values, rows.values.size() + rows.columns.size());
  for (std::size_t row = 0; row < rows.y.size(); ++row) {
    values.append_range(
        std::span(rows.values).subspan(row * columns.number_count, columns.number_count));
    values.append_range(std::span(rows.columns).subspan(row * code_count, code_count));
  }
  return values;
}

/// Returns the features of `x`, which is a result of `join_numbers_and_codes`. The result views `x`
/// and `codes`, which this fills.
Matrix make_coded_view(const Matrix& x, const CodedColumns& columns,
                       std::vector<std::int32_t>& codes) {
  const auto* dense = std::get_if<DenseStorage<double>>(&x.storage);
  if (dense == nullptr || (x.columns > 1 && dense->column_stride != 1))
    fail("its matrix is not row-major with double precision; pass the result of encode_table");
  const std::size_t code_count = columns.categories.size();
  resize_large(codes, x.rows * code_count);
  for (std::size_t row = 0; row < x.rows; ++row) {
    const double* values =
        dense->values + static_cast<std::ptrdiff_t>(row) * dense->row_stride + columns.number_count;
    for (std::size_t k = 0; k < code_count; ++k)
      codes[row * code_count + k] = static_cast<std::int32_t>(values[k]);
  }
  return {x.rows, columns.feature_count,
          CodedStorage{&columns, dense->values, dense->row_stride, codes.data()}};
}

}  // namespace

std::string answer(std::string_view question, std::size_t partition, const Data& arrays,
                   std::size_t thread_count, std::span<const std::uint32_t> split_ids) {
  const distributed::Received<> received(question);
  const auto& request = std::get<distributed::ArrayRequest>(received.value);
  ThreadPool thread_pool(thread_count);
  try {
    const std::optional<CodedColumns>& coded_columns = request.coded_columns;
    const std::size_t column_count =
        coded_columns ? coded_columns->number_count + coded_columns->categories.size()
                      : request.feature_count;
    if (arrays.x.rows > 0 && arrays.x.columns != column_count)
      fail("it has {} columns, but {} are expected; give every partition the same columns",
           arrays.x.columns, column_count);
    check_structure(arrays.x, thread_pool);
    Data data = arrays;
    std::vector<std::int32_t> codes;
    if (coded_columns && data.x.rows > 0) data.x = make_coded_view(data.x, *coded_columns, codes);
    if (request.has_split_ids && split_ids.size() != arrays.x.rows)
      fail("it has {} rows but {} split_ids; pass EncodedTable::split_ids to answer", arrays.x.rows,
           split_ids.size());
    RowAssignment assignment = request.splitter.assign_rows(data, partition);
    if (request.has_split_ids) assignment.rows.split_ids = split_ids;
    return distributed::compute_response<Batch>(
        request.reduction, [&](const AnyRowReduction& reduction) {
          return reduce_batch(reduction, request.filter, assignment.rows, partition, thread_pool);
        });
  } catch (const Error& error) {
    fail("partition {}: {}", partition, error.get_diagnostic());
  }
}

std::string answer(std::string_view question, std::size_t partition, const Source& table,
                   std::size_t thread_count) {
  const distributed::Received<> received(question);
  const auto& request = std::get<distributed::TableRequest>(received.value);
  ThreadPool thread_pool(thread_count);
  model::Segment segment = read_partition(request.read_spec, partition, table, thread_pool);
  const bool is_skipped =
      segment.table.row_count == 0 && !std::holds_alternative<model::TypeScan>(request.reduction);
  return distributed::compute_response<model::Segment>(
      request.reduction, [&](const AnyReduction<model::Segment>& reduction) {
        return is_skipped ? std::any() : reduction.compute(segment);
      });
}

EncodedTable encode_table(std::string_view encoding_request, std::size_t partition,
                          const Source& table, std::size_t thread_count) {
  const distributed::Received<> received(encoding_request);
  const auto& request = std::get<distributed::EncodingRequest>(received.value);
  ThreadPool thread_pool(thread_count);
  model::Segment segment = read_partition(request.read_spec, partition, table, thread_pool);
  if (segment.table.row_count > 0) segment.encode_features(request.encoding);
  if (segment.table.row_count == 0) return {};
  model::SegmentRows& encoded = segment.rows;
  // The copy stores the matrix contiguously, in arrays that it owns.
  const Data rows{encoded.features.x, encoded.targets.y};
  OwnedRows owned_rows;
  owned_rows.append(rows);
  if (const std::optional<CodedColumns>& columns = owned_rows.coded_columns) {
    owned_rows.values = join_numbers_and_codes(owned_rows, *columns);
    owned_rows.columns = std::vector<std::int32_t>();
    owned_rows.feature_count = columns->number_count + columns->categories.size();
  }
  return {owned_rows.feature_count,
          std::move(owned_rows.values),
          std::move(owned_rows.columns),
          std::move(owned_rows.row_starts),
          std::move(owned_rows.y),
          std::move(encoded.targets.weights),
          std::move(encoded.targets.offsets),
          request.key_intervals.find_splits(encoded.targets.split_keys)};
}

std::string merge_answers(std::string_view question, std::span<const std::string_view> answers) {
  const distributed::Received<> received(question);
  if (const auto* request = std::get_if<distributed::ArrayRequest>(&received.value))
    return distributed::merge_responses(request->reduction, answers);
  return distributed::merge_responses(std::get<distributed::TableRequest>(received.value).reduction,
                                      answers);
}

}  // namespace gradfit
