// Runs the checks of the fuzz targets on a deterministic set of mutated inputs.

#include <gmock/gmock.h>

#include "core/random.hpp"
#include "fuzz/checks.hpp"
#include "fuzz/formula_check.hpp"
#include "support/files.hpp"

namespace gradfit::test {
namespace {

/// Runs `check` on 400 mutated copies of `original`, and returns how many were accepted.
int check_mutations(const std::string& original, bool (*check)(std::string_view)) {
  constexpr std::string_view alphabet = "0123456789.,;:/\"\n\r\t -+e#x%$\xC3";
  Random random(0);
  int accepted_count = 0;
  for (int trial = 0; trial < 400; ++trial) {
    std::string text = original;
    for (int edit = 0; edit < 1 + trial % 4; ++edit)
      text[random.draw_index(text.size())] = alphabet[random.draw_index(alphabet.size())];
    EXPECT_NO_THROW(accepted_count += check(text) ? 1 : 0) << text;
  }
  return accepted_count;
}

TEST(FuzzChecks, MutatedTextIsParsedOrRejected) {
  for (const char* directory : {"table", "libsvm"}) {
    for (const auto& seed :
         std::filesystem::directory_iterator(get_source_path("tests/fuzz/seeds") / directory)) {
      EXPECT_TRUE(check_text(read_text(seed))) << seed;
      EXPECT_GT(check_mutations(read_text(seed), check_text), 10) << seed;
    }
  }
}

TEST(FuzzChecks, MutatedModelIsLoadedOrRejected) {
  for (const char* file : {"model-format-1.json", "model-format-2.json", "model-format-3.json",
                           "model-format-4.json", "model-format-6.json"})
    EXPECT_GT(check_mutations(read_text(get_source_path("tests/data") / file), check_model), 3);
}

TEST(FuzzChecks, MutatedFormulaIsExpandedOrRejected) {
  for (const auto& seed :
       std::filesystem::directory_iterator(get_source_path("tests/fuzz/seeds/formula"))) {
    EXPECT_TRUE(check_formula(read_text(seed))) << seed;
    EXPECT_GT(check_mutations(read_text(seed), check_formula), 3) << seed;
  }
}

TEST(FuzzChecks, RandomArrowStreamIsParsedOrRejected) {
  Random random(0);
  int accepted_count = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    std::string bytes(random.draw_index(400), '\0');
    for (char& byte : bytes) byte = static_cast<char>(random.draw_index(trial % 2 == 0 ? 256 : 64));
    EXPECT_NO_THROW(accepted_count += check_arrow(bytes) ? 1 : 0) << trial;
  }
  EXPECT_GT(accepted_count, 300);
}

}  // namespace
}  // namespace gradfit::test
