#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gradfit/data.hpp"
#include "gradfit/files.hpp"

namespace gradfit {

/// A kind of synthetic data set.
struct SampleKind {
  std::string_view name;  ///< The `kind` argument of `generate`.
  std::string_view help;  ///< A one-line description.
};

/// Returns the kinds `line`, `blobs`, `linear` and `logistic`. The span has static lifetime.
std::span<const SampleKind> sample_kinds();

/// The settings of `generate`. An empty member takes its default for the kind.
struct SampleOptions {
  /// The number of rows, >= 1. Default: 100 for `line`, 250 for `blobs`, and otherwise 1,000.
  std::optional<std::size_t> rows = {};
  /// The number of features, >= 1. It must be 1 for `line`. Default: 2 for `blobs`, and 10 for
  /// `linear` and `logistic`.
  std::optional<std::size_t> columns = {};
  /// The standard deviation of the Gaussian noise, >= 0. Default: 0 for `logistic`, and
  /// otherwise 1.
  std::optional<double> noise = {};
  std::uint64_t seed = 0;
};

/// A synthetic data set.
struct Sample {
  std::vector<std::string> names;  ///< The names of the features, then of the target.
  std::vector<double> x;           ///< The features, in row-major order.
  std::vector<double> y;           ///< One target for each row.

  /// Returns a view of `x` and `y`, which is valid until they are resized or destroyed.
  [[nodiscard]] Data data() const {
    return {Matrix::row_major(x.data(), y.size(), names.size() - 1), y};
  }
};

/// Generates a data set of one of the `sample_kinds()`. The same arguments give the same rows.
/// Throws `Error` if `kind` is unknown or an option is out of range.
Sample generate(std::string_view kind, const SampleOptions& options = {});
/// Writes `sample` to `sink` as CSV with a header row. `separator` is a comma, a semicolon or a
/// tab.
void write_sample(const Sample& sample, const TextSink& sink, char separator = ',');

}  // namespace gradfit
