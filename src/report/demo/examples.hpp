#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "gradfit/plot.hpp"
#include "model/summary/text_table.hpp"

namespace gradfit::report {

/// Fits the embedded file `train_name`, with metrics on `test_name` unless it is empty. A failed
/// fit returns its last iterate instead of throwing.
Model fit_example(std::string_view train_name, const Options& options,
                  std::string_view test_name = {});

/// Returns the options of the batch gradient descent example on blobs.csv.
Options make_blobs_batch_options();

/// Fits the reference examples. Returns a table with a header row and one row for each.
std::vector<model::Line> run_reference_examples();

/// A section of the demo page: a heading, a paragraph and a row of plots.
struct DemoSection {
  std::string name;  ///< The stem of its SVG file name.
  std::string title;
  std::string text;
  std::vector<Plot> plots;
};

/// Fits the examples of each section and returns the sections in page order.
std::vector<DemoSection> make_demo_sections();

}  // namespace gradfit::report
