#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <initializer_list>
#include <numbers>
#include <optional>
#include <span>
#include <string_view>

#include "gradfit/options.hpp"

// Marks what the CUDA kernels call. They compile this directory as C++20.
#ifdef __CUDACC__
#define GRADFIT_HOST_DEVICE __host__ __device__
#else
#define GRADFIT_HOST_DEVICE
#endif

namespace gradfit {
namespace loss {
enum class Link;
}

/// A loss function: a family, which measures the error of a mean, and a link.
struct LossSpec {
  Loss family = Loss::squared;
  double parameter = 0;                 ///< The family's epsilon or Tweedie power, if it has one.
  std::optional<loss::Link> link = {};  ///< Set only if it is not the family's default.
};

/// The per-row quantity from which Hessians and Hessian products are formed.
enum class CurvatureKind {
  observed,       ///< The second derivative of the loss with respect to the margin.
  expected,       ///< Its expectation under the model's distribution: the Fisher information.
  outer_product,  ///< The squared weighted first derivative, which gives the gradient's variance.
};

/// Returns the loss that `options` select, or the squared loss if they select none.
inline LossSpec get_loss_spec(const Options& options) {
  return {options.loss.value_or(Loss::squared),
          (options.loss == Loss::tweedie ? options.tweedie_power : options.epsilon).value_or(0)};
}

}  // namespace gradfit

/// The loss functions for scalar doubles.
namespace gradfit::loss {

#include "loss/losses.inl"

inline Link get_link(const LossSpec& spec) {
  return spec.link.value_or(
      visit_family(spec, []<class Family>(Family) { return Family::DefaultLink::id; }));
}

inline double apply_link(const LossSpec& spec, double mean) {
  return visit_link(get_link(spec), [&](auto link) { return link.apply(mean); });
}

inline double apply_inverse_link(const LossSpec& spec, double margin) {
  return visit_link(get_link(spec), [&](auto link) { return link.invert(margin); });
}

inline Traits get_traits(const LossSpec& spec) {
  Traits traits = visit_family(spec, [](auto family) { return family.traits; });
  traits.has_log_link = get_link(spec) == Link::log;
  if (spec.link) {  // These hold only under the default link.
    traits.max_curvature = 0;
    traits.is_quadratic = traits.has_bounded_derivative = false;
  } else {
    traits.is_residual_based = !traits.is_classification && get_link(spec) == Link::identity;
  }
  return traits;
}

inline Traits get_traits(const Options& options) { return get_traits(get_loss_spec(options)); }

/// Returns the power of the mean that the variance of the target is proportional to.
inline double get_variance_power(const LossSpec& spec) {
  return visit_family(spec, [](auto family) { return family.get_variance_power(); });
}

/// Returns the loss of one row and its first two derivatives with respect to `margin`.
inline LossDerivatives<double> compute_derivatives(const LossSpec& spec, double y, double margin) {
  return visit_loss(spec, [&](auto function) { return function.compute_derivatives(y, margin); });
}

/// Returns only the first derivative, so that the compiler can eliminate the rest.
inline double compute_derivative(const LossSpec& spec, double y, double margin) {
  return visit_loss(
      spec, [&](auto function) { return function.compute_derivatives(y, margin).derivative; });
}

/// A target outside the domain of a loss.
struct DomainViolation {
  std::size_t row = 0;
  const char* domain = nullptr;  ///< Describes the valid targets. Null if there is no violation.
};

/// Returns the first target in `y` that is outside the domain of `spec`.
inline DomainViolation find_domain_violation(const LossSpec& spec, std::span<const double> y) {
  return visit_family(spec, [&](auto function) {
    for (std::size_t row = 0; row < y.size(); ++row) {
      if (const char* domain = function.find_domain_violation(y[row]))
        return DomainViolation{row, domain};
    }
    return DomainViolation{};
  });
}

/// Returns the softmax loss of a row with class index `y`, and replaces `margins` with the
/// probabilities. Writes `derivatives` unless it is empty.
inline double evaluate_softmax(double y, std::span<double> margins,
                               std::span<double> derivatives = {}) {
  struct Row {
    std::span<double> margins;
    std::span<double> derivatives;

    [[nodiscard]] constexpr double get_margin(std::size_t k) const { return margins[k]; }
    constexpr void set_margin(std::size_t k, double value) const { margins[k] = value; }
    constexpr void store_class(std::size_t k, double probability, double derivative,
                               double /*curvature*/) const {
      margins[k] = probability;
      if (!derivatives.empty()) derivatives[k] = derivative;
    }
  };
  const Row row{margins, derivatives};
  return Softmax::compute_derivatives(y, margins.size(), row);
}

}  // namespace gradfit::loss
