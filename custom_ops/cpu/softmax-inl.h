// The argmax, log-sum-exp and KL divergence of a piece. The piece is in cache, so finding the
// peak first is cheaper than rescaling as it moves.
#if defined(OM_CPU_SOFTMAX_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OM_CPU_SOFTMAX_INL_H
#undef OM_CPU_SOFTMAX_INL_H
#else
#define OM_CPU_SOFTMAX_INL_H
#endif

#include "cpu/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortmetrics::cpu::HWY_NAMESPACE {

template <class R>
struct SoftmaxLanes {
  using D = hn::ScalableTag<R>;
  using V = hn::Vec<D>;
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

  static HWY_INLINE V log_weights(V scores, V peak, bool probabilities) {
    const D d;
    V logs = hn::Sub(scores, peak);
    if (probabilities) {
      const V ratio = hn::Div(scores, peak);
      const V outside = hn::IfThenElse(hn::Eq(ratio, hn::Zero(d)), minus_infinity(), hn::NaN(d));
      logs = hn::IfThenElse(hn::Gt(ratio, hn::Zero(d)), hn::Log(d, ratio), outside);
    }
    return hn::IfThenZeroElse(hn::Eq(scores, peak), logs);
  }

  struct AllLanes {
    static HWY_INLINE V load(const Panel<R>& /*panel*/, const R* from) {
      return hn::LoadU(D(), from);
    }
    static HWY_INLINE V keep(V values) { return values; }
  };

  struct FirstLanes {
    static HWY_INLINE V load(const Panel<R>& panel, const R* from) {
      return load_widened(D(), from, panel.end - from);
    }
    HWY_INLINE V keep(V values) const { return hn::IfThenElseZero(hn::FirstN(D(), count), values); }

    int count;
  };

  // Lane sums of a Divergence.
  struct Cross {
    // Written out, because an implicit constructor is compiled for the baseline.
    HWY_INLINE Cross()
        : reference(hn::Zero(D())), candidate(reference), cross(reference), nans(reference) {}

    V reference;
    V candidate;
    V cross;
    V nans;

    template <class Lanes>
    HWY_INLINE void add(V a, V a_peak, V b, V b_peak, bool probabilities, Lanes lanes) {
      const V a_log = log_weights(a, a_peak, probabilities);
      const V b_log = log_weights(b, b_peak, probabilities);
      const V weight = weights(a_log);
      const V term = hn::Mul(weight, hn::Sub(a_log, b_log));
      reference = hn::Add(reference, lanes.keep(weight));
      candidate = hn::Add(candidate, lanes.keep(weights(b_log)));
      cross = hn::Add(cross, lanes.keep(hn::IfThenZeroElse(hn::Eq(a_log, minus_infinity()), term)));
      nans = hn::Or(nans, lanes.keep(hn::VecFromMask(D(), hn::IsEitherNaN(a_log, b_log))));
    }
  };

  // Calls visit(offset, lanes) for each vector of a row.
  template <class Visit>
  static HWY_INLINE void for_vectors(int count, Lookahead& lookahead, Visit visit) {
    constexpr int kStep = 16 * kLanes;
    int j = 0;
    for (; j + kStep <= count; j += kStep) {
      lookahead.advance(kStep);
      for (int k = j; k < j + kStep; k += kLanes) visit(k, AllLanes());
    }
    lookahead.advance(count - j);
    for (; j + kLanes <= count; j += kLanes) visit(j, AllLanes());
    if (j < count) visit(j, FirstLanes{count - j});
  }

  // The peak of row i and `so_far` together, with no sum.
  static HWY_INLINE Softmax<R> peak_along(const Panel<R>& panel, int i, const Piece& piece,
                                          const Softmax<R>& so_far) {
    const D d;
    const R* row = panel.line(i);
    V even = minus_infinity();
    V odd = even;
    int j = 0;
    for (; j + (2 * kLanes) <= piece.classes; j += 2 * kLanes) {
      even = hn::Max(even, hn::LoadU(d, row + j));
      odd = hn::Max(odd, hn::LoadU(d, row + j + kLanes));
    }
    for (; j < piece.classes; j += kLanes) {
      even = hn::IfThenElse(hn::FirstN(d, piece.classes - j),
                            hn::Max(even, FirstLanes::load(panel, row + j)), even);
    }
    const R peak = hn::ReduceMax(d, hn::Max(even, odd));
    if (so_far.loses_to(peak, piece.first_class)) {
      for (j = 0; j < piece.classes; j += kLanes) {
        const intptr_t lane =
            hn::FindFirstTrue(d, hn::Eq(FirstLanes::load(panel, row + j), hn::Set(d, peak)));
        if (lane >= 0) return {peak, static_cast<Class>(piece.first_class + j + lane), 0};
      }
    }
    return {so_far.peak, so_far.peak_index, 0};
  }

  // The peaks of the rows in one vector's lanes.
  struct Peaks {
    HWY_INLINE Peaks(const Panel<R>& panel, int i, const Piece& piece)
        : values(hn::Load(D(), panel.data + i)), first_class(piece.first_class) {
      const D d;
      V at = hn::Zero(d);
      V index = at;
      for (int c = 1; c < piece.classes; ++c) {
        const V scores = hn::Load(d, panel.line(c) + i);
        index = hn::Add(index, hn::Set(d, 1));
        at = hn::IfThenElse(hn::Gt(scores, values), index, at);
        values = hn::Max(scores, values);
      }
      hn::Store(values, d, peak);
      hn::Store(at, d, peak_index);
    }

