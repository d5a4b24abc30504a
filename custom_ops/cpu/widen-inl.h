// Loads any element type as float or double lanes.
#if defined(OM_CPU_WIDEN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OM_CPU_WIDEN_INL_H
#undef OM_CPU_WIDEN_INL_H
#else
#define OM_CPU_WIDEN_INL_H
#endif

HWY_BEFORE_NAMESPACE();
namespace ortmetrics::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Half = hwy::float16_t;
using Bfloat = hwy::bfloat16_t;

template <class D, class V>
HWY_INLINE hn::Vec<D> widened(D d, V narrow) {
  using T = hn::TFromV<V>;
  if constexpr (std::is_same_v<T, hn::TFromD<D>>) {
    return narrow;
  } else if constexpr (std::is_same_v<hn::TFromD<D>, double> && !std::is_same_v<T, float>) {
    return hn::PromoteTo(d, widened(hn::Rebind<float, D>(), narrow));
  } else if constexpr (std::is_integral_v<T>) {
    return hn::ConvertTo(d, hn::PromoteTo(hn::Rebind<int32_t, D>(), narrow));
  } else if constexpr (std::is_same_v<T, Half> && HWY_TARGET == HWY_SSE2) {
    // Without F16C, Highway reads infinities and NaNs as finite numbers from 65536 up.
    const auto wide = hn::PromoteTo(d, narrow);
    return hn::Or(wide, hn::IfThenElseZero(hn::Ge(hn::Abs(wide), hn::Set(d, 65536)), hn::Inf(d)));
  } else {
    return hn::PromoteTo(d, narrow);
  }
}

// Reads min(count, lanes) elements; the other lanes are zero.
template <class D, class T>
HWY_INLINE hn::Vec<D> load_widened(D d, const T* from, size_t count) {
  const hn::Rebind<T, D> narrow;
  if (HWY_LIKELY(count >= hn::Lanes(d))) return widened(d, hn::LoadU(narrow, from));
  const hn::Rebind<hwy::MakeUnsigned<T>, D> bits;
  const auto* raw = reinterpret_cast<const hwy::MakeUnsigned<T>*>(from);
  return widened(d, hn::BitCast(narrow, hn::LoadN(bits, raw, count)));
}

}  // namespace ortmetrics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
