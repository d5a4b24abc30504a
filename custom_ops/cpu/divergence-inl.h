// Both argmaxes, both log-sum-exps and the cross term of a piece.
#if defined(OM_CPU_DIVERGENCE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OM_CPU_DIVERGENCE_INL_H
#undef OM_CPU_DIVERGENCE_INL_H
#else
#define OM_CPU_DIVERGENCE_INL_H
#endif

#include "cpu/softmax_lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortmetrics::cpu::HWY_NAMESPACE {

// Lane sums of a Divergence.
template <class R>
struct Cross {
  using L = SoftmaxLanes<R>;
  using D = typename L::D;
  using V = typename L::V;

  // Written out, because an implicit constructor is compiled for the baseline.
  HWY_INLINE Cross()
      : reference(hn::Zero(D())), candidate(reference), cross(reference), nans(reference) {}

  V reference;
  V candidate;
  V cross;
  V nans;

  // Calls visit(gaps) with the function that takes scores and their peak to gaps.
  template <class Visit>
  static HWY_INLINE void with_gaps(V a_peak, V b_peak, bool probabilities, Visit visit) {
    if (!probabilities && hn::AllTrue(D(), hn::And(hn::IsFinite(a_peak), hn::IsFinite(b_peak)))) {
      visit([](V scores, V peak) HWY_ATTR { return L::finite_gaps(scores, peak); });
    } else {
      visit([=](V scores, V peak) HWY_ATTR { return L::gaps(scores, peak, probabilities); });
    }
  }

  template <class Lanes>
  HWY_INLINE void add(V a_gap, V b_gap, Lanes lanes) {
    const V weight = lanes.keep(L::weights_of_gaps(a_gap));
    const V apart = hn::IfThenZeroElse(hn::Eq(a_gap, L::minus_infinity()), hn::Sub(a_gap, b_gap));
    reference = hn::Add(reference, weight);
    candidate = hn::Add(candidate, lanes.keep(L::weights_of_gaps(b_gap)));
    cross = hn::MulAdd(weight, lanes.keep(apart), cross);
    nans = hn::Or(nans, lanes.keep(hn::VecFromMask(D(), hn::IsEitherNaN(a_gap, b_gap))));
  }
};

// One of a Divergence's two tensors.
template <class R>
struct Input {
  Panel<R> panel;
  Lookahead lookahead;
};

// One array for each field, so that loops over rows vectorize.
template <class R>
struct Divergences {
  HWY_INLINE Divergence<R> operator[](int i) const {
    return {reference[i], candidate[i], cross[i], nans[i] != 0};
  }

  HWY_INLINE void set(int i, const Divergence<R>& row) {
    reference.set(i, row.reference);
    candidate.set(i, row.candidate);
    cross[i] = row.cross;
    nans[i] = static_cast<R>(row.has_nan);
  }

  HWY_INLINE void add(int i, const Divergence<R>& part, bool probabilities) {
    Divergence<R> merged = (*this)[i];
    merged.merge(part, probabilities);
    set(i, merged);
  }

  Softmaxes<R, kPackedRows> reference;
  Softmaxes<R, kPackedRows> candidate;
  alignas(kLineBytes) R cross[kPackedRows];
  alignas(kLineBytes) R nans[kPackedRows];
};

// Sets `rows` to the piece's own.
template <class R>
HWY_FLATTEN void divergence_across(const Input<R> a, const Input<R> b, const Piece piece,
                                   bool probabilities, Divergences<R>& rows) {
  using L = SoftmaxLanes<R>;
  const typename L::D d;
  for (int i = 0; i < piece.rows; i += L::kLanes) {
    typename L::Peaks a_peaks;
    typename L::Peaks b_peaks;
    a_peaks.add(a.panel, i, 0, piece.classes, typename L::AllLanes());
    b_peaks.add(b.panel, i, 0, piece.classes, typename L::AllLanes());
    Prefetcher a_ahead = a.lookahead.down(i, L::kLanes, 0, piece.classes);
    Prefetcher b_ahead = b.lookahead.down(i, L::kLanes, 0, piece.classes);
    Cross<R> lanes;
    Cross<R>::with_gaps(a_peaks.values, b_peaks.values, probabilities, [&](auto gaps) HWY_ATTR {
      for (int c = 0; c < piece.classes; ++c) {
        a_ahead.next();
        b_ahead.next();
        lanes.add(gaps(hn::Load(d, a.panel.line(c) + i), a_peaks.values),
                  gaps(hn::Load(d, b.panel.line(c) + i), b_peaks.values), typename L::AllLanes());
      }
    });
    rows.reference.store(i, a_peaks, lanes.reference);
    rows.candidate.store(i, b_peaks, lanes.candidate);
    hn::Store(lanes.cross, d, rows.cross + i);
    hn::Store(lanes.nans, d, rows.nans + i);
  }
}

template <class R>
HWY_FLATTEN void add_divergence_along(const Input<R> a, const Input<R> b, const Piece piece,
                                      bool probabilities, Divergences<R>& rows) {
  using L = SoftmaxLanes<R>;
  const typename L::D d;
  for (int i = 0; i < piece.rows; ++i) {
    Divergence<R> row = rows[i];
    row.rebase(L::peak_along(a.panel, i, piece, row.reference),
               L::peak_along(b.panel, i, piece, row.candidate), probabilities);
    const auto a_peak = hn::Set(d, row.reference.peak);
    const auto b_peak = hn::Set(d, row.candidate.peak);
    Prefetcher a_ahead = a.lookahead.from(int64_t{i} * piece.classes, L::kLanes);
    Prefetcher b_ahead = b.lookahead.from(int64_t{i} * piece.classes, L::kLanes);
    Cross<R> lanes;
    Cross<R>::with_gaps(a_peak, b_peak, probabilities, [&](auto gaps) HWY_ATTR {
      L::for_vectors(piece.classes, [&](int j, auto valid) HWY_ATTR {
        a_ahead.next();
        b_ahead.next();
        lanes.add(gaps(valid.load(a.panel, a.panel.line(i) + j), a_peak),
                  gaps(valid.load(b.panel, b.panel.line(i) + j), b_peak), valid);
      });
    });
    row.reference.sum += static_cast<float>(hn::ReduceSum(d, lanes.reference));
    row.candidate.sum += static_cast<float>(hn::ReduceSum(d, lanes.candidate));
    row.cross += hn::ReduceSum(d, lanes.cross);
    row.has_nan |= hn::ReduceSum(d, lanes.nans) != 0;
    rows.set(i, row);
  }
}

}  // namespace ortmetrics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
