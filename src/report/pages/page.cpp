#include "report/pages/page.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "core/embedded.hpp"
#include "report/svg/text.hpp"

namespace gradfit::report {
namespace {

/// Escapes `text` and limits its size in bytes, because a column name can be arbitrarily long.
std::string format_cell_text(std::string_view text) {
  return escape_html(elide_middle(text, INFINITY));
}

/// Returns the HTML of the play button and slider that replay.js operates.
std::string format_replay_controls(const Plot& plot) {
  return fmt::format(
      R"(<div class="replay"><button type="button">Play</button><input type="range" min="0" max="{0}" )"
      R"(value="{0}" autocomplete="off" aria-label="Step"><output>{1}</output></div>)",
      plot.steps.size() - 1, escape_html(plot.steps.back()));
}

}  // namespace

HtmlPage::HtmlPage(std::string_view title) : title_(format_cell_text(title)) {}

void HtmlPage::add_heading(std::string_view text) {
  body_ += fmt::format("<h2>{}</h2>\n", escape_html(text));
}

void HtmlPage::add_paragraph(std::string_view text) {
  if (!text.empty()) body_ += fmt::format("<p>{}</p>\n", escape_html(text));
}

void HtmlPage::add_definition_list(std::span<const model::Line> lines) {
  body_ += "<dl>\n";
  for (const model::Line& line : lines)
    body_ += fmt::format("<dt>{}</dt><dd>{}</dd>\n", escape_html(line[0]), escape_html(line[1]));
  body_ += "</dl>\n";
}

void HtmlPage::add_table(std::span<const model::Line> lines, std::size_t text_column_count) {
  if (lines.empty()) return;
  body_ += "<div class=\"table\"><table>\n";
  for (const model::Line& line : lines) {
    body_ += "<tr>";
    for (std::size_t k = 0; k < line.size(); ++k) {
      body_ += fmt::format("<{0}{1}>{2}</{0}>", &line == lines.data() ? "th" : "td",
                           k < text_column_count ? "" : R"( class="numeric")",
                           format_cell_text(line[k]));
    }
    body_ += "</tr>\n";
  }
  body_ += "</table></div>\n";
}

void HtmlPage::add_plots(std::span<const Plot> plots) {
  body_ += "<div class=\"row\">\n";
  for (const Plot& plot : plots) {
    const bool has_replay = plot.steps.size() > 1;
    const std::string steps = escape_html(fmt::format("{}", fmt::join(plot.steps, "|")));
    body_ += fmt::format("<figure class=\"{}\"{}>{}{}<figcaption>{}</figcaption></figure>\n",
                         "plot-" + escape_html(plot.name),
                         has_replay ? " data-steps=\"" + steps + '"' : "", to_svg({&plot, 1}),
                         has_replay ? format_replay_controls(plot) : "", escape_html(plot.caption));
  }
  body_ += "</div>\n";
}

std::string HtmlPage::render_html() const {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{0}</title>
<style>
{1}</style>
</head>
<body>
<h1>{0}</h1>
{2}<script>
{3}</script>
</body>
</html>
)",
                     title_, get_embedded_file("page.css"), body_, get_embedded_file("replay.js"));
}

}  // namespace gradfit::report
