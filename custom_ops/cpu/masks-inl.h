// Turns a comparison's mask into a number. Kernels must use these, and not Highway's own.
#if defined(OM_CPU_MASKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OM_CPU_MASKS_INL_H
#undef OM_CPU_MASKS_INL_H
#else
#define OM_CPU_MASKS_INL_H
#endif

#include "cpu/widen-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortmetrics::cpu::HWY_NAMESPACE {

// GCC 12 to 14 can spill an AVX-512 comparison as 16 bits and reload it as 64 (GCC bug 117159).
// They do not if the mask's origin is hidden.
template <class Mask>
HWY_INLINE Mask opaque(Mask mask) {
#if HWY_TARGET == HWY_AVX3
  asm("" : "+k"(mask.raw));
#endif
  return mask;
}

template <class D>
HWY_INLINE size_t count_true(D d, hn::Mask<D> mask) {
  return hn::CountTrue(d, opaque(mask));
}

// -1 if there is none.
template <class D>
HWY_INLINE intptr_t first_true(D d, hn::Mask<D> mask) {
  return hn::FindFirstTrue(d, opaque(mask));
}

}  // namespace ortmetrics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
