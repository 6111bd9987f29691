#pragma once

#include <cmath>

namespace gradfit {

/// A compensated sum: `low` accumulates the rounding errors of `high`, which gives about twice the
/// precision of a double (Ogita, Rump and Oishi, 2005). The compiler must not contract or reorder
/// its arithmetic.
struct CompensatedSum {
  double high = 0;
  double low = 0;

  /// Adds `term` with Knuth's TwoSum.
  void add(double term) {
    const double sum = high + term;
    const double rounded_term = sum - high;
    low += (high - (sum - rounded_term)) + (term - rounded_term);
    high = sum;
  }

  /// Adds `left` × `right`, including the rounding error of the product.
  void add_product(double left, double right) {
    const double product = left * right;
    add(product);
    low += std::fma(left, right, -product);
  }

  void add_product(const CompensatedSum& left, double right) {
    add_product(left.high, right);
    low += left.low * right;
  }

  [[nodiscard]] double to_double() const { return high + low; }

  /// Returns the same number, with `high` equal to its nearest double.
  [[nodiscard]] CompensatedSum to_normalized() const {
    CompensatedSum result{high, 0};
    result.add(low);
    return result;
  }
};

/// Returns `left` − `right` without rounding error.
inline CompensatedSum subtract_exactly(double left, double right) {
  CompensatedSum result{left, 0};
  result.add(-right);
  return result;
}

}  // namespace gradfit
