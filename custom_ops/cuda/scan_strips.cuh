// The scan for long rows that cannot be read by vectors, strided ones above all. A block goes down
// a strip of adjacent rows a tile at a time, and any number of lanes shares each row.
#pragma once

#include "cuda/splits.cuh"
#include "cuda/tile.cuh"
#include "cuda/walk_row.cuh"

namespace ortmetrics::cuda {

struct StripShape {
  TileShape tile;
  Splits splits;
  unsigned lanes;
  Divisor by_lanes;
  Divisor by_rows;
  Steps steps;  // between a lane's classes
  unsigned blocks;
};

// Leaves each row's merged state in its lane 0. Every thread must call it.
template <class Rule>
__device__ void merge_through(char* buffer, const Rule& rule, typename Rule::State& state,
                              const Seat& seat) {
  constexpr unsigned kFanIn = 8;
  auto* const parts = reinterpret_cast<typename Rule::State*>(buffer);
  if (seat.lanes == 1) return;
  for (unsigned left = seat.lanes; left > 1;) {
    const unsigned kept = ceil_div(left, kFanIn);
    if (seat.lane >= kept && seat.lane < left) parts[threadIdx.x] = state;
    __syncthreads();  // the parts are stored
    if (seat.lane < kept) {
#pragma unroll 1
      for (unsigned lane = seat.lane + kept; lane < left; lane += kept) {
        rule.merge(state, parts[(lane * seat.rows) + seat.row]);
      }
    }
    left = kept;
  }
  __syncthreads();  // and read, before the next tile overwrites them
}

template <class Rule, class Scores>
__global__ void __launch_bounds__(kThreads, Rule::kBlocks)
    scan_strips(const __grid_constant__ Rule rule, const Scores scores,
                const __grid_constant__ StripShape strips, const SplitParts<Rule> split_parts) {
  constexpr int kPackSize = Scores::kElementBytes >= 4 ? 8 : 16;
  extern __shared__ __align__(kLineBytes) char shared[];
  const Layout& layout = rule.job.layout;
  const TileShape& shape = strips.tile;
  const unsigned lane = strips.by_rows.divide(threadIdx.x);
  const Seat seat{threadIdx.x - (lane * shape.rows), shape.rows, lane, strips.lanes};
  const Class begin = strips.splits.begin();
  const Class end = strips.splits.end(layout);

  typename Rule::Ending ending(rule);
  for (unsigned index = blockIdx.x; index < shape.tiles; index += gridDim.x) {
    const Tile tile = shape.locate(layout, index);
    const bool seated = seat.row < tile.rows && seat.lane < seat.lanes;
    typename Rule::State state{};
    typename Rule::Row row{};
    for (Class first = begin; first < end; first += shape.classes) {
      const unsigned count = min(shape.classes, end - first);
      const Scores staged =
          shape.stage(shared, scores, layout, tile, first, count) + shape.row_offset(seat.row);
      const bool opens = seated && first == begin;
      const bool whole_rows = shape.classes == layout.classes;
      const int64_t label =
          Rule::kLabelled && opens ? label_at(rule.labels(), tile.first_row + seat.row) : 0;
      if (opens && !whole_rows) {
        row = rule.open(label, scores + (tile.first_score + seat.row), layout.inner);
      }
      Stage::wait();
      if (opens && whole_rows) row = rule.open(label, staged, shape.class_pitch);

      const bool scored = seated && row.scored();
      if (scored) {
        const Span span{first + seat.lane, seat.lanes};
        row.share(span, strips.by_lanes);
        const Scores start = staged + (seat.lane * shape.class_pitch);
        const unsigned share = strips.by_lanes.divide(count + seat.lanes - 1 - seat.lane);
        walk_strided<kPackSize>(rule, state, row, start, strips.steps, span, share);
      }
      if (!__syncthreads_or(scored)) break;  // also: the tile has been read before the next lands
    }
    const auto merge = [&] { merge_through(shared, rule, state, seat); };
    merge();
    if (gridDim.y > 1 && !split_parts.merge(rule, state, seat, merge)) return;
    if (seated && seat.lane == 0) ending.row(tile.first_row + seat.row, row, state);
  }
  ending.close();
}

StripShape choose_strips(const Layout& layout, const Tensors& tensors, int state_bytes,
                         int resident_blocks);

template <class Rule, class Scores>
void enqueue_strips(const Rule& rule, const Scores& scores, const Tensors& tensors,
                    Launch& launch) {
  const StripShape shape = choose_strips(rule.job.layout, tensors, sizeof(typename Rule::State),
                                         launch.multiprocessors() * Rule::kBlocks);
  const TileShape& tile = shape.tile;
  const SplitParts<Rule> parts(shape.splits, int64_t{tile.tiles} * tile.rows, launch);
  launch(scan_strips<Rule, Scores>, dim3(shape.blocks, shape.splits.count), tile.threads,
         tile.bytes, rule, scores, shape, parts);
}

}  // namespace ortmetrics::cuda
