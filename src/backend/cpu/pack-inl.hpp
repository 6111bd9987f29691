// Highway includes this file once per instruction set, so the include guard toggles.
#if defined(GRADFIT_BACKEND_CPU_PACK_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADFIT_BACKEND_CPU_PACK_INL_HPP
#undef GRADFIT_BACKEND_CPU_PACK_INL_HPP
#else
#define GRADFIT_BACKEND_CPU_PACK_INL_HPP
#endif

#include <hwy/contrib/math/math-inl.h>

#include <algorithm>

#include "backend/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradfit::backend::HWY_NAMESPACE {

/// A SIMD vector with the operators and functions that the loss templates require of `Number`.
struct Pack {
  HWY_INLINE explicit Pack(Vec vector) : raw(vector) {}
  HWY_INLINE explicit Pack(double value) : raw(broadcast(value)) {}
  Vec raw;
};

HWY_INLINE Pack operator+(Pack left, Pack right) { return Pack(Add(left.raw, right.raw)); }
HWY_INLINE Pack operator-(Pack left, Pack right) { return Pack(Sub(left.raw, right.raw)); }
HWY_INLINE Pack operator*(Pack left, Pack right) { return Pack(Mul(left.raw, right.raw)); }
HWY_INLINE Pack operator/(Pack left, Pack right) { return Pack(Div(left.raw, right.raw)); }
HWY_INLINE Pack abs(Pack value) { return Pack(Abs(value.raw)); }
HWY_INLINE Pack max(Pack left, Pack right) { return Pack(Max(left.raw, right.raw)); }
HWY_INLINE Pack min(Pack left, Pack right) { return Pack(Min(left.raw, right.raw)); }
HWY_INLINE Pack log(Pack value) { return Pack(hn::Log(tag, value.raw)); }
HWY_INLINE Pack log1p(Pack value) { return Pack(hn::Log1p(tag, value.raw)); }
HWY_INLINE Pack select_if_negative(Pack test, Pack if_true, Pack if_false) {
  return Pack(IfThenElse(Lt(test.raw, Zero(tag)), if_true.raw, if_false.raw));
}

HWY_INLINE Pack exp(Pack value) {
  // Below this a weighted result would be subnormal, which is slow and too small to matter.
  const Vec min_exponent = broadcast(-650);
  const Vec max_exponent = broadcast(706);  // Highway's limit.
  const Vec result =
      IfThenElseZero(Gt(value.raw, min_exponent), hn::Exp(tag, Max(value.raw, min_exponent)));
  // Highway returns 0 for NaN, which would look like a perfect fit, so propagate NaN explicitly.
  return Pack(IfThenElse(Le(value.raw, max_exponent), result, Add(value.raw, broadcast(HUGE_VAL))));
}

/// Two `Pack`s, if they fit in a cache line. A loss is a long dependency chain, and interleaving
/// two of them hides its latency.
struct WidePack {
  static constexpr std::size_t size = std::min(2 * lanes, cache_line_doubles);

  HWY_INLINE WidePack(Pack low, Pack high) : low(low), high(high) {}
  HWY_INLINE explicit WidePack(double value) : low(value), high(value) {}

  /// If only one `Pack` fits, `high` is a copy that is never stored.
  static HWY_INLINE WidePack load_from(const double* values) {
    return {Pack(load(values)), Pack(load(values + size - lanes))};
  }
  HWY_INLINE void store_to(double* values) const {
    store(low.raw, values);
    if (size > lanes) store(high.raw, values + lanes);
  }
  [[nodiscard]] HWY_INLINE Vec add_halves() const {
    return size > lanes ? Add(low.raw, high.raw) : low.raw;
  }

  Pack low;
  Pack high;
};

HWY_INLINE WidePack operator+(WidePack left, WidePack right) {
  return {left.low + right.low, left.high + right.high};
}
HWY_INLINE WidePack operator-(WidePack left, WidePack right) {
  return {left.low - right.low, left.high - right.high};
}
HWY_INLINE WidePack operator*(WidePack left, WidePack right) {
  return {left.low * right.low, left.high * right.high};
}
HWY_INLINE WidePack operator/(WidePack left, WidePack right) {
  return {left.low / right.low, left.high / right.high};
}
HWY_INLINE WidePack max(WidePack left, WidePack right) {
  return {max(left.low, right.low), max(left.high, right.high)};
}
HWY_INLINE WidePack min(WidePack left, WidePack right) {
  return {min(left.low, right.low), min(left.high, right.high)};
}
HWY_INLINE WidePack abs(WidePack value) { return {abs(value.low), abs(value.high)}; }
HWY_INLINE WidePack log(WidePack value) { return {log(value.low), log(value.high)}; }
HWY_INLINE WidePack log1p(WidePack value) { return {log1p(value.low), log1p(value.high)}; }
HWY_INLINE WidePack exp(WidePack value) { return {exp(value.low), exp(value.high)}; }
HWY_INLINE WidePack select_if_negative(WidePack test, WidePack if_true, WidePack if_false) {
  return {select_if_negative(test.low, if_true.low, if_false.low),
          select_if_negative(test.high, if_true.high, if_false.high)};
}

}  // namespace gradfit::backend::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
