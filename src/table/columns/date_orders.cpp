#include "table/columns/date_orders.hpp"

#include <algorithm>
#include <bit>
#include <functional>

#include "core/diagnostic.hpp"
#include "core/text.hpp"

namespace gradfit::table {
namespace {

/// A set of `DateOrder` values, as in `ParsedCell::interpretation_mask`.
using OrderMask = unsigned;

constexpr OrderMask to_mask(DateOrder order) { return 1U << static_cast<unsigned>(order); }

/// Determines the date order of one column. The constructor throws `Error` at a date that
/// contradicts `given_order` or the earlier dates.
class DateOrderResolver {
 public:
  DateOrderResolver(Table& table, std::size_t field, std::optional<DateOrder> given_order,
                    const DateOrderEvidence& merged_evidence = {})
      : table_(table),
        merged_evidence_(merged_evidence),
        possible_orders_(given_order ? to_mask(*given_order) : merged_evidence.possible_orders),
        has_order_dependent_date_(merged_evidence.has_order_dependent_date) {
    for (Token& token : table.get_tokens(field)) {
      const ParsedCell& parsed = token.parsed;
      if (parsed.type != CellType::date) continue;
      const bool is_order_independent =
          !parsed.is_ambiguous && parsed.interpretation_mask == all_date_orders;
      if (is_order_independent && !parsed.has_short_year) continue;
      tokens_.emplace_back(token);
      has_order_dependent_date_ |= !is_order_independent;
      possible_orders_ &= parsed.interpretation_mask;
      if (possible_orders_ != 0) continue;
      table.reject_token(token, "{} does not have its day and month in the order of {}; correct it",
                         quote(table.get_text(token)),
                         given_order ? make_diagnostic("@date_order") : "the dates above it");
    }
  }

  [[nodiscard]] DateOrderEvidence collect_evidence() const {
    DateOrderEvidence evidence{possible_orders_, has_order_dependent_date_};
    for (std::size_t order = 0; order < evidence.ranges.size(); ++order) {
      if ((possible_orders_ >> order & 1U) == 0) continue;
      for (const Token& token : tokens_) {
        const double days = compute_days(token, 1U << order);
        evidence.ranges[order].extend({days, days});
        if (token.parsed.has_short_year) evidence.short_year_ranges[order].extend({days, days});
      }
    }
    return evidence;
  }

  /// Returns the mask of the only possible order, or 0 if there are several.
  [[nodiscard]] OrderMask get_unique_order() const {
    return std::has_single_bit(possible_orders_) ? possible_orders_ : 0;
  }

  /// Sets the values of the column's date tokens. Returns the order, if it is unique and some date
  /// depends on it.
  std::optional<DateOrder> resolve(std::optional<DateOrder> stored_order,
                                   OrderMask other_column_orders) {
    if (stored_order) prefer_orders(to_mask(*stored_order));
    prefer_orders(other_column_orders);
    // A leading two-digit year is rare, and is kept only if it gives a narrower range of dates.
    const OrderMask year_last = possible_orders_ & ~to_mask(DateOrder::ymd);
    if (has_order_dependent_date_ && year_last != 0 && year_last != possible_orders_ &&
        compute_range_width(to_mask(DateOrder::ymd)) >= compute_range_width(year_last))
      possible_orders_ = year_last;
    const auto ambiguous = std::ranges::find_if(tokens_, [&](const Token& token) {
      const double days = compute_days(token, possible_orders_);
      return days != compute_days(token, std::bit_floor(possible_orders_)) ||
             days !=
                 compute_days(token, possible_orders_ & year_last ? year_last : possible_orders_);
    });
    if (ambiguous != tokens_.end()) resolve_ambiguous_date(*ambiguous);
    for (Token& token : tokens_) token.parsed.value = compute_days(token, possible_orders_);
    check_century();
    if (!has_order_dependent_date_ || get_unique_order() == 0) return std::nullopt;
    return static_cast<DateOrder>(std::countr_zero(possible_orders_));
  }

 private:
  /// Restricts the possible orders to `orders`, unless none would remain.
  void prefer_orders(OrderMask orders) {
    if ((possible_orders_ & orders) != 0) possible_orders_ &= orders;
  }

