// The families. Each gives a row's loss in closed form, as a function of the margin under its
// `DefaultLink`. To add one, define it here and add its case to `visit_family`. Users select it by
// its name in `Loss` and the option table. Included by losses.inl.

/// The properties of a loss that solvers and reports depend on.
struct Traits {
  /// An upper bound on the curvature, or 0 if there is none. For a loss with a kink, the effective
  /// curvature over a margin change of 1.
  double max_curvature = 0;
  bool is_classification = false;
  bool has_probabilities = false;  ///< The inverse link of a margin is a class probability.
  bool is_quadratic = false;
  bool is_smooth = false;  ///< Supported by the batch solvers.
  bool has_kink = false;   ///< The first derivative is discontinuous.
  bool has_bounded_derivative = false;
  bool has_epsilon = false;
  bool has_dispersion = false;  ///< The mean does not determine the variance of the target.

  // `get_traits` sets these from the link.
  bool has_log_link = false;
  /// Whether the loss depends only on margin − y, so that the target may be centred.
  bool is_residual_based = false;
};

/// The default members of a family, which must define `traits` and `compute_derivatives`.
struct FamilyBase {
  using DefaultLink = IdentityLink;

  /// Returns the power of the mean that the variance of the target is proportional to.
  static double get_variance_power() { return 0; }
  /// Returns null if `y` is a valid target, else a description of the valid targets.
  static const char* find_domain_violation(double /*y*/) { return nullptr; }

  /// Returns the term that, times the damping factor, is added to the curvature so that a Newton
  /// step does not move this row's margin far past its target.
  template <class Number>
  GRADFIT_HOST_DEVICE static Number compute_damping_curvature(
      Number /*y*/, Number /*margin*/, const LossDerivatives<Number>& derivatives) {
    return abs(derivatives.derivative);
  }
  /// Returns the Fisher information: the expected curvature under the model's distribution of the
  /// target.
  template <class Number>
  GRADFIT_HOST_DEVICE static Number compute_expected_curvature(
      Number /*margin*/, const LossDerivatives<Number>& derivatives) {
    return derivatives.curvature;
  }
  /// Returns the log-likelihood of an exactly fitted row, or NaN if the loss has no distribution.
  static double compute_saturated_log_likelihood(double /*y*/, double /*weight*/,
                                                 double /*dispersion*/) {
    return NAN;
  }
};

/// (margin − y)², with no ½, so that the mean is the MSE.
struct Squared : FamilyBase {
  static constexpr Traits traits{
      .max_curvature = 2, .is_quadratic = true, .is_smooth = true, .has_dispersion = true};

  template <class Number>
  GRADFIT_HOST_DEVICE static LossDerivatives<Number> compute_derivatives(Number y, Number margin) {
    const Number residual = margin - y;
    return {residual * residual, residual + residual, Number(2.0)};
  }

  static double compute_saturated_log_likelihood(double /*y*/, double weight, double dispersion) {
    return -std::log(2 * std::numbers::pi * dispersion / weight) / 2;
  }
};

/// The cross-entropy of p = 1 / (1 + e^−margin), for y of 0 or 1.
struct Logistic : FamilyBase {
  using DefaultLink = LogitLink;

  static constexpr Traits traits{.max_curvature = 0.25,
                                 .is_classification = true,
                                 .has_probabilities = true,
                                 .is_smooth = true,
                                 .has_bounded_derivative = true};

  // Uses e^−|margin|, which cannot overflow, and avoids the cancellation in 1 − p.
  template <class Number>
  GRADFIT_HOST_DEVICE static LossDerivatives<Number> compute_derivatives(Number y, Number margin) {
    const Number error_sign = Number(1.0) - y - y;
    const Number error_margin = error_sign * margin;
    const Number odds = exp(Number(0.0) - abs(margin));
    const Number max_probability = Number(1.0) / (Number(1.0) + odds);
    const Number min_probability = odds * max_probability;
    return {log1p(odds) + max(error_margin, Number(0.0)),
            error_sign * select_if_negative(error_margin, min_probability, max_probability),
            min_probability * max_probability};
  }

  /// Approximates the curvature of the tightest quadratic upper bound that touches the loss at
  /// `margin` (Jaakkola and Jordan, 2000). The true curvature decays as e^−|margin|, so an undamped
  /// Newton step can move a row with a large margin across the decision boundary.
  template <class Number>
  GRADFIT_HOST_DEVICE static Number compute_damping_curvature(Number margin) {
    return Number(1.0) / (Number(4.0) + Number(2.0) * abs(margin));
  }
  template <class Number>
  GRADFIT_HOST_DEVICE static Number compute_damping_curvature(
      Number /*y*/, Number margin, const LossDerivatives<Number>& /*derivatives*/) {
    return compute_damping_curvature(margin);
  }

