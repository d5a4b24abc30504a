// A tile is some adjacent rows, over some of their classes, in shared memory. Threads read single
// scores from there, so no layout or alignment slows the loads from global memory.
#pragma once

#include "cuda/rules.cuh"
#include "cuda/stage.cuh"

namespace ortmetrics::cuda {

struct Tile {
  int64_t first_row;
  int64_t first_score;
  unsigned rows;
};

// A tile's rows are either whole slabs, or part of one slab.
struct TileShape {
  unsigned rows;
  unsigned classes;
  unsigned tiles;
  unsigned tiles_per_slab;  // 0 for whole slabs
  unsigned class_pitch;     // in shared memory, in elements
  unsigned slab_gap;        // between the last row of a slab and the first of the next
  Divisor by_slab_rows;
  Stage scores[2];
  int threads;
  int bytes;

  __device__ Tile locate(const Layout& layout, unsigned index) const {
    const Layout::Start start = layout.start_of(index, rows, tiles_per_slab);
    return {start.row, start.score, up_to_rows(start.rows_left)};
  }

  // Starts copying `count` classes of a tile, from class `first` on.
  template <class Scores>
  __device__ Scores stage(char* buffer, const Scores& source, const Layout& layout,
                          const Tile& tile, Class first, unsigned count) const {
    const unsigned runs = tiles_per_slab == 0 ? by_slab_rows.divide(tile.rows) : count;
    int tensor = 0;
    return source.moved([&](const void* /*data*/, int size) {
      const Stage& stage = scores[tensor++];
      return stage.start(buffer, (tile.first_score + (first * layout.inner)) * size,
                         stage.run_vectors == 0 ? tile.rows * count * size : runs);
    });
  }

  // Where row i starts in shared memory.
  __device__ unsigned row_offset(unsigned i) const {
    return i + (by_slab_rows.divide(i) * slab_gap);
  }

 private:
  __device__ unsigned up_to_rows(int64_t left) const { return min(left, int64_t{rows}); }
};

// The tensors that a scan reads, as the choice of a tile needs them.
struct Tensors {
  struct Tensor {
    const void* data;
    int size;  // of an element
  };

  template <class Rule, class Scores>
  Tensors(const Rule& rule, const Scores& source) {
    source.for_each([&](const void* data, int size) {
      scores[count++] = {data, size};
      score_bytes += size;
      narrowest = std::min(narrowest, size);
      widest = std::max(widest, size);
    });
    if (Rule::kLabelled) labels = {rule.labels().data, size_of(rule.labels().type)};
  }

  Tensor scores[2] = {};
  int count = 0;
  int score_bytes = 0;  // one element of each
  int narrowest = kVectorBytes;
  int widest = 1;
  Tensor labels = {};
};

}  // namespace ortmetrics::cuda
