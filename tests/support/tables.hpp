#pragma once

#include <gradfit/gradfit.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gradfit::test {

/// A table after parsing and encoding: the arrays that a solver would receive.
struct PreparedTable {
  std::size_t row_count = 0;
  std::string target;
  std::vector<Column> columns;
  std::vector<std::string> features;
  std::vector<double> x;  ///< Dense, in row-major order.
  std::vector<double> y;
  std::vector<std::string> labels;
  std::vector<double> weights;

  bool operator==(const PreparedTable& other) const {
    return features == other.features && x == other.x && y == other.y && labels == other.labels;
  }
};

/// Reads, parses and encodes `sources` as a fit does.
PreparedTable prepare_table(std::span<const Source> sources, const Options& options = {});
/// Reads, parses and encodes `text` as a file named `data.txt`.
PreparedTable prepare_table(std::string_view text, const Options& options = {});
/// Returns the message of the `Error` that `prepare_table` throws, or a placeholder if it throws
/// none.
std::string get_table_error(std::string_view text, const Options& options = {});

/// Returns the values of the first feature of `make_csv(cells)`.
std::vector<double> parse_column(const std::vector<std::string>& cells,
                                 const Options& options = {});
/// Returns CSV text with the quoted `cells` in column `a`, and 1 in column `y`.
std::string make_csv(const std::vector<std::string>& cells);

/// Fits a model to `text`, read as a file named `data.txt`.
Model fit_text(std::string_view text, const Options& options = {});
/// Predicts the rows of `text`, read as a file named `new.txt`.
Predictions predict_text(const Model& model, std::string_view text, const Options& options = {});

}  // namespace gradfit::test