  static double compute_saturated_log_likelihood(double /*y*/, double /*weight*/,
                                                 double /*dispersion*/) {
    return 0;
  }
};

/// The base of the families whose loss is half a deviance and whose variance is a power of the mean
/// μ = e^margin. Below, t is log(μ / y).
struct PowerVarianceFamily : FamilyBase {
  using DefaultLink = LogLink;

  static const char* find_domain_violation(double y) { return y >= 0 ? nullptr : "of 0 or more"; }

  template <class Number>
  GRADFIT_HOST_DEVICE static Number select_if_positive(Number test, Number if_true,
                                                       Number if_false) {
    return select_if_negative(Number(0.0) - test, if_true, if_false);
  }

  /// Returns log(`y`), or 0 if `y` ≤ 0.
  template <class Number>
  GRADFIT_HOST_DEVICE static Number log_or_zero(Number y) {
    return log(select_if_positive(y, y, Number(1.0)));
  }

  /// Returns `scale` × (e^t − 1 − t), given `scaled_exp` = `scale` × e^t. For small |t| the terms
  /// cancel, so it uses the Taylor series there.
  template <class Number>
  GRADFIT_HOST_DEVICE static Number compute_exp_remainder(Number scale, Number t,
                                                          Number scaled_exp) {
    constexpr double series_limit = 0.125;  // The relative truncation error is below 1e-15.
    Number series(1.0 / 3628800);
    for (const double factorial : {362880., 40320., 5040., 720., 120., 24., 6., 2.})
      series = series * t + Number(1 / factorial);
    return select_if_negative(abs(t) - Number(series_limit), scale * t * t * series,
                              scaled_exp - scale - scale * t);
  }

  /// Returns log Γ(`value`). Unlike `std::lgamma`, it does not write the global `signgam`.
  static double compute_log_gamma(double value) {
    int sign = 0;
    return lgamma_r(value, &sign);
  }
};

/// Half the Poisson deviance, y log(y / μ) − y + μ, for counts and rates.
struct Poisson : PowerVarianceFamily {
  static constexpr Traits traits{.is_smooth = true};

  static double get_variance_power() { return 1; }

  template <class Number>
  GRADFIT_HOST_DEVICE static LossDerivatives<Number> compute_derivatives(Number y, Number margin) {
    const Number mean = exp(margin);
    return {select_if_positive(y, compute_exp_remainder(y, margin - log_or_zero(y), mean), mean),
            mean - y, mean};
  }

  static double compute_saturated_log_likelihood(double y, double weight, double /*dispersion*/) {
    return weight * (y * log_or_zero(y) - y - compute_log_gamma(y + 1));
  }
};

/// Half the gamma deviance, log(μ / y) + y / μ − 1, for a standard deviation proportional to μ.
struct Gamma : PowerVarianceFamily {
  static constexpr Traits traits{.is_smooth = true, .has_dispersion = true};

  static double get_variance_power() { return 2; }
  static const char* find_domain_violation(double y) { return y > 0 ? nullptr : "above 0"; }

  template <class Number>
  GRADFIT_HOST_DEVICE static LossDerivatives<Number> compute_derivatives(Number y, Number margin) {
    const Number one(1.0);
    const Number log_ratio = log_or_zero(y) - margin;
    const Number ratio = exp(log_ratio);
    return {compute_exp_remainder(one, log_ratio, ratio), one - ratio, ratio};
  }

  template <class Number>
  GRADFIT_HOST_DEVICE static Number compute_expected_curvature(
      Number /*margin*/, const LossDerivatives<Number>& /*derivatives*/) {
    return Number(1.0);
  }

  static double compute_saturated_log_likelihood(double y, double weight, double dispersion) {
    const double shape = weight / dispersion;
    return shape * std::log(shape) - shape - compute_log_gamma(shape) - std::log(y);
  }
};

/// Half the Tweedie deviance, y^a / ab − y μ^b / b + μ^a / a with a = 2 − power and b = 1 − power,
/// for a variance proportional to μ^power. It is convex only for powers from 1 to 2.
struct Tweedie : PowerVarianceFamily {
  static constexpr Traits traits{.is_smooth = true, .has_dispersion = true};
  double power;

