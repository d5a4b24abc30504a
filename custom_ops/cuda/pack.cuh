// A few scores held in registers, and what the scans ask of them. Narrow types are compared a
// 32-bit word at a time, or arithmetic would be slower than memory.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cfloat>

#include "core/rank.h"
#include "core/softmax.h"

namespace ortmetrics::cuda {

using Half = __half;
using Bfloat = __nv_bfloat16;

inline constexpr int kVectorBytes = 16;

// One instruction, where the compiler would merge the callers' masks into it and use two.
__device__ inline unsigned majority(unsigned a, unsigned b, unsigned c) {
  unsigned bits;
  asm("lop3.b32 %0, %1, %2, %3, 0xE8;" : "=r"(bits) : "r"(a), "r"(b), "r"(c));
  return bits;
}

// A predicated add, where the compiler would add to a copy and then select.
__device__ inline void count_if(bool condition, unsigned& count) {
  asm("{.reg .pred p; setp.ne.u32 p, %1, 0; @p add.u32 %0, %0, 1;}"
      : "+r"(count)
      : "r"(static_cast<unsigned>(condition)));
}

// Where a pack's scores sit in their row.
struct Span {
  Class first;
  Class step;
};

template <class T, int N>
struct alignas(sizeof(T) * N < kVectorBytes ? sizeof(T) * N : kVectorBytes) Pack {
  static constexpr int kSize = N;
  static constexpr int kWords = sizeof(T) * N / 4;
  static constexpr bool kByWord = sizeof(T) < 4 && kWords > 0;
  using Two = std::conditional_t<std::is_same_v<T, Half>, __half2, __nv_bfloat162>;

  T values[N];

  // `from` must be aligned as the pack is.
  __device__ static Pack load(const T* from) {
    using Bits = std::conditional_t<sizeof(Pack) == 16, uint4, uint2>;
    if constexpr (sizeof(Pack) == sizeof(Bits)) {
      const Bits bits = __ldg(reinterpret_cast<const Bits*>(from));
      Pack pack;
      memcpy(&pack, &bits, sizeof(pack));
      return pack;
    } else {
      return *reinterpret_cast<const Pack*>(from);
    }
  }

  __device__ Real<T> operator[](int i) const { return static_cast<Real<T>>(values[i]); }

  template <class Word = unsigned>
  __device__ Word word(int i) const {
    Word bits;
    memcpy(&bits, reinterpret_cast<const char*>(values) + (4 * i), 4);
    return bits;
  }

  // Fills in `above` and `equal`.
  __device__ Standing compare(T target) const {
    Class above = 0;
    Class equal = 0;
    if constexpr (kByWord && sizeof(T) == 2) {
      constexpr int kCountHalves = 0x00FF00FF;  // -1 times each half's mask of -1
      const Two targets{target, target};
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        above = __dp4a(static_cast<int>(__hgt2_mask(word<Two>(i), targets)), kCountHalves,
                       static_cast<int>(above));
        equal = __dp4a(static_cast<int>(__heq2_mask(word<Two>(i), targets)), kCountHalves,
                       static_cast<int>(equal));
      }
    } else if constexpr (kByWord) {
      // x > t when x + ~t carries out of its byte: the majority of the top bits and the low carry.
      constexpr unsigned kEachByte = 0x01010101U;
      constexpr unsigned kTops = 0x80 * kEachByte;
      constexpr unsigned kBias = std::is_signed_v<T> ? kTops : 0;
      const unsigned flipped = ~(static_cast<uint8_t>(target) * kEachByte) ^ kBias;
      const auto carries = [&](unsigned top, unsigned low) {
        return majority(top, flipped & kTops, low);
      };
      unsigned greater = 0;
      unsigned at_least = 0;
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        const unsigned top = (word(i) ^ kBias) & kTops;
        const unsigned low = (word(i) & ~kTops) + (flipped & ~kTops);
        greater = __dp4a(carries(top, low), kEachByte, greater);
        at_least = __dp4a(carries(top, low + kEachByte), kEachByte, at_least);
      }
      above = greater / 0x80;
      equal = (at_least - greater) / 0x80;
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        count_if(values[i] > target, above);
        count_if(values[i] == target, equal);
      }
    }
    return {above, equal};
  }

  // Non-zero if there is a NaN, or with `finite_only` an infinity.
  __device__ Class unusable(bool finite_only) const {
    Class found = 0;
    if constexpr (kByWord && sizeof(T) == 2) {
      // Adding this carries into a half's sign bit exactly when its magnitude is over the limit.
      constexpr unsigned kInfinity = std::is_same_v<T, Half> ? 0x7C00U : 0x7F80U;
      const unsigned headroom = (0x7FFFU - kInfinity + finite_only) * 0x00010001U;
#pragma unroll
      for (int i = 0; i < kWords; ++i) found |= (word(i) & 0x7FFF7FFFU) + headroom;
      found &= 0x80008000U;
    } else if constexpr (!std::is_integral_v<T>) {
      const Real<T> limit = !finite_only ? INFINITY : sizeof(T) == 8 ? DBL_MAX : FLT_MAX;
      bool usable = true;
#pragma unroll
      for (int i = 0; i < N; ++i) usable &= std::fabs((*this)[i]) <= limit;
      found = !usable;
    }
    return found;
  }

  __device__ Real<T> peak() const {
    if constexpr (kByWord && sizeof(T) == 2) {
      Two top = word<Two>(0);
#pragma unroll
      for (int i = 1; i < kWords; ++i) top = __hmax2(top, word<Two>(i));
      return std::fmax(__low2float(top), __high2float(top));
    } else {
      Real<T> top = (*this)[0];
#pragma unroll
      for (int i = 1; i < N; ++i) top = std::fmax(top, (*this)[i]);
      return top;
    }
  }

  __device__ Class index_of(Real<T> score, Span span) const {
    Class position = N - 1;
#pragma unroll
    for (int i = N - 2; i >= 0; --i) position = (*this)[i] == score ? i : position;
    return span.first + (position * span.step);
  }
};

}  // namespace ortmetrics::cuda
