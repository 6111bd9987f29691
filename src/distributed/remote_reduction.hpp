#pragma once

#include <any>
#include <optional>
#include <stdexcept>
#include <variant>

#include "distributed/messages.hpp"
#include "reduction/reduction.hpp"

/// Runs reductions on a cluster. `List` is a `std::variant` of the reductions of one `Input`. A
/// response is a serialized `std::optional` of the reduction's `Result`, unset if there were no
/// rows.
namespace gradfit::distributed {

/// On the client: passes `reduction` as a `List` to `send`, which returns the merged response.
/// Returns the result as in `AnyReduction`.
template <class List, std::size_t Index = 0, class Input, class Send>
std::any request_reduction(const AnyReduction<Input>& reduction, const Send& send) {
  if constexpr (Index == std::variant_size_v<List>) {
    throw std::logic_error("the reduction is not listed in distributed/messages.hpp");
  } else {
    using Erased = ErasedReduction<Input, std::variant_alternative_t<Index, List>>;
    const auto* erased = dynamic_cast<const Erased*>(&reduction);
    if (erased == nullptr) return request_reduction<List, Index + 1>(reduction, send);
    auto result = Received<std::optional<typename Erased::Result>>(
                      send(List(std::in_place_index<Index>, erased->reduction)))
                      .value;
    return result ? std::any(std::move(*result)) : std::any();
  }
}

/// On a worker: returns the response with the result of `compute(reduction)`, which takes the
/// reduction as an `AnyReduction`.
template <class Input, class List, class Compute>
std::string compute_response(const List& listed_reduction, const Compute& compute) {
  return std::visit(
      [&]<class R>(const R& reduction) {
        const ErasedReduction<Input, R> erased(reduction);
        std::any result = compute(static_cast<const AnyReduction<Input>&>(erased));
        return serialize_message(
            result.has_value() ? std::optional(erased.unwrap(std::move(result))) : std::nullopt);
      },
      listed_reduction);
}

/// On a worker: merges `responses`, which must be in batch order.
template <class List>
std::string merge_responses(const List& listed_reduction,
                            std::span<const std::string_view> responses) {
  return std::visit(
      [&]<class R>(const R& /*reduction*/) {
        std::optional<typename R::Result> total;
        for (const std::string_view response : responses) {
          auto part = Received<decltype(total)>(response).value;
          if (!total) {
            total = std::move(part);
          } else if (part) {
            total->merge(std::move(*part));
          }
        }
        return serialize_message(std::move(total));
      },
      listed_reduction);
}

}  // namespace gradfit::distributed
