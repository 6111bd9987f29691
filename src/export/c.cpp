#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "core/embedded.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "export/literals.hpp"
#include "export/recipe.hpp"
#include "gradfit/export.hpp"
#include "table/values/dates.hpp"
#include "table/values/numbers.hpp"

namespace gradfit {
namespace exporting {
namespace {

// In these texts @ stands for the prefix, so a user's text has it escaped.

constexpr std::string_view opening =
    R"(/* Made by gradfit, for C99 or C++. It needs only the standard library, with -lm.

   A row is one cell for each of @_column_names, in that order. A cell holds text, as a file would.
   Or else its text is NULL and it holds a number: NAN for a missing value, days since 1970 for a
   date, and hours for a time. */
#ifndef @_MODEL_H
#define @_MODEL_H

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  const char *text;
  double number;
} @_cell;

)";

constexpr std::string_view model_types = R"(
typedef struct {
  const char *text;
  long level;
} @_spelling;

typedef struct {
  double number;
  long level;
} @_numeric_level;

typedef struct {
  char kind; /* The first letter of number, boolean, date, time, category or exposure. */
  @_format format;
  int has_mean;
  double mean;
  double center;
  const double *effects;
  const char *const *missing_words; /* They end with NULL. */
  const double *missing_numbers;    /* The missing days follow them. */
  long missing_number_count;
  long missing_day_count;
  long level_count;
  const @_spelling *spellings; /* The exact ones, then the loose ones. Both are sorted. */
  long exact_count;
  long loose_count;
  const @_numeric_level *numeric_levels;
  long numeric_level_count;
} @_column;

)";

constexpr std::string_view for_quantity = R"(
/* NAN if a cell cannot be read. */
static inline double @_predict(const @_cell *row) {{
  double margin = 0;
  const @_row_status status = @_compute_margins(row, &margin);
  double prediction = status == @_row_valid ? {} : 0;
  if (status == @_row_invalid) @_set_nan(&prediction);
  return prediction;
}}
)";

constexpr std::string_view for_classes = R"(
/* Returns a position in @_labels, or -1 if a cell cannot be read.{} */
static inline int @_predict(const @_cell *row{}) {{
  double margins[@_class_count] = {{0}};
  int best = 0;
  const int is_valid = @_compute_margins(row, margins + @_class_count - @_equation_count) == @_row_valid;
  for (int k = 1; k < @_class_count; ++k) {{
    if (margins[k] > margins[best] || (@_class_count == 2 && margins[k] == 0)) best = k;
  }}
{}  return is_valid ? best : -1;
}}
)";

constexpr std::string_view for_probabilities = R"(  if (probabilities != NULL) {
    double total = 0;
    for (int k = 0; k < @_class_count; ++k) total += probabilities[k] = exp(margins[k] - margins[best]);
    for (int k = 0; k < @_class_count; ++k) probabilities[k] /= total;
    for (int k = 0; k < @_class_count && !is_valid; ++k) @_set_nan(&probabilities[k]);
  }
)";

std::string c_text(std::string_view text) {
  std::string result = "\"";
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    const bool is_plain =
        code >= ' ' && code <= '~' && !std::string_view("\"\\?@").contains(letter);
    result += is_plain ? std::string(1, letter) : fmt::format("\\{:03o}", code);
  }
  return result + '"';
}

/// `last` ends the list, which in C cannot be empty.
std::string c_array(std::string_view declaration, std::vector<std::string> items,
                    std::string_view last = {}) {
  if (!last.empty()) items.emplace_back(last);
  return fmt::format("static const {}[] = {{\n  {}\n}};\n", declaration, fmt::join(items, ",\n  "));
}

template <class Items, class Write>
std::vector<std::string> each_as(const Items& items, const Write& write) {
  std::vector<std::string> texts;
  std::ranges::transform(items, std::back_inserter(texts), write);
  return texts;
}

/// A C array that concatenates lists from all columns. Equal lists are stored once.
class ArrayPool {
 public:
  ArrayPool(std::string_view type, std::string_view name, std::string_view last_item)
      : type_(type), name_(name), last_item_(last_item) {}

  /// Returns a C expression that points to the first of `items`.
  std::string add_items(const std::vector<std::string>& items) {
    const auto [found, is_new] = offsets_.try_emplace(items, items_.size());
    if (is_new) items_.append_range(items);
    return fmt::format("{} + {}", name_, found->second);
  }

  [[nodiscard]] std::string format_definition() const {
    return c_array(fmt::format("{} {}", type_, name_), items_, last_item_);
  }

 private:
  std::string_view type_;
  std::string_view name_;
  std::string_view last_item_;
  std::vector<std::string> items_;
  std::map<std::vector<std::string>, std::size_t> offsets_;
};

class ColumnWriter {
 public:
  std::string write_columns(const Recipe& recipe) && {
    std::vector<std::string> columns = each_as(
        recipe.ingredients, [&](const Ingredient& ingredient) { return write_column(ingredient); });
    // A model may have no columns, but a C array cannot be empty.
    if (columns.empty()) columns.push_back(write_column({{}, false, 0, {{}}}));
    return numbers_.format_definition() + words_.format_definition() +
           spellings_.format_definition() + numeric_levels_.format_definition() +
           c_array("@_column @_columns", columns);
  }

 private:
  std::string add_words(std::vector<std::string> words) {
    words.emplace_back("NULL");
    return words_.add_items(words);
  }

