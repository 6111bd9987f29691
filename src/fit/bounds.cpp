#include "fit/bounds.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "fit/feature_lookup.hpp"
#include "options/options.hpp"
#include "table/values/numbers.hpp"

namespace gradfit::model {
namespace {

/// Parses `entries` of the form `value` or `name=value`, and sets that `side` of the matching
/// `bounds`.
void apply_bounds(const FeatureLookup& lookup, std::vector<std::string> entries,
                  double Interval::* side, std::vector<Interval>& bounds) {
  const Diagnostic option =
      side == &Interval::low ? make_diagnostic("@lower") : make_diagnostic("@upper");
  // A per-feature bound overrides a global one, in either order.
  std::ranges::stable_partition(entries,
                                [](const std::string& text) { return !text.contains('='); });
  for (const std::string_view text : entries) {
    const auto [name, number] = split_option_entry(text);
    const bool is_unbounded =
        table::is_infinite(number) && number.starts_with('-') == (side == &Interval::low);
    const std::optional<double> value =
        is_unbounded ? Interval().*side : table::parse_plain_number(number);
    if (!value) fail("{} needs a number, or NAME=NUMBER as in age=0, not {}", option, quote(text));
    for (const LevelRange features :
         name ? lookup.find_features(*name, option) : std::vector{LevelRange{0, bounds.size()}}) {
      for (Interval& bound : std::span(bounds).subspan(features.first, features.count))
        bound.*side = *value;
    }
  }
}

}  // namespace

std::vector<Interval> parse_bounds(const Model& model) {
  const Options& options = model.options;
  if (!has_bounds(options)) return {};
  if (model.labels.size() > 2) {
    fail(
        "bounds are not supported for {} classes, because only differences between their "
        "coefficients are identified; drop the bounds",
        model.labels.size());
  }
  std::vector<Interval> bounds(model.features.size());
  if (!options.lower.empty() || !options.upper.empty()) {
    const FeatureLookup lookup(model);
    apply_bounds(lookup, options.lower, &Interval::low, bounds);
    apply_bounds(lookup, options.upper, &Interval::high, bounds);
  }
  for (std::size_t j = 0; j < bounds.size(); ++j) {
    if (options.positive == true) bounds[j].low = std::max(0.0, bounds[j].low);
    if (bounds[j].low <= bounds[j].high) continue;
    fail("the coefficient of {} cannot be at least {} and at most {}; correct a bound",
         quote(model.features[j]), bounds[j].low, bounds[j].high);
  }
  return bounds;
}

}  // namespace gradfit::model
