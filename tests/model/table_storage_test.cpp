// Tests that a table gives the same results in memory, streamed and on a cluster.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <array>

#include "support/tables.hpp"

namespace gradfit::test {
namespace {

/// A `Cluster` whose workers run on the calling thread.
class InProcessCluster : public Cluster {
 public:
  explicit InProcessCluster(std::vector<std::string> partitions)
      : partitions_(std::move(partitions)) {}

  std::string ask_arrays(const std::string& request) override {
    return collect_responses(request, [&](std::size_t index) {
      const EncodedTable& table = encoded_tables_[index];
      return Data{table.row_starts.empty()
                      ? Matrix::row_major(table.values.data(), table.y.size(), table.width)
                      : Matrix::csr(table.values.data(), table.columns.data(),
                                    table.row_starts.data(), table.y.size(), table.width),
                  table.y, table.weights, table.offsets};
    });
  }
  std::string ask_tables(const std::string& request) override {
    return collect_responses(request,
                             [&](std::size_t index) { return Source::text(partitions_[index]); });
  }
  void encode_tables(const std::string& request) override {
    for (std::size_t index = 0; index < partitions_.size(); ++index)
      encoded_tables_.push_back(encode_table(request, index, Source::text(partitions_[index])));
  }

 private:
  template <class GetPartition>
  std::string collect_responses(const std::string& request, const GetPartition& get_partition) {
    std::vector<std::string> responses(partitions_.size());
    for (std::size_t index = 0; index < responses.size(); ++index)
      responses[index] = answer(request, index, get_partition(index));
    return merge_answers(request,
                         std::vector<std::string_view>(responses.begin(), responses.end()));
  }

  std::vector<std::string> partitions_;
  std::vector<EncodedTable> encoded_tables_;
};

constexpr std::string_view storage_header = "town,x,w,y\n";

/// Returns enough rows for several segments under a memory budget of 1 MB.
std::string make_storage_rows() {
  std::string text;
  for (int row = 0; row < 40'000; ++row)
    text += fmt::format("{},{},1,{}\n", "abc"[row % 3], row % 11, row % 3 + row % 11 + row % 7);
  return text;
}

TEST(TableStorage, FitsAndScoresAgree) {
  const std::string header(storage_header);
  const std::string rows = make_storage_rows();
  const std::string incomplete_row = "a,,1,3\n";
  const std::string row_without_target = "a,1,1,NA\n";
  const std::string text = header + row_without_target + incomplete_row + rows + rows;
  const std::array sources{Source::text(text)};
  const Options options{.missing_rows = MissingRows::drop};
  Options streamed_options = options;
  streamed_options.memory = "1MB";
  // The only row of the first partition is dropped by the reader, and that of the second later.
  InProcessCluster cluster(
      {header + row_without_target, header + incomplete_row, header + rows, header + rows});

  const Model expected = fit_table(sources, options).model;
  const FileFit streamed = fit_table(sources, streamed_options);
  EXPECT_THAT(streamed.format, testing::EndsWith("streamed"));
  for (const Model& actual : {streamed.model, fit_table(cluster, options)}) {
    EXPECT_THAT(actual.coefficients,
                testing::Pointwise(testing::DoubleNear(1e-9), expected.coefficients));
    EXPECT_EQ(actual.report.incomplete_rows, 1);
  }
  const Metrics expected_metrics = score_table(expected, sources);
  for (const Metrics& actual :
       {score_table(expected, sources, {.memory = "1MB"}), score_table(expected, cluster)}) {
    EXPECT_NEAR(actual["mse"], expected_metrics["mse"], 1e-9);
    EXPECT_EQ(actual.notes, expected_metrics.notes);
  }
}

TEST(TableStorage, PartitionWithOnlyAHeaderIsEmpty) {
  const std::string header = "x,y\n";
  const std::string text = header + "1,2\n2,3.5\n3,7\n4,8.5\n";
  const Model expected = fit_text(text, {});
  for (const std::vector<std::string>& partitions :
       {std::vector{header, header, text}, std::vector{text, header}}) {
    InProcessCluster cluster(partitions);
    EXPECT_THAT(fit_table(cluster, {}).coefficients,
                testing::Pointwise(testing::DoubleNear(1e-9), expected.coefficients));
    EXPECT_EQ(score_table(expected, cluster).rows, 4);
  }
  InProcessCluster empty_cluster({header, header});
  EXPECT_THAT([&] { fit_table(empty_cluster, {}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("there are no rows of data")));
  InProcessCluster mismatched_cluster({header, text, "z,y\n1,2\n"});
  EXPECT_THAT([&] { fit_table(mismatched_cluster, {}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("differ in their columns")));
}

TEST(TableStorage, TotalsRowIsReportedInsteadOfItsMissingWeight) {
  const std::string header(storage_header);
  const std::string rows = make_storage_rows();
  const std::string totals_row = "Total,1,,1\n";
  const Model model = fit_text(header + rows, {.weight = "w"});
  const std::string text = header + rows + totals_row;
  const std::array sources{Source::text(text)};
  const auto throws_totals_error =
      testing::ThrowsMessage<Error>(testing::HasSubstr("looks like a row of totals"));
  for (const char* memory : {"1GB", "1MB"}) {
    SCOPED_TRACE(memory);
    EXPECT_THAT([&] { fit_table(sources, {.weight = "w", .memory = memory}); },
                throws_totals_error);
    EXPECT_THAT([&] { score_table(model, sources, {.memory = memory}); }, throws_totals_error);
  }
  InProcessCluster cluster({header + rows, header + totals_row});
  EXPECT_THAT([&] { fit_table(cluster, {.weight = "w"}); }, throws_totals_error);
  EXPECT_THAT([&] { score_table(model, cluster); }, throws_totals_error);
}

}  // namespace
}  // namespace gradfit::test
