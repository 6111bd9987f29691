#include "report/svg/ticks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "report/svg/text.hpp"

namespace gradfit::report {
namespace {

int get_decimal_exponent(double value) {
  return static_cast<int>(std::floor(std::log10(value) + 1e-9));
}

std::string use_unicode_minus(std::string text) {
  return text.starts_with('-') ? text.replace(0, 1, "−") : text;
}

/// Formats `digit` × 10^`exponent`, in scientific notation if the exponent is large in magnitude.
std::string format_power_of_ten(int exponent, int digit = 1) {
  constexpr int max_fixed_exponent = 4;
  return std::abs(exponent) > max_fixed_exponent
             ? fmt::format("{}e{}", digit, use_unicode_minus(std::to_string(exponent)))
             : fmt::format("{:g}", digit * std::pow(10, exponent));
}

/// Returns ticks at powers of 10, and also at 3 times those if the range is at most 2 decades.
AxisTicks make_logarithmic_ticks(const Axis& axis) {
  constexpr int max_tick_count = 6;
  const int first = get_decimal_exponent(axis.low);
  const int last = get_decimal_exponent(axis.high);
  const int stride = (last - first) / max_tick_count + 1;
  AxisTicks ticks;
  for (int exponent = first; exponent <= last; ++exponent) {
    for (const int digit : {1, 3}) {
      const double value = digit * std::pow(10, exponent);
      const bool is_selected = digit == 1 ? exponent % stride == 0 : last - first <= 2;
      if (is_selected && value >= axis.low && value <= axis.high)
        ticks.entries.push_back({value, format_power_of_ten(exponent, digit)});
    }
  }
  return ticks;
}

/// Returns ticks at the starts of days, months or years. Returns none if the range is under 3 days
/// or too far from 1970.
AxisTicks make_date_ticks(const Axis& axis, double min_spacing_days) {
  namespace chrono = std::chrono;
  constexpr double max_abs_days = 1e6;
  constexpr double days_per_month = 30.5;
  AxisTicks ticks;
  if (axis.high - axis.low < 3 || axis.low < -max_abs_days || axis.high > max_abs_days)
    return ticks;
  const bool is_daily = min_spacing_days < days_per_month / 2;
  int stride = static_cast<int>(std::ceil(min_spacing_days / (is_daily ? 1 : days_per_month)));
  if (!is_daily) stride = stride > 6 ? (stride + 11) / 12 * 12 : stride > 4 ? 6 : stride;
  for (int day = static_cast<int>(std::ceil(axis.low)); day <= axis.high; ++day) {
    const chrono::year_month_day date{chrono::sys_days(chrono::days(day))};
    const auto year = static_cast<int>(date.year());
    const auto month = static_cast<int>(static_cast<unsigned>(date.month()));
    const auto day_of_month = static_cast<unsigned>(date.day());
    if (is_daily ? day % stride != 0 : day_of_month != 1 || (12 * year + month - 1) % stride != 0)
      continue;
    const std::string text = fmt::format("{:04}-{:02}-{:02}", year, month, day_of_month);
    const std::size_t length = is_daily ? 10 : stride < 12 ? 7 : 4;
    ticks.entries.push_back({static_cast<double>(day), text.substr(0, length)});
  }
  return ticks;
}

/// Returns ticks at the multiples of `digit` × 10^`exponent`.
AxisTicks make_linear_ticks(const Axis& axis, int digit, int exponent) {
  constexpr int max_digit_count = 6;
  const double step = digit * std::pow(10, exponent);
  double magnitude = std::max(std::abs(axis.low), std::abs(axis.high));
  AxisTicks ticks;
  double offset = 0;
  // The number of leading digits that all labels would have in common.
  const int common_digit_count = get_decimal_exponent(magnitude) - exponent - 2;
  if (common_digit_count + 2 >= max_digit_count) {
    const double unit = std::pow(10, exponent + 2);
    offset = std::floor(axis.low / unit) * unit;
    magnitude = axis.high - offset;
    ticks.scale_note = fmt::format(
        "above {}", use_unicode_minus(fmt::format("{:.{}g}", offset, common_digit_count + 1)));
  }
  const bool is_scaled =
      get_decimal_exponent(magnitude) >= max_digit_count || exponent < 2 - max_digit_count;
  const int scale =
      is_scaled ? static_cast<int>(std::floor(get_decimal_exponent(magnitude) / 3.0)) * 3 : 0;
  if (scale != 0)
    ticks.scale_note += (ticks.scale_note.empty() ? "× " : ", × ") + format_power_of_ten(scale);
  const double first = std::ceil((axis.low - offset) / step);
  for (int k = 0; (first + k) * step <= axis.high - offset; ++k) {
    const double value = (first + k) * step + 0.0;  // Adding 0 turns −0 into 0.
    ticks.entries.push_back(
        {offset + value, use_unicode_minus(fmt::format("{:.{}f}", value / std::pow(10, scale),
                                                       std::max(0, scale - exponent)))});
  }
  return ticks;
}

}  // namespace

AxisTicks choose_ticks(const Axis& axis, double length, bool is_horizontal) {
  constexpr double min_spacing = 2.6 * font_size;
  AxisTicks ticks;
  for (const std::string& name : axis.names)
    ticks.entries.push_back({static_cast<double>(ticks.entries.size()), name});
  const double range = axis.high - axis.low;
  // Outside these limits, the powers of 10 below would underflow or overflow.
  if (!axis.names.empty() || !(range > 1e-290 && range < 1e300)) return ticks;
  if (axis.is_logarithmic) return make_logarithmic_ticks(axis);
  if (axis.is_date) {
    ticks = make_date_ticks(
        axis, range / length *
                  (is_horizontal ? estimate_text_width("2000-01-01") + font_size : min_spacing));
    if (!ticks.entries.empty()) return ticks;
  }
  const double min_step = range * min_spacing / length;
  for (int exponent = std::max(get_decimal_exponent(min_step), axis.is_whole ? 0 : INT16_MIN);;
       ++exponent) {
    for (const int digit : {1, 2, 5}) {
      const double spacing = digit * std::pow(10, exponent) / range * length;
      if (spacing < min_spacing) continue;
      ticks = make_linear_ticks(axis, digit, exponent);
      const auto is_too_wide = [&](const Tick& tick) {
        return estimate_text_width(tick.label) + 1.5 * font_size > spacing;
      };
      if (!is_horizontal || std::ranges::none_of(ticks.entries, is_too_wide)) return ticks;
    }
  }
}

}  // namespace gradfit::report
