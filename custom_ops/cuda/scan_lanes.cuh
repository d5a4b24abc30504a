// The scan for all but short rows: a power of two of lanes shares each row and reads it from global
// memory. When rows are few, blocks share a row too, and the last to finish merges their parts in a
// fixed order.
#pragma once

#include "cuda/tally.cuh"
#include "cuda/walk_row.cuh"

namespace ortmetrics::cuda {

// From the low bits up, a thread's index holds: which of the adjacent rows, its lane, more rows.
struct LaneShape {
  int adjacent_bits;  // rows of a strided layout are neighbours in memory
  int lane_bits;
  int64_t groups;  // of the rows that a block takes at once
  Class split_classes;
  unsigned splits;

  __host__ __device__ int lanes() const { return 1 << lane_bits; }
  __host__ __device__ int group_rows() const { return kThreads >> lane_bits; }
  __device__ int lane() const { return (threadIdx.x >> adjacent_bits) & (lanes() - 1); }
  __device__ int row_in_group() const {
    const int adjacent = threadIdx.x & ((1 << adjacent_bits) - 1);
    return adjacent | (threadIdx.x >> (adjacent_bits + lane_bits) << adjacent_bits);
  }
};

// Leaves each row's merged state in its lane 0. Every thread of the block must call it.
template <class Rule>
__device__ void merge_lanes(const Rule& rule, typename Rule::State& state, const LaneShape& shape) {
  using State = typename Rule::State;
  const int row_threads = 1 << (shape.adjacent_bits + shape.lane_bits);
  for (int offset = 1 << shape.adjacent_bits; offset < min(row_threads, kWarp); offset *= 2) {
    rule.merge(state, cub::ShuffleDown<kWarp>(state, offset, kWarp - 1, kAllLanes));
  }
  if (row_threads <= kWarp) return;
  __shared__ cub::Uninitialized<State> parts[kThreads];
  if (threadIdx.x % kWarp < (1 << shape.adjacent_bits)) parts[threadIdx.x].Alias() = state;
  __syncthreads();  // every warp's part is stored
  if (shape.lane() == 0) {
    for (int offset = kWarp; offset < row_threads; offset += kWarp) {
      rule.merge(state, parts[threadIdx.x + offset].Alias());
    }
  }
  __syncthreads();  // and read, before the next group overwrites it
}

// True in the one block that goes on to hold the rows' whole states.
template <class Rule>
__device__ bool merge_splits(const Rule& rule, typename Rule::State& state, const LaneShape& shape,
                             typename Rule::State* partials, Counters* counters) {
  partials += ((int64_t{blockIdx.x} * shape.group_rows()) + shape.row_in_group()) * shape.splits;
  if (shape.lane() == 0) partials[blockIdx.y] = state;
  if (!last_to_finish(&counters->finished_splits[blockIdx.x], shape.splits)) return false;
  state = {};
  for (unsigned split = shape.lane(); split < shape.splits; split += shape.lanes()) {
    rule.merge(state, partials[split]);
  }
  merge_lanes(rule, state, shape);
  return true;
}

template <class Rule, class Scores, bool kVectors>
__global__ void __launch_bounds__(kThreads, Rule::kBlocks)
    scan_lanes(const __grid_constant__ Rule rule, const Scores scores, const LaneShape shape,
               typename Rule::State* partials, Counters* counters) {
  const Layout& layout = rule.job.layout;
  const int64_t rows = layout.rows();
  const Class lane = shape.lane();
  const Class begin = blockIdx.y * shape.split_classes;
  const Class end = begin + min(shape.split_classes, layout.classes - begin);
  const unsigned row_lanes =
      Rule::kCanSettle ? __match_any_sync(kAllLanes, shape.row_in_group()) : 0;
  const auto label_of = [&](int64_t index) {
    return Rule::kLabelled && index < rows ? label_at(rule.labels(), index) : 0;
  };

  int64_t index = (int64_t{blockIdx.x} * shape.group_rows()) + shape.row_in_group();
  const int64_t index_step = int64_t{gridDim.x} * shape.group_rows();
  int64_t next_label = label_of(index);
  typename Rule::Ending ending(rule);
  for (int64_t group = blockIdx.x; group < shape.groups; group += gridDim.x, index += index_step) {
    const int64_t label = next_label;
    next_label = label_of(index + index_step);  // a row's reads wait on its label
    typename Rule::State state{};
    typename Rule::Row row{};
    if (index < rows) {
      const int64_t inner = kVectors ? 1 : layout.inner;
      const Scores start = scores + (kVectors ? index * layout.classes : layout.row_start(index));
      row = rule.open(label, start, inner);
      if constexpr (kVectors) {
        if (row.scored()) {
          walk_vectors(rule, state, row, start, begin, end, lane, shape.lanes(), row_lanes);
        }
      } else if (row.scored() && lane < end - begin) {
        const Class count = ((end - begin - lane - 1) >> shape.lane_bits) + 1;
        walk_strided<Scores::kTensors == 1 ? (Scores::kElementBytes < 4 ? 4 : 2) : 1>(
            rule, state, row, start + ((begin + lane) * inner), inner << shape.lane_bits,
            {begin + lane, static_cast<Class>(shape.lanes())}, count, row_lanes);
      }
    }
    merge_lanes(rule, state, shape);
    if (shape.splits > 1 && !merge_splits(rule, state, shape, partials, counters)) return;
    if (lane == 0 && index < rows) ending.row(index, row, state);
  }
  ending.close();
}

// `vector_size` is 0 for a strided walk. A lane should take `lane_loads` loads to repay its merge.
LaneShape choose_lanes(const Layout& layout, int vector_size, int lane_loads, int resident_blocks);

template <bool kVectors, class Rule, class Scores>
void enqueue_lanes(const Rule& rule, const Scores& scores, Launch& launch) {
  const int resident_blocks = launch.multiprocessors() * Rule::kBlocks;
  const LaneShape shape = choose_lanes(rule.job.layout, kVectors ? Scores::kVectorSize : 0,
                                       Rule::kLaneLoads, resident_blocks);
  typename Rule::State* partials = nullptr;
  Counters* counters = nullptr;
  dim3 blocks(std::clamp<int64_t>(shape.groups, 1, resident_blocks * Rule::kWaves));
  if (shape.splits > 1) {
    partials = launch.allocate_quickly<typename Rule::State>(shape.groups * shape.group_rows() *
                                                             shape.splits);
    counters = launch.counters();
    blocks = dim3(static_cast<unsigned>(shape.groups), shape.splits);
  }
  launch(scan_lanes<Rule, Scores, kVectors>, blocks, kThreads, 0, rule, scores, shape, partials,
         counters);
}

}  // namespace ortmetrics::cuda
