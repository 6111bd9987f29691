// The loss functions: a family composed with a link, generic over any `Number` with + − × ÷ and the
// functions below. This file has no include guard: it is included in one namespace per instruction
// set.

using std::abs;
using std::exp;
using std::log;
using std::log1p;
using std::max;
using std::min;

GRADFIT_HOST_DEVICE inline double select_if_negative(double test, double if_true, double if_false) {
  return test < 0 ? if_true : if_false;
}

/// A row's loss, and its first two derivatives with respect to the margin. For the losses of the
/// default solver, `curvature` is a positive surrogate wherever the second derivative is not
/// positive.
template <class Number>
struct LossDerivatives {
  Number value;
  Number derivative;
  Number curvature;
};

#include "loss/links.inl"
// The families refer to the links.
#include "loss/families.inl"
#include "loss/softmax.inl"

/// A family under another link than its default, by the chain rule through the mean. The curvature
/// is the Fisher information, which is positive even where the loss is not convex.
struct ComposedLoss : FamilyBase {
  LossSpec spec;
  Link link;

  // Inlining would copy every family into each kernel a second time.
  template <class Number>
  [[gnu::noinline]] GRADFIT_HOST_DEVICE LossDerivatives<Number> compute_derivatives(
      Number y, Number margin) const {
    // The parentheses keep argument-dependent lookup from adding the scalar `visit_link`.
    // NOLINTBEGIN(readability-redundant-parentheses)
    const Number mean = (visit_link)(link, [&](auto function) { return function.invert(margin); });
    const Number mean_derivative =
        (visit_link)(link, [&](auto function) { return function.differentiate_inverse(margin); });
    // NOLINTEND(readability-redundant-parentheses)
    return visit_family(spec, [&]<class Family>(Family family) {
      const Number default_margin = Family::DefaultLink::apply(mean);
      const Number ratio =
          mean_derivative / Family::DefaultLink::differentiate_inverse(default_margin);
      const LossDerivatives<Number> result = family.compute_derivatives(y, default_margin);
      return LossDerivatives<Number>{
          result.value, result.derivative * ratio,
          family.compute_expected_curvature(default_margin, result) * ratio * ratio};
    });
  }
};

/// Calls `visitor` with the function object that computes the derivatives of `spec`.
template <class Visitor>
GRADFIT_HOST_DEVICE auto visit_loss(const LossSpec& spec, const Visitor& visitor) {
  if (spec.link) return visitor(ComposedLoss{{}, spec, *spec.link});
  return visit_family(spec, visitor);
}
