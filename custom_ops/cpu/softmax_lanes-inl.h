// The vector arithmetic of a softmax, on scores of any type widened to R.
#if defined(OM_CPU_SOFTMAX_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OM_CPU_SOFTMAX_LANES_INL_H
#undef OM_CPU_SOFTMAX_LANES_INL_H
#else
#define OM_CPU_SOFTMAX_LANES_INL_H
#endif

#include "cpu/masks-inl.h"
#include "cpu/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortmetrics::cpu::HWY_NAMESPACE {

template <class R>
struct SoftmaxLanes {
  using D = hn::ScalableTag<R>;
  using V = hn::Vec<D>;
  using Indices = hn::RebindToUnsigned<D>;
  static constexpr int kLanes = HWY_MAX_LANES_D(D);

  static HWY_INLINE V minus_infinity() { return hn::Neg(hn::Inf(D())); }

  // exp(x) for x <= 0, within 2e-7 and in half the instructions of Highway's general one.
  static HWY_INLINE V weights(V x) {
    const D d;
    if constexpr (std::is_same_v<R, double>) {
      return hn::Exp(d, x);
    } else {
      const V shifter = hn::Set(d, 0x1.8p23F + 127);  // leaves a biased exponent in the low bits
      x = hn::Max(x, hn::Set(d, -88));                // where that exponent is 0, and so the result
      const V shifted = hn::MulAdd(x, hn::Set(d, 1.44269504F), shifter);
      const V r = hn::NegMulAdd(hn::Sub(shifted, shifter), hn::Set(d, 0.693147181F), x);
      V series = hn::Set(d, 0.00829031464F);
      for (const float term : {0.0418979303F, 0.166676362F, 0.499991495F, 0.999999707F, 1.0F}) {
        series = hn::MulAdd(series, r, hn::Set(d, term));
      }
      const hn::RebindToUnsigned<D> bits;
      return hn::Mul(series, hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(bits, shifted))));
    }
  }

  static HWY_INLINE V log_weights(V scores, V peak) {
    return hn::IfThenZeroElse(hn::Eq(scores, peak), hn::Sub(scores, peak));
  }

  // Of logits whose peak is finite.
  static HWY_INLINE V finite_gaps(V scores, V peak) {
    const V scale = hn::Set(D(), kGapScale);
    return hn::MulSub(scores, scale, hn::Mul(peak, scale));
  }

  // As gap_of, but a NaN stays one.
  static HWY_INLINE V gaps(V scores, V peak, bool probabilities) {
    const V scaled = probabilities ? hn::Mul(log_ratios(scores, peak), hn::Set(D(), kGapScale))
                                   : finite_gaps(scores, peak);
    return hn::IfThenZeroElse(hn::Eq(scores, peak), scaled);
  }

  static HWY_INLINE V weights_of_gaps(V gaps) {
    return weights(hn::Mul(gaps, hn::Set(D(), 1 / kGapScale)));
  }

  static HWY_INLINE V log_ratios(V scores, V peak) {
    const D d;
    const V ratio = hn::Div(scores, peak);
    const V outside = hn::IfThenElse(hn::Eq(ratio, hn::Zero(d)), minus_infinity(), hn::NaN(d));
    const V logs = hn::IfThenElse(hn::Gt(ratio, hn::Zero(d)), hn::Log(d, ratio), outside);
    const auto unnormalized = hn::And(hn::Gt(peak, hn::Set(d, 1)), hn::IsFinite(peak));
    if (HWY_LIKELY(hn::AllFalse(d, unnormalized))) return logs;
    const auto tiny = hn::And(hn::Gt(scores, hn::Zero(d)),
                              hn::Lt(ratio, hn::Set(d, std::numeric_limits<R>::min())));
    const auto underflows = hn::And(unnormalized, tiny);
    if (hn::AllFalse(d, underflows)) return logs;
    return hn::IfThenElse(underflows, hn::Sub(hn::Log(d, scores), hn::Log(d, peak)), logs);
  }

  struct AllLanes {
    template <class T>
    static HWY_INLINE V load(const Panel<T>& /*panel*/, const T* from) {
      return load_widened(D(), from, kLanes);
    }
    static HWY_INLINE V keep(V values) { return values; }
  };

  struct FirstLanes {
    template <class T>
    static HWY_INLINE V load(const Panel<T>& panel, const T* from) {
      return load_widened(D(), from, panel.end - from);
    }
    HWY_INLINE V keep(V values) const { return hn::IfThenElseZero(hn::FirstN(D(), count), values); }

    int count;
  };

  // Calls visit(offset, lanes) for each vector of `count` elements.
  template <class Visit>
  static HWY_INLINE void for_vectors(int count, Visit visit) {
    int j = 0;
    for (; j + kLanes <= count; j += kLanes) visit(j, AllLanes());
    if (j < count) visit(j, FirstLanes{count - j});
  }

  // The peak of row i and `so_far` together, with no sum.
  template <class T>
  static HWY_INLINE Softmax<R> peak_along(const Panel<T>& panel, int i, const Piece& piece,
                                          const Softmax<R>& so_far) {
    const D d;
    const T* row = panel.line(i);
    V even = minus_infinity();
    V odd = even;
    int j = 0;
    for (; j + (2 * kLanes) <= piece.classes; j += 2 * kLanes) {
      even = hn::Max(even, AllLanes::load(panel, row + j));
      odd = hn::Max(odd, AllLanes::load(panel, row + j + kLanes));
    }
    for (; j < piece.classes; j += kLanes) {
      even = hn::IfThenElse(hn::FirstN(d, piece.classes - j),
                            hn::Max(even, FirstLanes::load(panel, row + j)), even);
    }
    const R peak = hn::ReduceMax(d, hn::Max(even, odd));
    if (so_far.loses_to(peak, piece.first_class)) {
      const auto has_peak = [&](int at) HWY_ATTR {
        return hn::Eq(AllLanes::load(panel, row + at), hn::Set(d, peak));
      };
      for (j = 0; j + (4 * kLanes) <= piece.classes; j += 4 * kLanes) {
        const auto first_half = hn::Or(has_peak(j), has_peak(j + kLanes));
        const auto second_half = hn::Or(has_peak(j + (2 * kLanes)), has_peak(j + (3 * kLanes)));
        if (!hn::AllFalse(d, hn::Or(first_half, second_half))) break;
      }
      for (; j < piece.classes; j += kLanes) {
        const intptr_t lane =
            first_true(d, hn::Eq(FirstLanes::load(panel, row + j), hn::Set(d, peak)));
        if (lane >= 0) return {peak, static_cast<Class>(piece.first_class + j + lane), 0};
      }
    }
    return {so_far.peak, so_far.peak_index, 0};
  }

  // The peaks of the rows in one vector's lanes, and their classes within the piece.
  struct Peaks {
    // Written out, because an implicit constructor is compiled for the baseline.
    HWY_INLINE Peaks() : values(minus_infinity()), classes(hn::Zero(Indices())) {}

    // Takes in classes [begin, end) of the rows from `row` on.
    template <class T, class Lanes>
    HWY_INLINE void add(const Panel<T>& panel, int row, int begin, int end, Lanes lanes) {
      const Indices indices;
      auto index = hn::Set(indices, begin);
      const T* line = panel.line(begin) + row;
      for (int c = begin; c < end; ++c, line += panel.stride) {
        const V scores = lanes.load(panel, line);
        classes = hn::IfThenElse(hn::RebindMask(indices, hn::Gt(scores, values)), index, classes);
        values = hn::Max(scores, values);
        index = hn::Add(index, hn::Set(indices, 1));
      }
    }

    V values;
    hn::Vec<Indices> classes;
  };
};

