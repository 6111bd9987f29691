/// The cross-entropy of p[k] ∝ e^margin[k]: the logistic loss for more than two classes. The target
/// is a class index.
struct Softmax {
  template <class Number>
  GRADFIT_HOST_DEVICE static Number select_if_target(Number y, std::size_t k, Number if_true,
                                                     Number if_false) {
    return select_if_negative(abs(y - Number(static_cast<double>(k))) - Number(0.5), if_true,
                              if_false);
  }

  /// Returns the loss. Reads the margins with `row.get_margin(k)`, and overwrites them with
  /// `row.set_margin(k, …)`. Then calls `row.store_class(k, probability, derivative, curvature)`
  /// for each class.
  template <class Number, class Row>
  GRADFIT_HOST_DEVICE static Number compute_derivatives(Number y, std::size_t class_count,
                                                        const Row& row) {
    const Number zero(0.0);
    const Number one(1.0);
    Number max_margin = row.get_margin(0);
    for (std::size_t k = 1; k < class_count; ++k) max_margin = max(max_margin, row.get_margin(k));

    // Sums the odds of all classes but one most probable class, to avoid cancellation in 1 − p.
    Number other_odds = zero;
    Number tie_count = zero;
    Number target_distance = zero;
    for (std::size_t k = 0; k < class_count; ++k) {
      const Number shifted_margin = row.get_margin(k) - max_margin;
      const Number odds = exp(shifted_margin);
      other_odds = other_odds + select_if_negative(odds - one, odds, zero);
      tie_count = tie_count + select_if_negative(odds - one, zero, one);
      // Every class contributes, so that a NaN margin propagates to the loss.
      target_distance =
          target_distance - select_if_target(y, k, shifted_margin, zero * shifted_margin);
      row.set_margin(k, odds);
    }
    other_odds = other_odds + (tie_count - one);
    const Number max_probability = one / (one + other_odds);
    for (std::size_t k = 0; k < class_count; ++k) {
      const Number odds = row.get_margin(k);
      const Number probability = odds * max_probability;
      const Number complement =
          select_if_negative(odds - one, one - probability, other_odds * max_probability);
      row.store_class(k, probability, select_if_target(y, k, zero - complement, probability),
                      probability * complement);
    }
    return log1p(other_odds) + target_distance;
  }
};
