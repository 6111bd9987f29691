#include <gmock/gmock.h>
#include <zlib.h>

#include "support/files.hpp"
#include "support/tables.hpp"
#include "table/decoder.hpp"

namespace gradfit::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class GzipMembers : public testing::Test {
 protected:
  std::string compress_text(const char* text) {
    gzFile file = gzopen((temp_directory / "member.gz").c_str(), "wb");
    gzputs(file, text);
    gzclose(file);
    return read_text(temp_directory / "member.gz");
  }

  std::vector<double> read_targets(const std::string& bytes) {
    return prepare_table(std::array{Source::file(temp_directory.write_file("data.gz", bytes))}).y;
  }

  TemporaryDirectory temp_directory;
  std::string first_member = compress_text("a,y\n1,2\n3,4\n");
  std::string second_member = compress_text("5,6\n");
};

TEST_F(GzipMembers, AreReadAcrossZeroPadding) {
  // The largest size spans several input buffers.
  for (const std::size_t size : {0, 1, 16, 200'000}) {
    const std::string padding(size, '\0');
    EXPECT_THAT(read_targets(first_member + padding), ElementsAre(2, 4));
    std::string bytes = first_member + padding;
    bytes.append(second_member).append(padding);
    EXPECT_THAT(read_targets(bytes), ElementsAre(2, 4, 6));
  }
}

TEST_F(GzipMembers, TrailingDataIsRejectedWithItsOffset) {
  for (const std::size_t size : {0, 200'000}) {
    const std::string valid_prefix = first_member + std::string(size, '\0');
    for (const std::string& trailing_bytes :
         {std::string("5,6\n"), 'X' + second_member.substr(1), second_member.substr(0, 1)}) {
      EXPECT_THAT(get_error_message([&] { read_targets(valid_prefix + trailing_bytes); }),
                  AllOf(HasSubstr("data.gz"),
                        HasSubstr("byte offset " + std::to_string(valid_prefix.size()) + ' ')));
    }
  }
}

TEST_F(GzipMembers, TruncatedLastMemberIsRejected) {
  for (std::size_t size = 2; size < second_member.size(); ++size)
    EXPECT_THAT(
        get_error_message([&] { read_targets(first_member + second_member.substr(0, size)); }),
        HasSubstr("truncated"));
}

TEST(Decoding, KeepsLastCharacterOfFileWithoutFinalNewline) {
  for (const char* encoding : {"CP1258", "TCVN"}) {
    EXPECT_THAT(prepare_table("a,y\n1,no\n2,yes\n3,no", {.encoding = encoding}).labels,
                ElementsAre("no", "yes"))
        << encoding;
  }
  EXPECT_THAT(
      prepare_table("a,y\n1,\xEC\xE0\n2,\xEB\xEF\n3,\xEC\xE0", {.encoding = "CP1255"}).labels,
      ElementsAre("כן", "לא"));
}

TEST(Decoding, ConvertsBytesThatExpandToSeveralCharacters) {
  constexpr std::size_t repeat_count = 5000;
  std::string bytes(repeat_count, '\x82');
  std::string text;
  table::Decoder decoder("TSCII");
  ASSERT_TRUE(decoder.decode(bytes, text));
  decoder.flush(text);
  std::string expected;
  for (std::size_t index = 0; index < repeat_count; ++index) expected += "ஸ்ரீ";
  EXPECT_TRUE(text == expected);
}

TEST(Decoding, ConvertsLongMultibyteTextAtAnyAlignment) {
  for (const char* prefix : {"", "a"}) {
    std::string bytes = prefix;
    std::string expected = prefix;
    for (int index = 0; index < 5000; ++index) {
      bytes += "\x93\xFA";
      expected += "日";
    }
    std::string text;
    ASSERT_TRUE(table::Decoder("SHIFT_JIS").decode(bytes, text));
    EXPECT_TRUE(text == expected);
  }
}

}  // namespace
}  // namespace gradfit::test
