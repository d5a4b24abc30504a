// The scan for contiguous rows: a power of two of lanes shares each row, and reads it from global
// memory by vectors.
#pragma once

#include "cuda/splits.cuh"
#include "cuda/walk_row.cuh"

namespace ortmetrics::cuda {

struct LaneShape {
  int lane_bits;
  int64_t groups;  // of the rows that a block takes at once
  Splits splits;

  __host__ __device__ unsigned lanes() const { return 1U << lane_bits; }
  __host__ __device__ unsigned group_rows() const { return kThreads >> lane_bits; }
  __device__ Seat seat() const {
    return {threadIdx.x >> lane_bits, group_rows(), threadIdx.x & (lanes() - 1), lanes()};
  }
};

// Leaves each row's merged state in its lane 0. Every thread of the block must call it.
template <class Rule>
__device__ void merge_lanes(const Rule& rule, typename Rule::State& state, const Seat& seat) {
  for (unsigned offset = 1; offset < min(seat.lanes, kWarp); offset *= 2) {
    rule.merge(state, cub::ShuffleDown<kWarp>(state, offset, kWarp - 1, kAllLanes));
  }
  if (seat.lanes <= kWarp) return;
  __shared__ cub::Uninitialized<typename Rule::State> parts[kThreads / kWarp];
  const unsigned warp = threadIdx.x / kWarp;
  if (threadIdx.x % kWarp == 0) parts[warp].Alias() = state;
  __syncthreads();  // every warp's part is stored
  if (seat.lane == 0) {
#pragma unroll 1
    for (unsigned i = 1; i < seat.lanes / kWarp; ++i) rule.merge(state, parts[warp + i].Alias());
  }
  __syncthreads();  // and read, before the next group overwrites it
}

template <class Rule, class Scores>
__global__ void __launch_bounds__(kThreads, Rule::kBlocks)
    scan_lanes(const __grid_constant__ Rule rule, const Scores scores, const LaneShape shape,
               const SplitParts<Rule> split_parts) {
  const Layout& layout = rule.job.layout;
  const int64_t rows = layout.outer;
  const Seat seat = shape.seat();
  const Class begin = shape.splits.begin();
  const Class end = shape.splits.end(layout);
  const unsigned row_lanes = Rule::kCanSettle ? __match_any_sync(kAllLanes, seat.row) : 0;
  const auto label_of = [&](int64_t index) {
    return Rule::kLabelled && index < rows ? label_at(rule.labels(), index) : 0;
  };

  int64_t index = (int64_t{blockIdx.x} * seat.rows) + seat.row;
  const int64_t index_step = int64_t{gridDim.x} * seat.rows;
  int64_t next_label = label_of(index);
  typename Rule::Ending ending(rule);
  for (; index - seat.row < rows; index += index_step) {
    const int64_t label = next_label;
    next_label = label_of(index + index_step);  // a row's reads wait on its label
    typename Rule::State state{};
    typename Rule::Row row{};
    if (index < rows) {
      const Scores start = scores + (index * layout.classes);
      row = rule.open(label, start, 1);
      if (row.scored()) {
        walk_vectors(rule, state, row, start, begin, end, seat.lane, seat.lanes, row_lanes);
      }
    }
    const auto merge = [&] { merge_lanes(rule, state, seat); };
    merge();
    if (gridDim.y > 1 && !split_parts.merge(rule, state, seat, merge)) return;
    if (seat.lane == 0 && index < rows) ending.row(index, row, state);
  }
  ending.close();
}

// A lane should take `lane_loads` loads to repay its merge.
LaneShape choose_lanes(const Layout& layout, int vector_size, int lane_loads, int resident_blocks);

template <class Rule, class Scores>
void enqueue_lanes(const Rule& rule, const Scores& scores, Launch& launch) {
  const int resident_blocks = launch.multiprocessors() * Rule::kBlocks;
  const LaneShape shape =
      choose_lanes(rule.job.layout, Scores::kVectorSize, Rule::kLaneLoads, resident_blocks);
  const SplitParts<Rule> parts(shape.splits, shape.groups * shape.group_rows(), launch);
  const int64_t most = shape.splits.count > 1 ? shape.groups : resident_blocks * Rule::kWaves;
  const dim3 blocks(std::clamp<int64_t>(shape.groups, 1, most), shape.splits.count);
  launch(scan_lanes<Rule, Scores>, blocks, kThreads, 0, rule, scores, shape, parts);
}

}  // namespace ortmetrics::cuda
