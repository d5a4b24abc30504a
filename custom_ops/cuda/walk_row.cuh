// One lane's share of one row: by 16-byte vectors where the row is contiguous, or from a tile.
#pragma once

#include "cuda/rules.cuh"

namespace ortmetrics::cuda {

inline constexpr int kVectorsInFlight = 4;

// Whether this lane, or one on the same row that is in step with it, has settled the row.
template <class Rule>
__device__ bool row_settled(const Rule& rule, const typename Rule::State& state,
                            unsigned row_lanes) {
  if constexpr (Rule::kCanSettle) {
    return (__ballot_sync(__activemask(), rule.settled(state)) & row_lanes) != 0;
  }
  return false;
}

// Classes [begin, end) of the row at `scores`, shared among `lanes` lanes.
template <class Rule, class Scores>
__device__ void walk_vectors(const Rule& rule, typename Rule::State& state,
                             const typename Rule::Row& row, Scores scores, Class begin, Class end,
                             Class lane, Class lanes, unsigned row_lanes) {
  constexpr int kSize = Scores::kVectorSize;
  const Class head = min((scores + begin).template lead<kSize>(), end - begin);
  const Class body = begin + head;
  const Class tail = end - ((end - body) % kSize);
  const Class step = lanes * kSize;
#pragma unroll 1
  for (Class first = body + (lane * kSize); first < tail; first += kVectorsInFlight * step) {
    // A load past the end repeats the first: a predicated one would need its registers copied.
    decltype(scores.template load<kSize>()) packs[kVectorsInFlight];
#pragma unroll
    for (int i = 0; i < kVectorsInFlight; ++i) {
      const Class at = first + (i * step);
      packs[i] = (scores + (at < tail ? at : first)).template load<kSize>();
    }
#pragma unroll
    for (int i = 0; i < kVectorsInFlight; ++i) {
      const Class at = first + (i * step);
      if (i == 0 || at < tail) rule.add(state, row, packs[i], {at, 1});
    }
    if (row_settled(rule, state, row_lanes)) return;
  }
  // The unaligned ends come last, when their cache lines have mostly arrived.
#pragma unroll 1
  for (Class i = lane; i < head + (end - tail); i += lanes) {
    const Class at = i < head ? begin + i : tail + (i - head);
    rule.add(state, row, (scores + at).template gather<1>(Adjacent()), {at, 1});
  }
}

// Fewer than 2 * N scores, as packs of N, N / 2, ... 1.
template <int N, class Rule, class Scores, class Stride>
__device__ void walk_rest(const Rule& rule, typename Rule::State& state,
                          const typename Rule::Row& row, Scores scores, const Stride& stride,
                          Span span, unsigned count) {
  if (count & N) {
    rule.add(state, row, scores.template gather<N>(stride), span);
    scores = scores + stride.times(N);
    span.first += N * span.step;
  }
  if constexpr (N > 1) walk_rest<N / 2>(rule, state, row, scores, stride, span, count);
}

// `count` scores of a tile that start at `scores` and lie `stride` apart, in packs of N.
template <int N, class Rule, class Scores, class Stride>
__device__ void walk_strided(const Rule& rule, typename Rule::State& state,
                             const typename Rule::Row& row, Scores scores, const Stride& stride,
                             Span span, unsigned count) {
#pragma unroll 1
  for (; count >= N; count -= N) {
    rule.add(state, row, scores.template gather<N>(stride), span);
    scores = scores + stride.times(N);
    span.first += N * span.step;
  }
  walk_rest<N / 2>(rule, state, row, scores, stride, span, count);
}

}  // namespace ortmetrics::cuda
