#include <fmt/format.h>
#include <gmock/gmock.h>

#include <gradfit/gradfit.hpp>

#include "support/files.hpp"

namespace gradfit::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

class Process : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(temp_directory.run_shell("gradfit fit examples/churn.csv -o m.json").exit_code, 0);
  }

  TemporaryDirectory temp_directory;
};

TEST_F(Process, LeavesNoPartialFileWhenKilled) {
  temp_directory.write_file("out.csv", "before");
  for (const char* signal : {"TERM", "HUP", "KILL"}) {
    // gradfit opens its output before its input, and `exec 3>in` blocks until the input is open.
    const CommandResult result = temp_directory.run_shell(fmt::format(
        "mkfifo in; gradfit predict m.json in -o out.csv & exec 3>in; rm in; kill -{} $!; "
        "exec 3>&-; wait $!",
        signal));
    EXPECT_NE(result.exit_code, 0);
    EXPECT_THAT(temp_directory.list_files(), ElementsAre("m.json", "out.csv")) << signal;
    EXPECT_EQ(read_text(temp_directory / "out.csv"), "before");
  }
}

TEST_F(Process, WritesToSymlinksPipesAndDescriptors) {
  const std::string expected_csv = temp_directory.run_shell("gradfit generate line").stdout_text;
  EXPECT_EQ(temp_directory.run_shell("ln -s new link; gradfit generate line -o link; cat new")
                .stdout_text,
            expected_csv);
  EXPECT_TRUE(is_symlink(temp_directory / "link"));
  EXPECT_EQ(
      temp_directory.run_shell("mkfifo pipe; gradfit generate line -o pipe & cat pipe").stdout_text,
      expected_csv);
  EXPECT_EQ(temp_directory.run_shell("echo first; gradfit generate line -o /dev/stdout; echo last")
                .stdout_text,
            "first\n" + expected_csv + "last\n");
  EXPECT_THAT(
      temp_directory.run_shell("ln -s loop loop; gradfit generate line -o loop").stderr_text,
      HasSubstr("loop: cannot write it"));
  EXPECT_THAT(temp_directory.list_files(), ElementsAre("link", "loop", "m.json", "new", "pipe"));
}

TEST_F(Process, UnwritableStderrDoesNotCorruptOutputFile) {
  temp_directory.write_file(
      "new.csv", "joined,plan,region,age,monthly fee,autopay\n2022-01-01,unseen,north,30,5,true\n");
  for (const char* redirection : {"2>&-", "2>/dev/full"}) {
    const CommandResult result = temp_directory.run_shell(
        fmt::format("gradfit predict m.json new.csv -o out.csv {} && cat out.csv", redirection));
    EXPECT_THAT(result.stdout_text, StartsWith("prediction"));
    EXPECT_EQ(split_text(result.stdout_text, '\n').size(), 2);
  }
}

TEST_F(Process, DoesNotSaveModelWhenStdoutIsUnwritable) {
  const std::string original_model = read_text(temp_directory / "m.json");
  for (const char* redirection : {">&-", ">/dev/full"}) {
    EXPECT_EQ(temp_directory
                  .run_shell(fmt::format("gradfit fit examples/line.csv -o m.json {}", redirection))
                  .exit_code,
              2);
    EXPECT_EQ(read_text(temp_directory / "m.json"), original_model);
  }
}

TEST_F(Process, SavesModelWhenStdoutPipeHasNoReader) {
  const CommandResult result = temp_directory.run_shell(
      "mkfifo pipe; exec 3<>pipe 4>pipe 3<&-; gradfit fit examples/line.csv -o m.json >&4");
  EXPECT_EQ(result.exit_code, 0);
  EXPECT_EQ(result.stderr_text, "");
  EXPECT_THAT(Model::load(temp_directory / "m.json").features, ElementsAre("x"));
}

// Sanitizers cannot start under these memory limits.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
TEST_F(Process, ReportsOutOfMemory) {
  std::string libsvm_text;
  for (int j = 1; j <= 20000; ++j) libsvm_text += fmt::format("{} {}:1\n", j % 7, j);
  temp_directory.write_file("wide", libsvm_text);
  ASSERT_EQ(temp_directory.run_shell("gradfit fit wide --l2 1 -o wide.json").exit_code, 0);
  for (int megabytes = 2; megabytes <= 12; ++megabytes) {
    for (const char* arguments : {"show wide.json", "fit wide --l2 1 --threads 4"}) {
      const CommandResult result = temp_directory.run_shell(
          fmt::format("ulimit -d {}; gradfit {}", megabytes << 10, arguments));
      EXPECT_TRUE(result.exit_code == 0 || result.stderr_text.starts_with("gradfit: out of memory"))
          << result.stderr_text;
    }
  }
}

TEST_F(Process, StreamsWithinMemoryLimitOnManyThreads) {
  const CommandResult result = temp_directory.run_shell(
      "gradfit generate linear --rows 300000 | "
      "(ulimit -d 60000; gradfit fit - --memory 20MB --threads 64)");
  EXPECT_THAT(result.stdout_text, HasSubstr("streamed")) << result.stderr_text;
}
#endif

TEST_F(Process, WritesTextFormatOfOutputName) {
  const CommandResult result = temp_directory.run_shell(
      "for name in a.csv a.out a.TSV a.csv.gz; do "
      "gradfit predict m.json examples/churn.csv --keep id -o $name || exit; done; "
      "cmp a.csv a.out && gzip -dc a.csv.gz | cmp a.csv - && tr , '\\t' <a.csv | cmp a.TSV -");
  EXPECT_EQ(result.exit_code, 0) << result.stdout_text << result.stderr_text;
}

TEST_F(Process, RejectsOutputNameOfOtherFormatBeforeReading) {
  for (const auto& [name, fix] : {std::pair{"a.parquet", "pip install"},
                                  {"a.feather", "pip install"},
                                  {"a.parquet.gz", "remove .gz"},
                                  {"a.XLSX", "end the name in .csv"},
                                  {"a.json.gz", "does not write .json"},
                                  {"a.csv.zst", ".csv.gz"}}) {
    for (const char* command : {"predict absent.json absent.csv", "generate line"}) {
      const CommandResult result =
          temp_directory.run_shell(fmt::format("gradfit {} -o {}", command, name));
      EXPECT_EQ(result.exit_code, 2);
      EXPECT_THAT(result.stderr_text, HasSubstr(fix));
    }
  }
  EXPECT_THAT(temp_directory.list_files(), ElementsAre("m.json"));
}

TEST_F(Process, ReadsConcatenatedGzipMembersFromPipe) {
  const CommandResult result = temp_directory.run_shell(
      "gradfit generate linear --rows 3000 -o a.csv; (head -n 5 a.csv | gzip; "
      "tail -n +6 a.csv | gzip; printf '\\0\\0\\0') | gradfit fit - --json");
  EXPECT_EQ(result.stdout_text, temp_directory.run_shell("gradfit fit a.csv --json").stdout_text)
      << result.stderr_text;
}

}  // namespace
}  // namespace gradfit::test
