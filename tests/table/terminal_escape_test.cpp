#include <gtest/gtest.h>

#include <gradfit/terminal.hpp>

#include "core/text.hpp"

namespace gradfit::test {
namespace {

TEST(TerminalEscape, EscapesControlCharactersAndInvalidBytes) {
  EXPECT_EQ(escape_for_terminal("\x1B[2J\r\x7F\u0080\u009B\u009F"),
            R"(\u001b[2J\u000d\u007f\u0080\u009b\u009f)");
  EXPECT_EQ(escape_for_terminal("\u061C\u200E\u200F\u202A\u202C\u202E\u202C\u2066\u2069"),
            R"(\u061c\u200e\u200f\u202a\u202c\u202e\u202c\u2066\u2069)");
  EXPECT_EQ(escape_for_terminal("\x9Bz\xC0\x9B\xE2\x80"), R"(\x9bz\xc0\x9b\xe2\x80)");
}

TEST(TerminalEscape, PreservesOrdinaryText) {
  // The encoding of the first character ends in 0x9B, which alone is a C1 control.
  const std::string text = "Û größe\tשלום 日本語\u00A0\u200D\u202F\\\n";
  EXPECT_EQ(escape_for_terminal(text), text);
}

TEST(TerminalEscape, PrintableAndQuoteReturnOneLine) {
  EXPECT_EQ(make_printable("a\nb\x1Bz\u009B\x7F"), R"(a b z\u009b\u007f)");
  EXPECT_EQ(quote("a\u200Fz"), R"('a\u200fz')");
}

}  // namespace
}  // namespace gradfit::test
