#include "table/csv/reader.hpp"

#include <algorithm>
#include <functional>
#include <optional>

#include "core/text.hpp"
#include "table/csv/cell_scanner.hpp"
#include "table/csv/layout.hpp"
#include "table/parsed_chunk.hpp"
#include "table/roles.hpp"

namespace gradfit::table {
namespace {

/// How to parse the cells of one column, and the field that receives them.
struct ColumnAction {
  /// An `identifier` is like a `number`, but keeps the text of an integer that a double may round.
  enum class Kind : std::uint8_t { skip, number, identifier, text };
  Kind kind = Kind::skip;
  std::uint32_t field = 0;
  bool allows_unquoted_na = false;  ///< Whether even an unquoted `NA` may be a label.
};

/// The settings that all chunks of one file share.
struct CsvPlan {
  Layout layout;
  std::vector<ColumnAction> actions = {};
  std::size_t field_count = 0;
  std::optional<char> decimal = {};
};

/// Parses the records in one chunk of delimited text.
class RecordParser {
 public:
  RecordParser(const CsvPlan& plan, std::string_view text, ParsedChunk& chunk)
      : plan_(plan),
        scanner_(text, plan.layout.separator),
        chunk_(chunk),
        row_(plan.field_count),
        unquoted_decimal_(plan.decimal == plan.layout.separator
                              ? no_decimal_separator
                              : plan.decimal.value_or(no_decimal_separator)) {
    chunk.cells.reserve(text.size() / 2);  // A cell is at least a digit and a separator.
  }

  void parse_records() {
    for (; scanner_.has_record(); chunk_.line_count = scanner_.get_line_count()) {
      // Concatenated files repeat their header.
      if (!scanner_.skip_line(plan_.layout.header_line)) parse_record();
    }
  }

 private:
  void parse_record() {
    const std::size_t column_count = plan_.actions.size();
    std::size_t cell_count = 0;
    bool has_extra_cells = false;
    is_blank_ = true;
    empty_fields_.clear();
    do {
      const ColumnAction action =
          cell_count < column_count ? plan_.actions[cell_count] : ColumnAction();
      if (action.kind == ColumnAction::Kind::number &&
          scanner_.try_read_number(unquoted_decimal_, row_[action.field])) {
        is_blank_ = false;
      } else {
        has_extra_cells |= parse_next_cell(action) && cell_count >= column_count;
      }
      ++cell_count;
    } while (!scanner_.is_at_record_end());

    // A lone pair of quotes is how pandas writes a missing value in a table of one column.
    if (is_blank_ && !(column_count == 1 && scanner_.was_quoted())) {
      chunk_.empty_row_count += cell_count > 1 || column_count == 1 ? 1 : 0;
      return;
    }
    if (cell_count < column_count || has_extra_cells) throw_cell_count_error(cell_count);
    for (const std::uint32_t field : empty_fields_) row_[field] = chunk_.intern_token(field, "");
    chunk_.cells.insert(chunk_.cells.end(), row_.begin(), row_.end());
    chunk_.row_lines.push_back(chunk_.line_count);
  }

  /// Inlined, its temporaries would make the compiler spill the number parser's registers.
  [[noreturn, gnu::noinline]] void throw_cell_count_error(std::size_t cell_count) const {
    throw ParseError(
        "",
        "the row has {} but {} has {}; add or remove cells and check the separators, or "
        "if it is a note or a footer delete it",
        format_count(cell_count, "cell"), plan_.layout.has_header ? "the header" : "the table",
        plan_.actions.size());
  }

  /// The slow path for one cell. Returns whether the cell is non-empty.
  bool parse_next_cell(ColumnAction action) {
    const std::string_view cell = scanner_.read_cell();
    is_blank_ &= cell.empty();
    if (action.kind == ColumnAction::Kind::skip) return !cell.empty();
    if (cell.empty()) {
      empty_fields_.push_back(action.field);
      return false;
    }
    std::optional<double> number;
    if (action.kind != ColumnAction::Kind::text && !is_zero_padded(cell) &&
        (plan_.decimal || !could_be_grouped(cell)))
      number = parse_plain_number(cell, plan_.decimal.value_or('.'));
    if (action.kind == ColumnAction::Kind::identifier && may_be_rounded_integer(number.value_or(0)))
      number.reset();
    row_[action.field] = number ? *number
                         : scanner_.was_quoted() || action.allows_unquoted_na
                             ? chunk_.intern_text_token(action.field, cell)
                             : chunk_.intern_token(action.field, cell);
    return true;
  }

