// One lane's share of one row: by 16-byte vectors where the row is contiguous, or score by score.
#pragma once

#include "cuda/rules.cuh"

namespace ortmetrics::cuda {

inline constexpr int kVectorsInFlight = 4;
inline constexpr int kGatherSize = 8;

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
  for (Class first = body + (lane * kSize); first < tail; first += kVectorsInFlight * step) {
    decltype(scores.template load<kSize>()) packs[kVectorsInFlight];
#pragma unroll
    for (int i = 0; i < kVectorsInFlight; ++i) {
      const Class at = first + (i * step);
      if (at < tail) packs[i] = (scores + at).template load<kSize>();
    }
#pragma unroll
    for (int i = 0; i < kVectorsInFlight; ++i) {
      const Class at = first + (i * step);
      if (at < tail) rule.add(state, row, packs[i], {at, 1});
    }
    if (row_settled(rule, state, row_lanes)) return;
  }
  // The unaligned ends come last, when their cache lines have mostly arrived.
  for (Class i = lane; i < head + (end - tail); i += lanes) {
    const Class at = i < head ? begin + i : tail + (i - head);
    rule.add(state, row, (scores + at).template gather<1>(0), {at, 1});
  }
}

// Fewer than 2 * N scores, as packs of N, N / 2, ... 1.
template <int N, class Rule, class Scores, class Offset>
__device__ void walk_rest(const Rule& rule, typename Rule::State& state,
                          const typename Rule::Row& row, Scores scores, Offset stride, Span span,
                          Class count) {
  if (count & N) {
    rule.add(state, row, scores.template gather<N>(stride), span);
    scores = scores + (N * stride);
    span.first += N * span.step;
  }
  if constexpr (N > 1) walk_rest<N / 2>(rule, state, row, scores, stride, span, count);
}

// `count` scores that start at `scores` and lie `stride` apart.
template <int kInFlight, class Rule, class Scores, class Offset>
__device__ void walk_strided(const Rule& rule, typename Rule::State& state,
                             const typename Rule::Row& row, Scores scores, Offset stride, Span span,
                             Class count, unsigned row_lanes) {
  constexpr int kBatch = kInFlight * kGatherSize;
#pragma unroll 1
  for (; count >= kBatch; count -= kBatch) {
    decltype(scores.template gather<kGatherSize>(stride)) packs[kInFlight];
#pragma unroll
    for (auto& pack : packs) {
      pack = scores.template gather<kGatherSize>(stride);
      scores = scores + (kGatherSize * stride);
    }
#pragma unroll
    for (const auto& pack : packs) {
      rule.add(state, row, pack, span);
      span.first += kGatherSize * span.step;
    }
    if (row_lanes != 0 && row_settled(rule, state, row_lanes)) return;
  }
  walk_rest<kBatch / 2>(rule, state, row, scores, stride, span, count);
}

}  // namespace ortmetrics::cuda
