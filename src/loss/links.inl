// The link functions, which map a mean to a margin. To add one, define it here and list it in
// `Link` and `visit_link`. It then works with every family. Included by losses.inl.

#ifndef GRADFIT_LOSS_LINK_DEFINED  // All instruction sets share the definition in loss.hpp.
#define GRADFIT_LOSS_LINK_DEFINED
enum class Link { identity, logit, log };
#else
using loss::Link;
#endif

struct IdentityLink {
  static constexpr Link id = Link::identity;
  /// `invert` as an expression in both C and SQL, with {0} for the margin.
  static constexpr std::string_view inverse_expression = "{0}";

  GRADFIT_HOST_DEVICE static auto apply(auto mean) { return mean; }
  GRADFIT_HOST_DEVICE static auto invert(auto margin) { return margin; }
  /// Returns the derivative of `invert`.
  GRADFIT_HOST_DEVICE static auto differentiate_inverse(auto margin) {
    return decltype(margin)(1.0);
  }
};

struct LogitLink {
  static constexpr Link id = Link::logit;
  static constexpr std::string_view inverse_expression = "1 / (1 + exp(-({0})))";

  GRADFIT_HOST_DEVICE static auto apply(auto mean) {
    return log(mean / (decltype(mean)(1.0) - mean));
  }
  /// Uses e^−|margin|, which cannot overflow.
  template <class Number>
  GRADFIT_HOST_DEVICE static Number invert(Number margin) {
    const Number odds = exp(Number(0.0) - abs(margin));
    const Number max_probability = Number(1.0) / (Number(1.0) + odds);
    return select_if_negative(margin, odds * max_probability, max_probability);
  }
  GRADFIT_HOST_DEVICE static auto differentiate_inverse(auto margin) {
    return invert(margin) * invert(decltype(margin)(0.0) - margin);
  }
};

struct LogLink {
  static constexpr Link id = Link::log;
  static constexpr std::string_view inverse_expression = "exp({0})";

  GRADFIT_HOST_DEVICE static auto apply(auto mean) { return log(mean); }
  GRADFIT_HOST_DEVICE static auto invert(auto margin) { return exp(margin); }
  GRADFIT_HOST_DEVICE static auto differentiate_inverse(auto margin) { return exp(margin); }
};

/// Calls `visitor` with the function object for `link`.
template <class Visitor>
GRADFIT_HOST_DEVICE auto visit_link(Link link, const Visitor& visitor) {
  switch (link) {
    case Link::identity:
      break;
    case Link::logit:
      return visitor(LogitLink{});
    case Link::log:
      return visitor(LogLink{});
  }
  return visitor(IdentityLink{});
}