  /// Whether the point in `cell` could be a thousands separator, as in `1.234`.
  static bool could_be_grouped(std::string_view cell) {
    constexpr std::size_t group_size = 3;
    return cell.size() > group_size + 1 && cell[cell.size() - group_size - 1] == '.';
  }

  const CsvPlan& plan_;
  CellScanner scanner_;
  ParsedChunk& chunk_;
  std::vector<double> row_;
  char unquoted_decimal_;
  std::vector<std::uint32_t> empty_fields_;
  bool is_blank_ = true;
};

/// Whether the column may be categorical according to the first rows. Its cells are then stored as
/// tokens, so that codes such as `007` and `1.10` keep their text.
bool has_text_in_first_rows(const Layout& layout, std::size_t column, std::optional<char> decimal) {
  return std::ranges::any_of(get_column_cells(layout.rows, column), [&](const std::string& cell) {
    return is_zero_padded(cell) || (!parse_plain_number(cell, decimal.value_or('.')) &&
                                    parse_cell(cell).type != CellType::missing);
  });
}

/// Whether the first rows quote every label of the column, as R does. An unquoted `NA` is then
/// missing.
bool has_only_quoted_labels(const Layout& layout, std::size_t column) {
  bool has_label = false;
  for (const Record& row : layout.rows) {
    if (column >= row.cells.size() || !is_text(row.cells[column])) continue;
    if (!row.is_quoted[column]) return false;
    has_label = true;
  }
  return has_label;
}

/// Returns the feature column names that a header must have, from the model or an earlier source.
std::vector<std::string> collect_known_names(const ReadSpec& spec, const Table& table) {
  std::vector<std::string> names;
  for (const Column& column : spec.columns.value_or(std::span<const Column>()))
    names.push_back(column.name);
  for (std::size_t field = names.size(); field < table.feature_field_count; ++field)
    names.push_back(table.fields[field].name);
  return names;
}

}  // namespace

std::string read_csv(TextSource& source, const Options& options, const ReadSpec& spec,
                     ThreadPool& thread_pool, Table& table) {
  CsvPlan plan{detect_layout(source.peek_first_lines(), options, collect_known_names(spec, table),
                             source.get_name())};
  Layout& layout = plan.layout;
  if (layout.rows.empty()) return "";
  SourceRange& source_range = table.source_ranges.back();
  source_range.separator = layout.separator;
  source_range.has_header = layout.has_header;
  source_range.column_count = layout.names.size();
  // The later parts of a split file have no header.
  if (!layout.has_header && table.source_ranges.size() > 1 &&
      source_range.column_count == table.source_ranges.rbegin()[1].column_count) {
    source_range.column_indices = table.source_ranges.rbegin()[1].column_indices;
  } else {
    assign_roles(layout.names, options, spec, table);
  }
  plan.decimal = source_range.decimal = detect_decimal_separator(layout, options);
  plan.field_count = table.fields.size();
  plan.actions.resize(layout.names.size());
  for (std::uint32_t field = 0; field < plan.field_count; ++field) {
    const std::size_t column = source_range.column_indices[field];
    const bool is_text =
        table.fields[field].keeps_text || has_text_in_first_rows(layout, column, plan.decimal);
    const auto number_kind =
        field == table.group ? ColumnAction::Kind::identifier : ColumnAction::Kind::number;
    plan.actions[column] = {
        is_text ? ColumnAction::Kind::text : number_kind, field,
        table.fields[field].is_category && !has_only_quoted_labels(layout, column)};
    table.fields[field].is_unnamed = layout.is_unnamed[column];
  }

  source.skip_bytes(layout.rows.front().offset);
  const auto parse = [&](std::string_view text, ParsedChunk& chunk) {
    RecordParser(plan, text, chunk).parse_records();
  };
  const ChunkFormat format{layout.rows.front().line,
                           std::bind_back(find_last_record_end, layout.separator), parse};
  const std::optional<char> decimal =
      layout.separator == ',' ? plan.decimal.value_or('.') : plan.decimal;
  read_chunks(source, format, resolve_missing_values(options, table, decimal), thread_pool, table);
  return layout.format_description() + (plan.decimal == ',' ? ", decimal commas" : "");
}

}  // namespace gradfit::table