  [[nodiscard]] double get_variance_power() const { return power; }
  [[nodiscard]] GRADFIT_HOST_DEVICE bool is_convex() const { return power > 1 && power < 2; }
  [[nodiscard]] const char* find_domain_violation(double y) const {
    if (power <= 0) return nullptr;
    return power < 2 ? PowerVarianceFamily::find_domain_violation(y)
                     : Gamma::find_domain_violation(y);
  }

  template <class Number>
  GRADFIT_HOST_DEVICE LossDerivatives<Number> compute_derivatives(Number y, Number margin) const {
    const Number a(2 - power);
    const Number b(1 - power);
    const Number mean_term = exp(a * margin);
    // A row with y = 0 can have a margin so low that e^(b × margin) would overflow.
    const Number cross_term = y * exp(select_if_positive(abs(y), b * margin, Number(0.0)));
    const Number log_y = log_or_zero(y);
    const Number target_term = exp(a * log_y);
    const Number t = margin - log_y;
    return {select_if_positive(y,
                               compute_exp_remainder(target_term, a * t, mean_term) / a -
                                   compute_exp_remainder(target_term, b * t, cross_term) / b,
                               mean_term / a - cross_term / b),
            mean_term - cross_term, is_convex() ? a * mean_term - b * cross_term : mean_term};
  }

  template <class Number>
  GRADFIT_HOST_DEVICE Number
  compute_expected_curvature(Number margin, const LossDerivatives<Number>& /*derivatives*/) const {
    return exp(Number(2 - power) * margin);
  }

  /// Evaluates the compound Poisson–gamma series over the number of gamma variables that sum to y
  /// (Dunn and Smyth, 2005).
  [[nodiscard]] double compute_saturated_log_likelihood(double y, double weight,
                                                        double dispersion) const {
    if (!is_convex()) return NAN;
    if (y == 0) return 0;
    const double expected_count = std::pow(y, 2 - power) * weight / dispersion / (2 - power);
    const double shape = (2 - power) / (power - 1);
    const double log_rate = std::log(expected_count) + shape * std::log(expected_count * shape);
    const auto compute_log_term = [&](double j) {
      return j * log_rate - compute_log_gamma(j + 1) - compute_log_gamma(j * shape) -
             expected_count * (1 + shape);
    };
    // The terms are smooth and unimodal, so a few points per standard deviation give full
    // precision.
    const double stride = std::max(1.0, std::floor(std::sqrt(expected_count / (1 + shape)) / 3));
    const double floor_count = std::max(1.0, std::floor(expected_count));
    const double mode = compute_log_term(floor_count) > compute_log_term(floor_count + 1)
                            ? floor_count
                            : floor_count + 1;
    const double max_log_term = compute_log_term(mode);
    constexpr int max_term_count = 100;  // Per side: at least 16 standard deviations.
    double sum = 1;
    for (const double step : {-stride, stride}) {
      for (int k = 1; k < max_term_count && mode + k * step >= 1; ++k) {
        const double term = std::exp(compute_log_term(mode + k * step) - max_log_term);
        if (sum + term == sum) break;
        sum += term;
      }
    }
    return max_log_term + std::log(sum * stride / y);
  }
};

/// The Huber loss: r²/2 for a residual with |r| ≤ epsilon, and linear beyond.
struct Huber : FamilyBase {
  static constexpr Traits traits{.max_curvature = 1,
                                 .is_smooth = true,
                                 .has_bounded_derivative = true,
                                 .has_epsilon = true,
                                 .has_dispersion = true};
  /// The fraction of `compute_damping_curvature` that replaces the zero curvature of the linear
  /// part. It is small enough not to mask a gap to the optimum, and large enough that rounding
  /// errors do not cause long steps.
  static constexpr double min_curvature_fraction = 1e-9;
  double epsilon;

  template <class Number>
  GRADFIT_HOST_DEVICE LossDerivatives<Number> compute_derivatives(Number y, Number margin) const {
    const Number residual = margin - y;
    const Number derivative = max(Number(-epsilon), min(residual, Number(epsilon)));
    return {
        derivative * (residual - Number(0.5) * derivative), derivative,
        select_if_negative(Number(epsilon) - abs(residual),
                           Number(min_curvature_fraction) * derivative / residual, Number(1.0))};
  }

