// Scatter-add without a sort. A warp first sums its own duplicates in a fixed order. It then adds
// to a table of its own in shared memory, which is repeatable, or to the output with atomics.
#pragma once

#include "cuda/launch.cuh"
#include "cuda/pack.cuh"

namespace ortmetrics::cuda {

inline constexpr int kCellsInFlight = 8;
inline constexpr int kBinSharedBytes = 48 << 10;
inline constexpr int kFewestBinWarps = 2;

// Sums `value` over the lanes with the same cell. True in the lowest of them, which holds the sum.
template <class Cell, class S>
__device__ bool sum_duplicates(Cell cell, S& value) {
  const int lane = threadIdx.x % kWarp;
  const unsigned peers = __match_any_sync(kAllLanes, cell);
  // Pointer jumping: each round doubles the stretch of peers that a lane has summed.
  int next = __ffs(peers & (0xFFFFFFFEU << lane)) - 1;
  while (__any_sync(kAllLanes, next >= 0)) {
    const S addend = __shfl_sync(kAllLanes, value, next);
    const int after = __shfl_sync(kAllLanes, next, next);
    if (next < 0) continue;
    value += addend;
    next = after;
  }
  return lane == __ffs(peers) - 1;
}

// Calls add(cell, sum) for the block's share of the values. Unless `add` is atomic, no two lanes
// of a warp get the same cell at once.
template <class Cell, class T, class Index, bool kAtomic, class Add>
__device__ void for_each_cell(const ScatterJob& job, int* fault_flag, Add add) {
  constexpr Cell kNoCell = ~Cell{0};
  const int64_t elements = job.count * job.width;
  const int lane = threadIdx.x % kWarp;
  for (int64_t first = (grid_thread() - lane) * kCellsInFlight; first < elements;
       first += grid_threads() * kCellsInFlight) {
    Index indices[kCellsInFlight];
    Cell columns[kCellsInFlight];
    T values[kCellsInFlight];
#pragma unroll
    for (int i = 0; i < kCellsInFlight; ++i) {
      const int64_t element = min(first + (i * kWarp) + lane, elements - 1);
      const int64_t row = job.width == 1 ? element : element / job.width;
      columns[i] = element - (row * job.width);
      indices[i] = job.indices.as<Index>()[row];
      values[i] = job.values.as<T>()[element];
    }
    // Finding duplicates is slower than atomics that do not collide, so neighbours are sampled
    // first.
    bool crowded = !kAtomic;
#pragma unroll
    for (int i = 0; kAtomic && i < kCellsInFlight; ++i) {
      const auto index = static_cast<unsigned>(indices[i]);
      crowded |= index == __shfl_xor_sync(kAllLanes, index, kWarp / 2);
    }
    crowded = !kAtomic || __any_sync(kAllLanes, crowded);
#pragma unroll
    for (int i = 0; i < kCellsInFlight; ++i) {
      const bool in_range = job.in_range(indices[i]);
      if (!in_range) *fault_flag = 1;
      const bool live = in_range && first + (i * kWarp) + lane < elements;
      const Cell cell = live ? (indices[i] * static_cast<Cell>(job.width)) + columns[i] : kNoCell;
      auto sum = static_cast<Sum<T>>(values[i]);
      if ((!crowded || sum_duplicates(cell, sum)) && live) add(cell, sum);
      __syncwarp();  // another lane may add to the same cell next
    }
  }
}

template <class T, class Index>
__global__ void __launch_bounds__(kThreads) add_atomically(const ScatterJob job, int* fault_flag) {
  for_each_cell<uint64_t, T, Index, true>(job, fault_flag, [&](uint64_t cell, Sum<T> sum) {
    atomicAdd(static_cast<Sum<T>*>(job.dense) + cell, sum);
  });
}

// Writes the block's table to `partials`, or to the output when it is the only block.
template <class T, class Index>
__global__ void __launch_bounds__(kThreads)
    sum_bins(const ScatterJob job, int cells, Sum<T>* partials, int* fault_flag) {
  extern __shared__ __align__(kVectorBytes) char shared[];
  auto* const tables = reinterpret_cast<Sum<T>*>(shared);
  const int warps = blockDim.x / kWarp;
  for (int i = threadIdx.x; i < warps * cells; i += blockDim.x) tables[i] = 0;
  __syncthreads();  // the tables are zero
  Sum<T>* const own = tables + (threadIdx.x / kWarp * cells);
  for_each_cell<unsigned, T, Index, false>(job, fault_flag,
                                           [&](unsigned cell, Sum<T> sum) { own[cell] += sum; });
  __syncthreads();  // and complete
  for (int cell = threadIdx.x; cell < cells; cell += blockDim.x) {
    Sum<T> sum = 0;
    for (int warp = 0; warp < warps; ++warp) sum += tables[(warp * cells) + cell];
    if (partials) {
      partials[(int64_t{cell} * gridDim.x) + blockIdx.x] = sum;
    } else {
      static_cast<T*>(job.dense)[cell] = static_cast<T>(sum);
    }
  }
}

// A warp for each cell.
template <class T>
__global__ void merge_bins(const Sum<T>* partials, int blocks, int cells, T* dense) {
  const int64_t cell = grid_thread() / kWarp;
  if (cell >= cells) return;
  Sum<T> sum = 0;
  for (int i = threadIdx.x % kWarp; i < blocks; i += kWarp) sum += partials[(cell * blocks) + i];
  for (int offset = kWarp / 2; offset > 0; offset /= 2) {
    sum += __shfl_down_sync(kAllLanes, sum, offset);
  }
  if (threadIdx.x % kWarp == 0) dense[cell] = static_cast<T>(sum);
}

template <class T>
bool fits_bins(const ScatterJob& job) {
  return job.rows * job.width * sizeof(Sum<T>) * kFewestBinWarps <= kBinSharedBytes;
}

template <class T, class Index>
void enqueue_bins(const ScatterJob& job, int* fault_flag, Launch& launch) {
  const auto cells = static_cast<int>(job.rows * job.width);
  const int table_bytes = cells * sizeof(Sum<T>);
  const int warps = std::min(kBinSharedBytes / table_bytes, kThreads / kWarp);
  int resident = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, sum_bins<T, Index>, warps * kWarp,
                                                      warps * table_bytes));
  // A warp should add more values than it has cells to clear and merge.
  const int64_t block_elements = int64_t{warps} * std::max(cells, kWarp * kCellsInFlight);
  const auto blocks = static_cast<int>(std::clamp<int64_t>(job.count * job.width / block_elements,
                                                           1, resident * launch.multiprocessors()));
  Sum<T>* partials = blocks > 1 ? launch.allocate<Sum<T>>(int64_t{blocks} * cells) : nullptr;
  launch(sum_bins<T, Index>, blocks, warps * kWarp, warps * table_bytes, job, cells, partials,
         fault_flag);
  if (!partials) return;
  launch(merge_bins<T>, ceil_div(cells * kWarp, kThreads), kThreads, 0, partials, blocks, cells,
         static_cast<T*>(job.dense));
}

}  // namespace ortmetrics::cuda