    HWY_INLINE Softmax<R> with_sum(int lane, R sum) const {
      return {peak[lane], first_class + static_cast<int>(peak_index[lane]),
              static_cast<float>(sum)};
    }

    V values;
    HWY_ALIGN R peak[kLanes];
    HWY_ALIGN R peak_index[kLanes];
    Class first_class;
  };
};

// Adds a piece to each row's softmax. Rows where `wanted(i)` is false may be skipped.
template <class R, class Wanted>
void add_softmax(const Panel<R> panel, const Plan& plan, const Piece piece, bool needs_sum,
                 Wanted wanted, Lookahead& lookahead, Softmax<R>* rows) {
  using L = SoftmaxLanes<R>;
  const typename L::D d;
  if (plan.across) {
    for (int i = 0; i < piece.rows; i += L::kLanes) {
      lookahead.advance(piece.classes * L::kLanes);
      const typename L::Peaks peaks(panel, i, piece);
      auto sum = hn::Zero(d);
      for (int c = 0; needs_sum && c < piece.classes; ++c) {
        const auto scores = hn::Load(d, panel.line(c) + i);
        sum = hn::Add(sum, L::weights(L::log_weights(scores, peaks.values, false)));
      }
      HWY_ALIGN R sums[L::kLanes];
      hn::Store(sum, d, sums);
      for (int lane = 0; lane < L::kLanes; ++lane) {
        const Softmax<R> part = peaks.with_sum(lane, sums[lane]);
        piece.first_class == 0 ? void(rows[i + lane] = part) : rows[i + lane].merge(part);
      }
    }
    return;
  }
  for (int i = 0; i < piece.rows; ++i) {
    if (!wanted(i)) continue;
    const Softmax<R> top = L::peak_along(panel, i, piece, rows[i]);
    rows[i].rebase(top.peak, top.peak_index);
    if (!needs_sum) continue;
    const auto peak = hn::Set(d, top.peak);
    const R* row = panel.line(i);
    auto sum = hn::Zero(d);
    L::for_vectors(piece.classes, lookahead, [&](int j, auto lanes) HWY_ATTR {
      const auto logs = L::log_weights(lanes.load(panel, row + j), peak, false);
      sum = hn::Add(sum, lanes.keep(L::weights(logs)));
    });
    rows[i].sum += static_cast<float>(hn::ReduceSum(d, sum));
  }
}

template <class R>
void add_divergence(const Panel<R> a, const Panel<R> b, const Plan& plan, const Piece piece,
                    bool probabilities, Lookahead& a_lookahead, Lookahead& b_lookahead,
                    Divergence<R>* rows) {
  using L = SoftmaxLanes<R>;
  const typename L::D d;
  if (plan.across) {
    for (int i = 0; i < piece.rows; i += L::kLanes) {
      a_lookahead.advance(piece.classes * L::kLanes);
      b_lookahead.advance(piece.classes * L::kLanes);
      const typename L::Peaks a_peaks(a, i, piece);
      const typename L::Peaks b_peaks(b, i, piece);
      typename L::Cross lanes;
      for (int c = 0; c < piece.classes; ++c) {
        lanes.add(hn::Load(d, a.line(c) + i), a_peaks.values, hn::Load(d, b.line(c) + i),
                  b_peaks.values, probabilities, typename L::AllLanes());
      }
      HWY_ALIGN R sums[4][L::kLanes];
      hn::Store(lanes.reference, d, sums[0]);
      hn::Store(lanes.candidate, d, sums[1]);
      hn::Store(lanes.cross, d, sums[2]);
      hn::Store(lanes.nans, d, sums[3]);
      for (int lane = 0; lane < L::kLanes; ++lane) {
        const Divergence<R> part{a_peaks.with_sum(lane, sums[0][lane]),
                                 b_peaks.with_sum(lane, sums[1][lane]),
                                 static_cast<float>(sums[2][lane]), sums[3][lane] != 0};
        piece.first_class == 0 ? void(rows[i + lane] = part)
                               : rows[i + lane].merge(part, probabilities);
      }
    }
    return;
  }
  for (int i = 0; i < piece.rows; ++i) {
    Divergence<R>& row = rows[i];
    row.rebase(L::peak_along(a, i, piece, row.reference), L::peak_along(b, i, piece, row.candidate),
               probabilities);
    const auto a_peak = hn::Set(d, row.reference.peak);
    const auto b_peak = hn::Set(d, row.candidate.peak);
    typename L::Cross lanes;
    L::for_vectors(piece.classes, a_lookahead, [&](int j, auto valid) HWY_ATTR {
      if (j % (16 * L::kLanes) == 0)
        b_lookahead.advance(std::min(16 * L::kLanes, piece.classes - j));
      lanes.add(valid.load(a, a.line(i) + j), a_peak, valid.load(b, b.line(i) + j), b_peak,
                probabilities, valid);
    });
    row.reference.sum += static_cast<float>(hn::ReduceSum(d, lanes.reference));
    row.candidate.sum += static_cast<float>(hn::ReduceSum(d, lanes.candidate));
    row.cross += static_cast<float>(hn::ReduceSum(d, lanes.cross));
    row.has_nan |= hn::ReduceSum(d, lanes.nans) != 0;
  }
}

}  // namespace ortmetrics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
