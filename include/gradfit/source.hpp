#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

/// The stream type of the Arrow C stream interface. gradfit does not link the Arrow library.
struct ArrowArrayStream;

namespace gradfit {

/// One cell of a table. `std::monostate` and NaN are missing values. A string is parsed as a cell
/// of a text file is, so it may be a date or a number with a unit.
using CellValue = std::variant<std::monostate, bool, std::int64_t, double, std::string>;

/// A column in memory. Its values must be all booleans, all numbers or all strings.
struct CellColumn {
  std::string name;
  std::vector<CellValue> cells;
};

/// Opens an Arrow stream, and returns a non-null pointer whose deleter releases it.
using ArrowStreamOpener = std::function<std::shared_ptr<ArrowArrayStream>()>;

/// The input of a function that reads a table: a file, text or cells in memory, or an Arrow stream.
/// Creating one reads nothing. Text, cells and streams are not owned, and must stay valid until
/// that function returns.
struct Source {
  std::variant<std::filesystem::path, std::string_view, ArrowArrayStream*, ArrowStreamOpener,
               std::span<const CellColumn>>
      content;
  std::string name;  ///< Identifies the source in messages.
  /// If the caller converted the content from another format, such as a workbook, a human-readable
  /// name of that format. Converted text must be comma-separated UTF-8.
  std::string converted_from = {};

  /// Returns a source for a delimited table or LIBSVM file, plain or gzipped. The path `-` is
  /// standard input.
  static Source file(const std::filesystem::path& path) {
    return {path, path == "-" ? "standard input" : path.string()};
  }
  /// Returns a source for `text`, the uncompressed contents of such a file. It is not copied.
  static Source text(std::string_view text, std::string name = "the text") {
    return {text, std::move(name)};
  }
  /// Returns a source for a non-null `stream` of record batches. Reading consumes the stream, so
  /// the source can be used only once. The caller must release the stream.
  static Source arrow(ArrowArrayStream* stream, std::string name = "the table") {
    return {stream, std::move(name)};
  }
  /// Returns a source that calls `open_stream` on the calling thread when its rows are needed, and
  /// releases the stream before the next source is opened. Use it for queries on a database
  /// connection that allows only one open result.
  static Source deferred_arrow(ArrowStreamOpener open_stream, std::string name = "the table") {
    return {std::move(open_stream), std::move(name)};
  }
  /// Returns a source for `columns`, which must have equal lengths. They are not copied.
  static Source cells(std::span<const CellColumn> columns, std::string name = "the table") {
    return {columns, std::move(name)};
  }
};

}  // namespace gradfit
