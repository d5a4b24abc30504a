// The scan for short rows: a tile holds whole rows and their labels, and each thread takes several.
#pragma once

#include "cuda/tile.cuh"
#include "cuda/walk_row.cuh"

namespace ortmetrics::cuda {

struct ShortRowShape {
  TileShape tile;
  Stage labels;
  Steps steps;  // between classes
  unsigned blocks;
};

template <class Rule, class Scores>
__global__ void __launch_bounds__(kThreads)
    scan_tiles(const __grid_constant__ Rule rule, const Scores scores,
               const __grid_constant__ ShortRowShape short_rows) {
  extern __shared__ __align__(kLineBytes) char shared[];
  const Layout& layout = rule.job.layout;
  const TileShape& shape = short_rows.tile;
  typename Rule::Ending ending(rule);
  for (unsigned index = blockIdx.x; index < shape.tiles; index += gridDim.x) {
    const Tile tile = shape.locate(layout, index);
    const Scores staged = shape.stage(shared, scores, layout, tile, 0, layout.classes);
    Array labels = rule.labels();
    if constexpr (Rule::kLabelled) {
      const int size = size_of(labels.type);
      labels.data = short_rows.labels.start(shared, tile.first_row * size, tile.rows * size);
    }
    Stage::wait();

    const auto walk_rows = [&](const auto& stride, auto offset_of, unsigned classes) {
#pragma unroll 1
      for (unsigned i = threadIdx.x; i < tile.rows; i += blockDim.x) {
        const Scores start = staged + offset_of(i);
        const auto row =
            rule.open(Rule::kLabelled ? label_at(labels, i) : 0, start, stride.times(1));
        typename Rule::State state{};
        // Rows that are not scored are walked too: they are here already, and a branch costs more.
        walk_strided<8>(rule, state, row, start, stride, {0, 1}, classes);
        ending.row(tile.first_row + i, row, state);
      }
    };
    const auto walk_any_rows = [&](unsigned classes) {
      walk_rows(short_rows.steps, [&](unsigned i) { return shape.row_offset(i); }, classes);
    };
    if (layout.classes >= 2 && layout.classes <= Rule::kUnrolledClasses) {
#pragma unroll
      for (int classes = 2; classes <= Rule::kUnrolledClasses; ++classes) {
        if (layout.classes == classes) walk_any_rows(classes);
      }
    } else if (shape.class_pitch == 1) {
      walk_rows(Adjacent(), [&](unsigned i) { return i * (shape.slab_gap + 1); }, layout.classes);
    } else {
      walk_any_rows(layout.classes);
    }
    __syncthreads();  // the tile has been read before the next overwrites it
  }
  ending.close();
}

bool has_short_rows(const Layout& layout, const Tensors& tensors);
ShortRowShape choose_tiles(const Layout& layout, const Tensors& tensors, int multiprocessors);

template <class Rule, class Scores>
void enqueue_tiles(const Rule& rule, const Scores& scores, const Tensors& tensors, Launch& launch) {
  const ShortRowShape shape = choose_tiles(rule.job.layout, tensors, launch.multiprocessors());
  launch(scan_tiles<Rule, Scores>, shape.blocks, shape.tile.threads, shape.tile.bytes, rule, scores,
         shape);
}

}  // namespace ortmetrics::cuda
