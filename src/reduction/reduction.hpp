#pragma once

#include <any>
#include <concepts>
#include <cstddef>
#include <utility>

namespace gradfit {

/// An operation that is computed on each batch of type `Input`, and whose results merge. It keeps
/// no state between batches. To run on a cluster, it must be listed in distributed/messages.hpp.
///
/// `Result::merge` must cover every member. It is always called in batch order, so it need not be
/// commutative, and results do not depend on the number of threads.
///
/// A reduction may define `estimate_result_size(feature_count)`: the number of values that a batch
/// allocates and returns however few rows it has, which sets the size of streamed batches. If it is
/// 0, they are loaded without their features.
template <class R, class Input>
concept Reduction = requires(const R reduction, Input& batch, R::Result total, R::Result part) {
  { reduction.compute(batch) } -> std::same_as<typename R::Result>;
  total.merge(std::move(part));
};

/// A reduction of any type, for the code that iterates over batches. Each `std::any` holds the
/// reduction's `Result`, or is empty if there were no rows.
template <class Input>
class AnyReduction {
 public:
  virtual ~AnyReduction() = default;

  [[nodiscard]] virtual std::any compute(Input& batch) const = 0;
  virtual void merge(std::any& total, std::any part) const = 0;
  [[nodiscard]] virtual std::size_t estimate_result_size(std::size_t feature_count) const = 0;
};

/// Adapts a borrowed `R` to `AnyReduction`.
template <class Input, Reduction<Input> R>
class ErasedReduction final : public AnyReduction<Input> {
 public:
  using Result = R::Result;

  explicit ErasedReduction(const R& reduction) : reduction(reduction) {}

  /// Returns the value in `result`, or a value-initialised one if it is empty.
  static Result unwrap(std::any result) {
    return result.has_value() ? std::any_cast<Result>(std::move(result)) : Result();
  }

  [[nodiscard]] std::any compute(Input& batch) const override { return reduction.compute(batch); }

  void merge(std::any& total, std::any part) const override {
    if (!total.has_value()) {
      total = std::move(part);
    } else if (part.has_value()) {
      std::any_cast<Result&>(total).merge(unwrap(std::move(part)));
    }
  }

  [[nodiscard]] std::size_t estimate_result_size(std::size_t feature_count) const override {
    if constexpr (requires { reduction.estimate_result_size(feature_count); })
      return reduction.estimate_result_size(feature_count);
    constexpr std::size_t values_per_feature = 10;  // A `ColumnSummary` and the sums behind it.
    return values_per_feature * feature_count;
  }

  const R& reduction;
};

}  // namespace gradfit
