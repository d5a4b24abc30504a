// The argmax and log-sum-exp of a piece. Its scores are in cache, so finding the peak first is
// cheaper than rescaling as it moves.
#if defined(OM_CPU_SOFTMAX_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OM_CPU_SOFTMAX_INL_H
#undef OM_CPU_SOFTMAX_INL_H
#else
#define OM_CPU_SOFTMAX_INL_H
#endif

#include "cpu/softmax_lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortmetrics::cpu::HWY_NAMESPACE {

// Sets `rows` to the piece's softmaxes.
template <class T, class R>
void softmax_across(const Panel<T> panel, const Plan& plan, const Piece piece, bool needs_sum,
                    const Lookahead lookahead, Softmaxes<R, kBlockRows<T>>& rows) {
  using L = SoftmaxLanes<R>;
  const typename L::D d;
  const int band = plan.band != 0 ? plan.band : piece.classes;
  for (int begin = 0; begin < piece.classes; begin += band) {
    const int end = std::min(begin + band, piece.classes);
    L::for_vectors(piece.rows, [&](int i, auto lanes) HWY_ATTR {
      typename L::Peaks peaks;
      auto sum = hn::Zero(d);
      if (begin != 0) {
        peaks.values = hn::Load(d, rows.peak + i);
        peaks.classes = hn::Load(typename L::Indices(), rows.peak_index + i);
      }
      const auto old_peaks = peaks.values;
      peaks.add(panel, i, begin, end, lanes);
      if (needs_sum) {
        const auto weights = [&](auto scores) HWY_ATTR {
          return L::weights(L::log_weights(scores, peaks.values));
        };
        if (begin != 0) sum = hn::Mul(hn::Load(d, rows.sum + i), weights(old_peaks));
        Prefetcher ahead = lookahead.down(i, L::kLanes, begin, end - begin);
        for (int c = begin; c < end; ++c) {
          ahead.next();
          sum = hn::Add(sum, weights(lanes.load(panel, panel.line(c) + i)));
        }
      }
      rows.store(i, peaks, sum);
    });
  }
}

// Returns `softmax` with row i of the piece added.
template <class T, class R>
HWY_INLINE Softmax<R> softmax_along(const Panel<T> panel, int i, const Piece piece, bool needs_sum,
                                    const Lookahead& lookahead, Softmax<R> softmax) {
  using L = SoftmaxLanes<R>;
  const typename L::D d;
  const Softmax<R> top = L::peak_along(panel, i, piece, softmax);
  softmax.rebase(top.peak, top.peak_index);
  if (!needs_sum) return softmax;
  const auto peak = hn::Set(d, top.peak);
  const T* row = panel.line(i);
  auto sum = hn::Zero(d);
  int first = 0;
  if (std::isfinite(top.peak)) {
    Prefetcher ahead = lookahead.from(int64_t{i} * piece.classes, 2 * L::kLanes);
    const auto weights = [&](int j) HWY_ATTR {
      return L::weights(hn::Sub(L::AllLanes::load(panel, row + j), peak));
    };
    for (; first + (2 * L::kLanes) <= piece.classes; first += 2 * L::kLanes) {
      if (2 * L::kLanes * sizeof(T) > kLineBytes) prefetch(ahead.address + kLineBytes);
      ahead.next();
      sum = hn::Add(sum, hn::Add(weights(first), weights(first + L::kLanes)));
    }
  }
  L::for_vectors(piece.classes - first, [&](int j, auto lanes) HWY_ATTR {
    const auto logs = L::log_weights(lanes.load(panel, row + first + j), peak);
    sum = hn::Add(sum, lanes.keep(L::weights(logs)));
  });
  softmax.sum += static_cast<float>(hn::ReduceSum(d, sum));
  return softmax;
}

}  // namespace ortmetrics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