  /// Returns the value of `token` under the first of `orders`.
  [[nodiscard]] double compute_days(const Token& token, OrderMask orders) const {
    return get_interpreted_value(std::countr_zero(orders), table_.get_text(token), token.parsed);
  }

  [[nodiscard]] double compute_range_width(OrderMask orders) const {
    Interval range = merged_evidence_.ranges[std::countr_zero(orders)];
    for (const Token& token : tokens_)
      range.extend({compute_days(token, orders), compute_days(token, orders)});
    return range.high - range.low;
  }

  /// Applies the convention for dotted dates to `token`, or throws `Error`.
  void resolve_ambiguous_date(const Token& token) {
    const std::string_view text = table_.get_text(token);
    const bool may_start_with_year = (possible_orders_ & to_mask(DateOrder::ymd)) != 0;
    // Dates with points as separators have the day first.
    if (text.find('.') < 3 && !may_start_with_year) return prefer_orders(to_mask(DateOrder::dmy));
    table_.reject_token(token,
                        "no date in the column shows whether {} starts with the {}day or the "
                        "month; add @date_order({}){} or mdy",
                        quote(text), may_start_with_year ? "year, the " : "",
                        may_start_with_year ? "ymd" : "dmy", may_start_with_year ? ", dmy" : "");
  }

  /// Throws `Error` if two-digit years seem to cross `first_short_year`, where consecutive years
  /// are read 99 years apart.
  void check_century() const {
    constexpr double days_per_year = 365.25;
    // Few real columns have years both before the first limit and after the second.
    constexpr double early_year_limit = 1990;
    constexpr double late_year_limit = 2035;
    const auto to_year = [](double days) { return 1970 + days / days_per_year; };
    const Interval merged_range =
        merged_evidence_.short_year_ranges[std::countr_zero(possible_orders_)];
    bool has_early_year = to_year(merged_range.low) < early_year_limit;
    const Token* late_token = nullptr;
    for (const Token& token : tokens_) {
      if (!token.parsed.has_short_year) continue;
      has_early_year |= to_year(token.parsed.value) < early_year_limit;
      if (!late_token && to_year(token.parsed.value) > late_year_limit) late_token = &token;
    }
    if (!late_token || !has_early_year) return;
    table_.reject_token(*late_token, "the century of {} is ambiguous; write the years in full",
                        quote(table_.get_text(*late_token)));
  }

  Table& table_;
  DateOrderEvidence merged_evidence_;
  /// Only the dates that have a two-digit year or depend on the order.
  std::vector<std::reference_wrapper<Token>> tokens_;
  OrderMask possible_orders_;
  bool has_order_dependent_date_;
};

}  // namespace

void DateOrderEvidence::merge(const DateOrderEvidence& other) {
  if ((possible_orders & other.possible_orders) != 0) possible_orders &= other.possible_orders;
  has_order_dependent_date |= other.has_order_dependent_date;
  for (std::size_t order = 0; order < ranges.size(); ++order) {
    ranges[order].extend(other.ranges[order]);
    short_year_ranges[order].extend(other.short_year_ranges[order]);
  }
}

std::vector<DateOrderEvidence> collect_date_order_evidence(Table& table,
                                                           std::span<const Column> columns,
                                                           const Options& options) {
  std::vector<DateOrderEvidence> evidence(columns.size());
  for (const std::size_t field : find_fields(columns, ColumnKind::date))
    evidence[field] = DateOrderResolver(table, field, options.date_order).collect_evidence();
  return evidence;
}

void resolve_date_order(Table& table, std::span<Column> columns, const Options& options,
                        std::span<const DateOrderEvidence> merged_evidence) {
  std::vector<std::pair<Column*, DateOrderResolver>> resolvers;
  OrderMask unique_orders = 0;
  for (const std::size_t field : find_fields(columns, ColumnKind::date)) {
    const DateOrderEvidence evidence =
        merged_evidence.empty() ? DateOrderEvidence() : merged_evidence[field];
    resolvers.emplace_back(&columns[field],
                           DateOrderResolver(table, field, options.date_order, evidence));
    unique_orders |= resolvers.back().second.get_unique_order();
  }
  for (auto& [column, resolver] : resolvers)
    column->date_order = resolver.resolve(column->date_order, unique_orders);
}

}  // namespace gradfit::table
