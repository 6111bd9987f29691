#include "table/libsvm.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <limits>

#include "core/diagnostic.hpp"
#include "core/text.hpp"
#include "table/parsed_chunk.hpp"
#include "table/sparse_columns.hpp"
#include "table/values/numbers.hpp"

namespace gradfit::table {
namespace {

bool is_whitespace(char character) {
  return character == ' ' || character == '\t' || character == '\r';
}
bool is_line_end(char character) { return character == '\n' || character == '#'; }
bool is_token_end(char character) { return is_whitespace(character) || is_line_end(character); }

/// Iterates over the whitespace-separated tokens of text that ends with a line break.
struct Cursor {
  const char* position;
  const char* end;

  /// Skips whitespace, and returns whether the line has another token before any comment.
  bool has_token() {
    while (is_whitespace(*position)) ++position;
    return !is_line_end(*position);
  }
  [[nodiscard]] std::string_view peek_token() const {
    return {position, std::find_if(position, end, is_token_end)};
  }
  void skip_token() { position += peek_token().size(); }
  void skip_line() {
    position = static_cast<const char*>(std::memchr(position, '\n', end - position)) + 1;
  }
};

bool is_pair(std::string_view token) {
  const std::size_t colon = token.find_first_not_of("0123456789");
  return token.starts_with("qid:") ||
         (colon > 0 && colon != std::string_view::npos && token[colon] == ':' &&
          parse_plain_number(token.substr(colon + 1)));
}

std::string explain_non_number(std::string_view text) {
  const CellType type = parse_cell(text).type;
  return quote(text) + (type == CellType::missing
                            ? " is a missing value; fill it in or delete the row"
                        : type == CellType::infinite ? std::string(infinite_value_message)
                                                     : " is not a number; correct it");
}

/// Throws `ParseError` with the reason why `token` is not a valid `index:value` pair.
[[noreturn]] void reject_pair(std::string_view token) {
  const std::size_t colon = token.find(':');
  const std::string_view index = token.substr(0, colon);
  if (colon == std::string_view::npos || index.empty() ||
      index.find_first_not_of("0123456789") != std::string_view::npos) {
    throw ParseError("", "{} is not index:value with an integer index of 0 or more; correct it",
                     quote(token));
  }
  if (!parse_feature_index(index)) {
    throw ParseError("", "the feature index {} is above the limit of {}; renumber the features",
                     quote(index), std::numeric_limits<std::int32_t>::max());
  }
  throw ParseError(fmt::format("feature {}", index), "{}",
                   explain_non_number(token.substr(colon + 1)));
}

/// Consumes the line's label, if it has one, and stores it if `spec` requires the target.
void parse_label(Cursor& cursor, const ReadSpec& spec, ParsedChunk& chunk) {
  const std::string_view token = cursor.peek_token();
  if (token.contains(':')) {
    if (!spec.reads_target) return;
    throw ParseError("", "the line has no label; put one before the features");
  }
  cursor.position += token.size();
  if (!spec.reads_target) return;
  if (const std::optional<double> number = parse_plain_number(token))
    return chunk.cells.push_back(*number);
  if (token.contains(',')) {
    throw ParseError("label", "{} has a comma; give one label, with a decimal point", quote(token));
  }
  if (parse_cell(token).type == CellType::missing)
    throw ParseError("label", "{}", explain_non_number(token));
  chunk.cells.push_back(chunk.intern_token(0, token));
}

/// Appends the line's `index:value` pairs to `chunk`, sorted by index. Skips `qid:` tokens.
void parse_features(Cursor& cursor, SparseChunk& chunk) {
  const std::size_t first_entry = chunk.values.size();
  std::int32_t previous_index = -1;
  bool is_ascending = true;
  while (cursor.has_token()) {
    std::int32_t index = 0;
    double value = 0;
    const auto [colon, error] = std::from_chars(cursor.position, cursor.end, index);
    const char* value_end = error == std::errc() && index >= 0 && *colon == ':'
                                ? scan_number(colon + 1, cursor.end, '.', value)
                                : nullptr;
    if (value_end == nullptr || !is_token_end(*value_end)) {
      if (!cursor.peek_token().starts_with("qid:")) reject_pair(cursor.peek_token());
      cursor.skip_token();
      continue;
    }
    is_ascending &= index > std::exchange(previous_index, index);
    chunk.columns.push_back(index);
    chunk.values.push_back(value);
    cursor.position = value_end;
  }
  if (is_ascending) return;
  const auto columns = std::span(chunk.columns).subspan(first_entry);
  sort_entries(columns, std::span(chunk.values).subspan(first_entry));
  if (const auto duplicate = std::ranges::adjacent_find(columns); duplicate != columns.end()) {
    throw ParseError(fmt::format("feature {}", *duplicate),
                     "it appears twice on the line; keep one");
  }
}

void parse_lines(std::string_view text, const ReadSpec& spec, ParsedChunk& chunk) {
  constexpr std::size_t min_pair_size = 4;
  chunk.sparse.values.reserve(text.size() / min_pair_size);
  chunk.sparse.columns.reserve(text.size() / min_pair_size);
  for (Cursor cursor{text.data(), text.data() + text.size()}; cursor.position < cursor.end;
       ++chunk.line_count) {
    if (cursor.has_token()) {
      parse_label(cursor, spec, chunk);
      parse_features(cursor, chunk.sparse);
      chunk.sparse.row_ends.push_back(static_cast<std::int32_t>(chunk.sparse.values.size()));
      chunk.row_lines.push_back(chunk.line_count);
    }
    cursor.skip_line();
  }
}

}  // namespace

bool looks_like_libsvm(std::string_view first_lines) {
  constexpr std::size_t max_token_count = 1000;
  std::size_t pair_count = 0;
  std::size_t other_count = 0;
  for (Cursor cursor{first_lines.data(), first_lines.data() + first_lines.size()};
       cursor.position < cursor.end && pair_count + other_count < max_token_count;
       cursor.skip_line()) {
    for (bool is_label = true; cursor.has_token(); cursor.skip_token(), is_label = false) {
      if (is_pair(cursor.peek_token())) {
        ++pair_count;
      } else if (!is_label || cursor.peek_token().find_first_of(",;|") != std::string_view::npos) {
        ++other_count;
      }
    }
    // This is a header, even if the rows below it have times such as 10:30.
    if (pair_count == 0 && other_count > 0) return false;
  }
  return pair_count > other_count;
}

std::string read_libsvm(TextSource& source, const Options& options, const ReadSpec& spec,
                        ThreadPool& thread_pool, Table& table) {
  const auto reject_option = [&](bool is_given, const Diagnostic& option) {
    if (!is_given) return;
    fail("{}: a LIBSVM line is a label and features, with no named columns; drop {}",
         source.get_name(), option);
  };
  reject_option(options.formula.has_value(), make_diagnostic("@formula"));
  reject_option(!spec.columns && options.target, make_diagnostic("@target"));
  reject_option(options.weight && !spec.is_weight_optional, make_diagnostic("@weight"));
  reject_option(options.offset.has_value(), make_diagnostic("@offset"));
  reject_option(options.exposure.has_value(), make_diagnostic("@exposure"));
  reject_option(!spec.columns && options.group, make_diagnostic("@group"));
  reject_option(!spec.columns && options.split_by, make_diagnostic("@split_by"));
  reject_option(!options.categorical.empty(), make_diagnostic("@categorical"));
  reject_option(!options.numeric.empty(), make_diagnostic("@numeric"));
  reject_option(!spec.columns && !options.missing.empty(), make_diagnostic("@missing"));
  reject_option(!options.keep.empty(), make_diagnostic("@keep"));
  if (!table.sparse) {
    table.sparse.emplace();
    if (spec.reads_target) table.target = 0;
    table.fields.resize(spec.reads_target ? 1 : 0);
  }
  const ChunkFormat format{
      1, [](std::string_view text) { return text.rfind('\n') + 1; },
      [&](std::string_view text, ParsedChunk& chunk) { parse_lines(text, spec, chunk); }};
  read_chunks(source, format, {}, thread_pool, table);
  return "LIBSVM";
}

}  // namespace gradfit::table
