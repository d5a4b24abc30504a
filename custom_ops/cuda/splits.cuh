// When rows are few, blocks share them: each takes a split of the classes, and the last to finish
// merges the parts in a fixed order.
#pragma once

#include "cuda/tally.cuh"

namespace ortmetrics::cuda {

struct Splits {
  Class classes;
  unsigned count;

  // At most `wanted` splits, each a multiple of `step` classes, for each of `groups` blocks.
  static Splits of(const Layout& layout, int64_t groups, int64_t wanted, int64_t step) {
    const int64_t classes = std::max<int64_t>(layout.classes, 1);
    const int64_t count = std::max<int64_t>(std::min(wanted, kMaxSplitBlocks / (groups + 1)), 1);
    const int64_t length = round_up(ceil_div(classes, count), step);
    return {static_cast<Class>(length), static_cast<unsigned>(ceil_div(classes, length))};
  }

  __device__ Class begin() const { return blockIdx.y * classes; }
  __device__ Class end(const Layout& layout) const {
    return begin() + min(classes, layout.classes - begin());
  }
};

// A thread's place among those that share a block's rows.
struct Seat {
  unsigned row;
  unsigned rows;
  unsigned lane;  // `lanes` or more in a thread that is left over
  unsigned lanes;
};

template <class Rule>
struct SplitParts {
  using State = typename Rule::State;

  SplitParts(const Splits& splits, int64_t rows, Launch& launch) {
    if (splits.count == 1) return;
    parts = launch.allocate_quickly<State>(rows * splits.count);
    counters = launch.counters();
  }

  // Merges the `state` of each row's lane 0 across the blocks, a few blocks at a time. True in the
  // one block that ends with the whole. Every thread must call it.
  template <class MergeLanes>
  __device__ bool merge(const Rule& rule, State& state, const Seat& seat,
                        MergeLanes merge_lanes) const {
    constexpr unsigned kPartsPerLane = 16;
    const unsigned fan_in = kPartsPerLane * seat.lanes;
    State* const own = parts + (int64_t{blockIdx.x} * gridDim.y * seat.rows) + seat.row;
    unsigned* tickets = counters->finished_splits + (blockIdx.x * gridDim.y);
    unsigned spacing = seat.rows;
    for (unsigned index = blockIdx.y, count = gridDim.y; count > 1; spacing *= fan_in) {
      if (seat.lane == 0) own[index * spacing] = state;
      index /= fan_in;
      const unsigned members = min(fan_in, count - (index * fan_in));
      if (!last_to_finish(tickets + index, members)) return false;
      state = {};
#pragma unroll 2
      for (unsigned member = seat.lane; seat.lane < seat.lanes && member < members;
           member += seat.lanes) {
        rule.merge(state, own[((index * fan_in) + member) * spacing]);
      }
      merge_lanes();
      count = ceil_div(count, fan_in);
      tickets += count;
    }
    return true;
  }

  State* parts = nullptr;
  Counters* counters = nullptr;
};

}  // namespace ortmetrics::cuda
