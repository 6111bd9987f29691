// Included once for scalar doubles and once for each instruction set.

/// Shrinks `theta` towards zero, without changing its sign, by the pending cumulative L1 penalty
/// (Tsuruoka, Tsujii and Ananiadou, 2009). `applied_penalty` is the signed sum of earlier
/// shrinkage.
template <class Number>
Number apply_cumulative_l1(Number theta, Number total_penalty, Number applied_penalty) {
  using loss::select_if_negative, loss::max, loss::min;
  const Number zero(0.0);
  return select_if_negative(theta, min(zero, theta + total_penalty - applied_penalty),
                            max(zero, theta - total_penalty - applied_penalty));
}
