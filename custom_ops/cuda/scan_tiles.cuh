// The scan for short rows: a block copies a tile of rows and their labels to shared memory with
// 16-byte loads, whatever their alignment, and each thread then takes whole rows.
#pragma once

#include <cuda_pipeline.h>

#include "cuda/walk_row.cuh"

namespace ortmetrics::cuda {

inline constexpr int kTileThreads = 128;
inline constexpr int kTileBlocks =
    64;  // for each multiprocessor: several waves even out their speeds

// __umulhi(n, reciprocal_of(d)) is n / d, for 1 < d and n * d < 2**32.
OM_SHARED unsigned reciprocal_of(unsigned divisor) { return (UINT32_MAX / divisor) + 1; }

// A tile is either whole slabs, which are one run of memory, or part of a slab, with a run for
// each class.
struct TileShape {
  int rows;
  int tiles_per_slab;        // 0 for whole slabs
  int pitch;                 // from one class to the next in shared memory, in elements
  unsigned slab_reciprocal;  // divides a row's position by the rows in a slab
  int capacity;              // in elements, for each tensor
  int64_t tiles;
  int shared_bytes;
};

// Runs of `length` elements, `stride` apart in global memory and `pitch` apart in shared memory.
// The two are congruent in bytes modulo 16, so an aligned vector stays aligned.
struct Runs {
  int count;
  int length;
  int64_t stride;
  int pitch;
};

// Starts copying to `shared`, and returns where the first element lands. Vectors spill over the
// ends of a run, but never over those of the tensor.
template <class T>
__device__ const T* stage(const T* from, Runs runs, const T* tensor, int64_t tensor_size,
                          char* shared) {
  const int skew = reinterpret_cast<uintptr_t>(from) % kVectorBytes;
  const char* const aligned = reinterpret_cast<const char*>(from) - skew;
  const auto* const low = reinterpret_cast<const char*>(tensor);
  const auto* const high = reinterpret_cast<const char*>(tensor + tensor_size);
  const int run_bytes = runs.length * sizeof(T);
  if (runs.count == 1 && aligned >= low && aligned + skew + run_bytes + kVectorBytes <= high) {
    for (int to = threadIdx.x * kVectorBytes; to < skew + run_bytes;
         to += kTileThreads * kVectorBytes) {
      __pipeline_memcpy_async(shared + to, aligned + to, kVectorBytes);
    }
    return reinterpret_cast<const T*>(shared + skew);
  }
  const unsigned vectors = (run_bytes / kVectorBytes) + 2;
  const unsigned reciprocal = reciprocal_of(vectors);
  for (unsigned i = threadIdx.x; i < runs.count * vectors; i += kTileThreads) {
    const int run = __umulhi(i, reciprocal);
    const int start = skew + (run * runs.pitch * sizeof(T));
    const int to = (start & -kVectorBytes) + ((i - (run * vectors)) * kVectorBytes);
    if (to >= start + run_bytes) continue;
    const char* source = aligned + to + (run * ((runs.stride - runs.pitch) * int64_t{sizeof(T)}));
    if (source >= low && source + kVectorBytes <= high) {
      __pipeline_memcpy_async(shared + to, source, kVectorBytes);
      continue;
    }
#pragma unroll 1
    for (int byte = 0; byte < kVectorBytes; ++byte) {
      if (source + byte >= low && source + byte < high) shared[to + byte] = source[byte];
    }
  }
  return reinterpret_cast<const T*>(shared + skew);
}

template <class Rule, class Scores>
__global__ void __launch_bounds__(kTileThreads)
    scan_tiles(const __grid_constant__ Rule rule, const Scores scores, const TileShape shape) {
  extern __shared__ __align__(kVectorBytes) char shared[];
  const Layout& layout = rule.job.layout;
  const int classes = layout.classes;
  const bool whole_slabs = shape.tiles_per_slab == 0;
  typename Rule::Ending ending(rule);
  for (int64_t tile = blockIdx.x; tile < shape.tiles; tile += gridDim.x) {
    int64_t first_row = tile * shape.rows;
    int64_t first_score = first_row * classes;
    int rows = min(layout.rows() - first_row, int64_t{shape.rows});
    Runs runs{1, rows * classes, 0, 0};
    if (!whole_slabs) {
      const int64_t slab = tile / shape.tiles_per_slab;
      const int64_t column = (tile - (slab * shape.tiles_per_slab)) * shape.rows;
      first_row = (slab * layout.inner) + column;
      first_score = (slab * classes * layout.inner) + column;
      rows = min(layout.inner - column, int64_t{shape.rows});
      runs = {classes, rows, layout.inner, shape.pitch};
    }

    char* free = shared;
    const Scores staged = (scores + first_score).moved(scores, [&](auto* from, auto* tensor) {
      auto* landed = stage(from, runs, tensor, layout.rows() * classes, free);
      free += shape.capacity * sizeof(*from);
      return landed;
    });
    Array labels = rule.labels();
    if constexpr (Rule::kLabelled) {
      const int size = size_of(labels.type);
      labels.data = stage(labels.as<char>() + (first_row * size), {1, rows * size, 0, 0},
                          labels.as<char>(), layout.rows() * size, free);
    }
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();  // every thread's copies have landed

    const auto walk_rows = [&](unsigned pitch, auto offset_of) {
#pragma unroll 1
      for (unsigned i = threadIdx.x; i < rows; i += kTileThreads) {
        const Scores start = staged + offset_of(i);
        const auto row = rule.open(Rule::kLabelled ? label_at(labels, i) : 0, start, pitch);
        typename Rule::State state{};
        // Rows that are not scored are walked too: they are here already, and a branch costs more.
        walk_strided<1>(rule, state, row, start, pitch, {0, 1}, classes, 0);
        ending.row(first_row + i, row, state);
      }
    };
    if (shape.pitch == 1) {
      walk_rows(1, [&](unsigned i) { return i * classes; });
    } else {
      walk_rows(shape.pitch, [&](unsigned i) {
        return i + (__umulhi(i, shape.slab_reciprocal) * shape.pitch * (classes - 1));
      });
    }
    __syncthreads();  // the tile has been read before the next overwrites it
  }
  ending.close();
}

// `element_bytes` sums over the tensors that are scanned together.
bool fits_tile(const Layout& layout, int element_bytes);
TileShape choose_tiles(const Layout& layout, int element_bytes, int label_bytes);

template <class Rule, class Scores>
void enqueue_tiles(const Rule& rule, const Scores& scores, Launch& launch) {
  const TileShape shape = choose_tiles(rule.job.layout, Scores::kElementBytes,
                                       Rule::kLabelled ? size_of(rule.labels().type) : 0);
  const int64_t blocks = std::min<int64_t>(shape.tiles, launch.multiprocessors() * kTileBlocks);
  launch(scan_tiles<Rule, Scores>, static_cast<unsigned>(blocks), kTileThreads, shape.shared_bytes,
         rule, scores, shape);
}

}  // namespace ortmetrics::cuda
