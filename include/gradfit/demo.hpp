#pragma once

#include <string>
#include <vector>

namespace gradfit {

/// The output of `gradfit demo`: reference examples fitted on built-in data.
struct Demo {
  /// One row of plots from `page`.
  struct Picture {
    std::string name;  ///< A file name, without the extension.
    std::string svg;   ///< A complete SVG document.
  };

  std::string results;  ///< A plain-text table of the results.
  std::string page;     ///< The results and the plots, as a self-contained HTML document.
  std::vector<Picture> pictures;
};

/// Fits the examples and renders their plots. Reads and writes no files.
Demo run_demo();

}  // namespace gradfit