  /// On the linear part, the curvature of iteratively reweighted least squares, whose quadratic
  /// majorizes the loss.
  template <class Number>
  GRADFIT_HOST_DEVICE Number compute_damping_curvature(
      Number y, Number margin, const LossDerivatives<Number>& derivatives) const {
    const Number residual = margin - y;
    return select_if_negative(Number(epsilon) - abs(residual), derivatives.derivative / residual,
                              Number(0.0));
  }

  /// Correct up to a factor common to all rows.
  template <class Number>
  GRADFIT_HOST_DEVICE static Number compute_expected_curvature(
      Number /*margin*/, const LossDerivatives<Number>& /*derivatives*/) {
    return Number(1.0);
  }
};

// Losses of the margin violation s = threshold ∓ margin, for y of 0 or 1. They are 0 where s < 0.

/// max(s, 0), with a threshold of 1 for a support vector machine and 0 for the perceptron.
struct Hinge : FamilyBase {
  static constexpr Traits traits{.max_curvature = 1,
                                 .is_classification = true,
                                 .has_kink = true,
                                 .has_bounded_derivative = true};
  double threshold;

  template <class Number>
  GRADFIT_HOST_DEVICE LossDerivatives<Number> compute_derivatives(Number y, Number margin) const {
    const Number zero(0.0);
    const Number error_sign = Number(1.0) - y - y;
    const Number violation = Number(threshold) + error_sign * margin;
    return {max(violation, zero), select_if_negative(violation, zero, error_sign), zero};
  }
};

/// max(s, 0)². With `IsModifiedHuber`, the loss is linear for s > 2.
template <bool IsModifiedHuber>
struct SquaredHinge : FamilyBase {
  static constexpr Traits traits{
      .max_curvature = 2, .is_classification = true, .has_bounded_derivative = IsModifiedHuber};

  template <class Number>
  GRADFIT_HOST_DEVICE static LossDerivatives<Number> compute_derivatives(Number y, Number margin) {
    const Number zero(0.0);
    const Number two(2.0);
    const Number error_sign = Number(1.0) - y - y;
    const Number violation = max(Number(1.0) + error_sign * margin, zero);
    const Number clamped = IsModifiedHuber ? min(violation, two) : violation;
    return {clamped * (two * violation - clamped), two * error_sign * clamped,
            select_if_negative(clamped - violation, zero,
                               select_if_negative(zero - violation, two, zero))};
  }
};

/// The epsilon-insensitive loss max(|margin − y| − epsilon, 0), or its square.
template <bool IsSquared>
struct Insensitive : FamilyBase {
  static constexpr Traits traits{.max_curvature = 2,
                                 .has_kink = !IsSquared,
                                 .has_bounded_derivative = !IsSquared,
                                 .has_epsilon = true};
  double epsilon;

  template <class Number>
  GRADFIT_HOST_DEVICE LossDerivatives<Number> compute_derivatives(Number y, Number margin) const {
    const Number zero(0.0);
    const Number residual = margin - y;
    const Number excess = max(abs(residual) - Number(epsilon), zero);
    const Number active = select_if_negative(zero - excess, Number(1.0), zero);
    const Number sign = select_if_negative(residual, zero - active, active);
    if constexpr (IsSquared) return {excess * excess, sign * (excess + excess), active + active};
    return {excess, sign, zero};
  }
};

/// Calls `visitor` with the family of `spec`.
template <class Visitor>
GRADFIT_HOST_DEVICE auto visit_family(const LossSpec& spec, const Visitor& visitor) {
  const double parameter = spec.parameter;
  switch (spec.family) {
    case Loss::squared:
      break;
    case Loss::logistic:
      return visitor(Logistic{});
    case Loss::poisson:
      return visitor(Poisson{});
    case Loss::gamma:
      return visitor(Gamma{});
    case Loss::tweedie:
      if (parameter == 1) return visitor(Poisson{});
      if (parameter == 2) return visitor(Gamma{});
      return visitor(Tweedie{{}, parameter});
    case Loss::huber:
      return visitor(Huber{{}, parameter});
    case Loss::hinge:
    case Loss::perceptron:
      return visitor(Hinge{{}, spec.family == Loss::hinge ? 1.0 : 0.0});
    case Loss::squared_hinge:
      return visitor(SquaredHinge<false>{});
    case Loss::modified_huber:
      return visitor(SquaredHinge<true>{});
    case Loss::epsilon_insensitive:
      return visitor(Insensitive<false>{{}, parameter});
    case Loss::squared_epsilon_insensitive:
      return visitor(Insensitive<true>{{}, parameter});
  }
  return visitor(Squared{});
}