// One array for each field, so that loops over rows vectorize.
template <class R, int kRows>
struct Softmaxes {
  using L = SoftmaxLanes<R>;

  HWY_INLINE Softmax<R> operator[](int i) const {
    return {peak[i], static_cast<Class>(peak_index[i]), static_cast<float>(sum[i])};
  }

  // A piece's result, whose classes count from the piece's first.
  HWY_INLINE Softmax<R> shifted(int i, Class first_class) const {
    Softmax<R> softmax = (*this)[i];
    softmax.peak_index += first_class;
    return softmax;
  }

  HWY_INLINE void set(int i, const Softmax<R>& softmax) {
    peak[i] = softmax.peak;
    peak_index[i] = softmax.peak_index;
    sum[i] = softmax.sum;
  }

  HWY_INLINE void add(int i, const Softmax<R>& part) {
    Softmax<R> merged = (*this)[i];
    merged.merge(part);
    set(i, merged);
  }

  HWY_INLINE void store(int i, const typename L::Peaks& peaks, typename L::V sums) {
    hn::Store(peaks.values, typename L::D(), peak + i);
    hn::Store(peaks.classes, typename L::Indices(), peak_index + i);
    hn::Store(sums, typename L::D(), sum + i);
  }

  static constexpr int kRoom = kRows + (kLineBytes / sizeof(R));  // staggers the fields' cache sets
  alignas(kLineBytes) R peak[kRoom];
  alignas(kLineBytes) hwy::MakeUnsigned<R> peak_index[kRoom];
  alignas(kLineBytes) R sum[kRoom];
};

}  // namespace ortmetrics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