  std::string write_format(const Ingredient& ingredient) {
    const CellFormat& format = ingredient.format;
    std::vector<std::string> replacements;
    for (const auto& [old_text, new_text] : format.replacements)
      replacements.insert(replacements.end(), {c_text(old_text), c_text(new_text)});
    const char order = get_date_order_code(ingredient.column);
    return fmt::format("{{{}, '{}', {:d}, {}, {}}}", order == 0 ? "0" : fmt::format("'{}'", order),
                       format.decimal, format.has_dash_zero, table::first_short_year,
                       add_words(replacements));
  }

  std::string write_effects(const Ingredient& ingredient) {
    std::vector<std::string> effects;
    for (std::size_t index = 0; index < ingredient.effects[0].size(); ++index) {
      for (const std::vector<double>& equation : ingredient.effects)
        effects.push_back(literal(equation[index]));
    }
    return numbers_.add_items(effects);
  }

  std::string write_missing(const MissingLookup& missing) {
    std::vector<std::string> numbers = each_as(missing.numbers, literal);
    numbers.append_range(each_as(missing.days, literal));
    return fmt::format("{}, {}, {}, {}", add_words(each_as(missing.words, c_text)),
                       numbers_.add_items(numbers), missing.numbers.size(), missing.days.size());
  }

  std::string write_levels(const LevelLookup& levels) {
    std::vector<std::string> spellings;
    for (const auto* map : {&levels.exact, &levels.loose}) {
      for (const auto& [text, level] : *map)
        spellings.push_back(fmt::format("{{{}, {}}}", c_text(text), level));
    }
    const std::vector<std::string> numeric = each_as(levels.numeric, [](const auto& entry) {
      return fmt::format("{{{}, {}}}", literal(entry.first), entry.second);
    });
    return fmt::format("{}, {}, {}, {}, {}", spellings_.add_items(spellings), levels.exact.size(),
                       levels.loose.size(), numeric_levels_.add_items(numeric), numeric.size());
  }

  std::string write_column(const Ingredient& ingredient) {
    const Column& column = ingredient.column;
    // A braced list is evaluated in order, so the offsets do not depend on the compiler.
    const std::vector<std::string> fields{
        fmt::format("'{}'", ingredient.is_exposure ? 'e' : to_string(column.kind)[0]),
        write_format(ingredient),
        column.mean ? "1" : "0",
        literal(column.mean.value_or(0)),
        literal(ingredient.center),
        write_effects(ingredient),
        write_missing(ingredient.missing),
        std::to_string(column.levels.size()),
        write_levels(ingredient.levels)};
    return fmt::format("{{{}}}", fmt::join(fields, ", "));
  }

  ArrayPool numbers_{"double", "@_numbers", "0"};
  ArrayPool words_{"char *const", "@_words", "NULL"};
  ArrayPool spellings_{"@_spelling", "@_spellings", "{NULL, 0}"};
  ArrayPool numeric_levels_{"@_numeric_level", "@_numeric_levels", "{0, 0}"};
};

/// That file has the prefix `gradfit` instead of @, because the library compiles it too.
std::string load_value_parsers() {
  return embedded_file("c_values.h.in") | std::views::split(std::string_view("gradfit_")) |
         std::views::join_with(std::string_view("@_")) | std::ranges::to<std::string>();
}

std::string describe_model(const Model& model, const Recipe& recipe) {
  const auto name_of = [](const Ingredient& each) { return c_text(each.column.name); };
  return fmt::format("enum {{ @_column_count = {}, @_class_count = {}, @_equation_count = {} }};\n",
                     recipe.ingredients.size(), model.labels.size(), recipe.intercepts.size()) +
         c_array("char *const @_column_names", each_as(recipe.ingredients, name_of), "NULL") +
         c_array("char *const @_labels", each_as(model.labels, c_text), "NULL") +
         c_array("double @_intercepts", each_as(recipe.intercepts, literal)) +
         ColumnWriter().write_columns(recipe) + '\n';
}

std::string describe_prediction(const Model& model, const Recipe& recipe) {
  if (!model.is_classifier())
    return fmt::format(for_quantity, recipe.has_log_link ? "exp(margin)" : "margin");
  if (!recipe.has_probabilities) return fmt::format(for_classes, "", "", "");
  return fmt::format(for_classes, " `probabilities` is NULL, or gets\n   one for each label.",
                     ", double *probabilities", for_probabilities);
}

}  // namespace
}  // namespace exporting

std::string to_c(const Model& model, const std::string& prefix) {
  using namespace exporting;
  const auto is_letter = [](char letter) {
    return (letter | 0x20) >= 'a' && (letter | 0x20) <= 'z';
  };
  if (prefix.empty() || !is_letter(prefix[0]) || !std::ranges::all_of(prefix, [&](char letter) {
        return is_letter(letter) || table::is_digit(letter) || letter == '_';
      })) {
    fail("--prefix needs a letter and then letters, digits or _, not {}", quote(prefix));
  }
  const Recipe recipe(model);
  std::string header;
  for (const char letter :
       fmt::format("{}{}{}{}{}{}\n#endif\n", opening, load_value_parsers(), model_types,
                   describe_model(model, recipe), embedded_file("c_reader.h.in"),
                   describe_prediction(model, recipe))) {
    letter == '@' ? header += prefix : header += letter;
  }
  return header;
}

}  // namespace gradfit
