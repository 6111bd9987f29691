// Highway includes this file once per instruction set, so the include guard toggles.
#if defined(GRADFIT_BACKEND_CPU_SIMD_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef GRADFIT_BACKEND_CPU_SIMD_INL_HPP
#undef GRADFIT_BACKEND_CPU_SIMD_INL_HPP
#else
#define GRADFIT_BACKEND_CPU_SIMD_INL_HPP
#endif

#include <hwy/highway.h>

#include "core/padded.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradfit::backend::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::CappedTag<double, cache_line_doubles>;
using Vec = hn::Vec<Tag>;
constexpr Tag tag;
constexpr std::size_t lanes = hn::MaxLanes(tag);

HWY_INLINE Vec load(const double* values) { return hn::LoadU(tag, values); }
HWY_INLINE Vec load(const float* values) {
  return hn::PromoteTo(tag, hn::LoadU(hn::Rebind<float, Tag>(), values));
}
HWY_INLINE void store(Vec vector, double* values) { hn::StoreU(vector, tag, values); }
HWY_INLINE Vec broadcast(double value) { return hn::Set(tag, value); }
HWY_INLINE double sum_lanes(Vec vector) { return hn::GetLane(hn::SumOfLanes(tag, vector)); }
HWY_INLINE double max_lane(Vec vector) { return hn::GetLane(hn::MaxOfLanes(tag, vector)); }

}  // namespace gradfit::backend::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
