#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace gradfit::design {

/// The distinct values of a variable, with their row counts. If there are more than `max_size`, it
/// keeps those with the smallest hashes, so it depends on neither the order nor the segments of the
/// rows.
struct ValueSample {
  struct Entry {
    double value = 0;
    double row_count = 0;
  };

  /// Adds the elements of `values` that are not NaN.
  void add_values(std::span<const double> values);
  void merge(const ValueSample& other);

  [[nodiscard]] bool is_complete() const { return halving_count == 0; }
  /// Returns `count` equally spaced quantiles, strictly between 0 and 1, of the values from `min`
  /// to `max`, interpolated as by NumPy and R. Unless `counts_rows` is set, each value counts once.
  [[nodiscard]] std::vector<double> compute_quantiles(std::size_t count, double min, double max,
                                                      bool counts_rows) const;

  std::size_t max_size = 0;
  std::vector<Entry> entries = {};  ///< By ascending value.
  unsigned halving_count = 0;       ///< The hash of each entry has this many leading zeros.
  double low = HUGE_VAL;            ///< Of all values, as is `high`.
  double high = -HUGE_VAL;
};

}  // namespace gradfit::design
