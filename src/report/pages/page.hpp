#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "gradfit/plot.hpp"
#include "model/summary/text_table.hpp"

namespace gradfit::report {

/// Builds a self-contained HTML page. All text passed to it is escaped.
class HtmlPage {
 public:
  explicit HtmlPage(std::string_view title);

  void add_heading(std::string_view text);
  /// Does nothing if `text` is empty.
  void add_paragraph(std::string_view text);
  /// Each of `lines` has two cells: a term and its description.
  void add_definition_list(std::span<const model::Line> lines);
  /// `lines[0]` is the header row. Columns after the first `text_column_count` are right-aligned.
  void add_table(std::span<const model::Line> lines, std::size_t text_column_count = 1);
  /// Adds a grid of plots, with a slider under each that has more than one of `Plot::steps`.
  void add_plots(std::span<const Plot> plots);

  /// Returns the complete document.
  [[nodiscard]] std::string render_html() const;

 private:
  std::string title_;
  std::string body_;
};

}  // namespace gradfit::report
