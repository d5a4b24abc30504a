// Repeatable scatter-add for a large output: a stable sort of the indices, then sums of their runs.
//
// Threads take equal chunks of the sorted order, however skewed the indices are. A chunk writes the
// runs that lie inside it and hands on its first and last, which the next round sums the same way.
#pragma once

#include <cub/device/device_radix_sort.cuh>

#include "cuda/launch.cuh"
#include "cuda/pack.cuh"

namespace ortmetrics::cuda {

inline constexpr int kRowsInFlight = 8;
inline constexpr int64_t kShortestChunk = 32;

template <class Value>
struct SortedRows {
  const unsigned* keys;
  const unsigned* order;  // positions in `values`; null when those are sorted too
  const Value* values;
  int64_t count;
};

// One thread sums N columns of one chunk. `carry_keys` is null in the last round.
template <class Value, class T, int N>
__global__ void __launch_bounds__(kThreads)
    sum_runs(const SortedRows<Value> rows, int64_t width, int64_t chunk_length, T* dense,
             unsigned* carry_keys, Sum<T>* carries) {
  const int64_t chunk = grid_thread() / (width / N);
  const int64_t column = grid_thread() % (width / N) * N;
  const int64_t begin = chunk * chunk_length;
  const int64_t end = min(begin + chunk_length, rows.count);
  if (begin >= end) return;

  unsigned key = rows.keys[begin];
  Pack<Sum<T>, N> sum{};
  bool first_run = carry_keys != nullptr;
  const auto hand_on = [&](int64_t slot) {
    if (column == 0) carry_keys[slot] = key;
    *reinterpret_cast<decltype(sum)*>(carries + (slot * width) + column) = sum;
    sum = {};
  };
  const auto write = [&] {
    Pack<T, N> rounded;
#pragma unroll
    for (int j = 0; j < N; ++j) rounded.values[j] = static_cast<T>(sum.values[j]);
    *reinterpret_cast<Pack<T, N>*>(dense + (key * width) + column) = rounded;
    sum = {};
  };

  for (int64_t first = begin; first < end; first += kRowsInFlight) {
    unsigned keys[kRowsInFlight];
    Pack<Value, N> packs[kRowsInFlight];
#pragma unroll
    for (int i = 0; i < kRowsInFlight; ++i) {
      const int64_t at = min(first + i, end - 1);
      keys[i] = rows.keys[at];
      packs[i] =
          Pack<Value, N>::load(rows.values + ((rows.order ? rows.order[at] : at) * width) + column);
    }
#pragma unroll
    for (int i = 0; i < kRowsInFlight; ++i) {
      if (first + i >= end) break;
      if (keys[i] != key) {
        first_run ? hand_on(2 * chunk) : write();
        first_run = false;
        key = keys[i];
      }
#pragma unroll
      for (int j = 0; j < N; ++j) sum.values[j] += static_cast<Sum<T>>(packs[i].values[j]);
    }
  }
  if (!carry_keys) return write();
  if (first_run) hand_on(2 * chunk);
  hand_on((2 * chunk) + 1);
}

template <int N, class Value, class T>
void enqueue_run_sums(const SortedRows<Value>& rows, int64_t width, T* dense, Launch& launch) {
  // About two waves of threads, which also bounds the memory for carries.
  const int64_t chunk_length =
      std::max<int64_t>(kShortestChunk, rows.count * (width / N) / (2 * launch.resident_threads()));
  const int64_t chunks = ceil_div(rows.count, chunk_length);
  auto* carry_keys = chunks > 1 ? launch.allocate<unsigned>(2 * chunks) : nullptr;
  auto* carries = chunks > 1 ? launch.allocate<Sum<T>>(2 * chunks * width) : nullptr;
  launch(sum_runs<Value, T, N>,
         static_cast<unsigned>(ceil_div<int64_t>(chunks * (width / N), kThreads)), kThreads, 0,
         rows, width, chunk_length, dense, carry_keys, carries);
  if (chunks == 1) return;
  enqueue_run_sums<N>(SortedRows<Sum<T>>{carry_keys, nullptr, carries, 2 * chunks}, width, dense,
                      launch);
}

// `positions` may be null. A bad index becomes key 0, so that the failing run stays in bounds.
static __global__ void make_keys(const ScatterJob job, unsigned* keys, unsigned* positions,
                                 int* fault_flag) {
  for (int64_t i = grid_thread(); i < job.count; i += grid_threads()) {
    const int64_t index = job.indices.integer_at(i);
    if (!job.in_range(index)) *fault_flag = 1;
    keys[i] = job.in_range(index) ? index : 0;
    if (positions) positions[i] = i;
  }
}

template <class T>
void enqueue_sorted(const ScatterJob& job, int* fault_flag, Launch& launch) {
  if (job.count > UINT32_MAX || job.rows > UINT32_MAX) {
    throw std::invalid_argument(
        "on CUDA, the indices and the output rows are limited to 4294967295");
  }
  // A row of four bytes is sorted along with its key, which saves reading it out of order.
  const bool sort_values = sizeof(T) == sizeof(unsigned) && job.width == 1;
  auto* keys = launch.allocate<unsigned>(job.count);
  auto* positions = sort_values ? nullptr : launch.allocate<unsigned>(job.count);
  launch(make_keys, launch.blocks_for(job.count), kThreads, 0, job, keys, positions, fault_flag);

  auto* sorted_keys = launch.allocate<unsigned>(job.count);
  auto* sorted = launch.allocate<unsigned>(job.count);
  const int key_bits = 64 - __builtin_clzll(std::max<int64_t>(job.rows - 1, 1));
  size_t bytes = 0;
  const auto sort = [&](void* storage) {
    check(cub::DeviceRadixSort::SortPairs(
        storage, bytes, keys, sorted_keys, sort_values ? job.values.as<unsigned>() : positions,
        sorted, static_cast<unsigned>(job.count), 0, key_bits, launch.stream()));
  };
  sort(nullptr);
  sort(launch.allocate<char>(bytes));

  const SortedRows<T> rows{sorted_keys, sort_values ? nullptr : sorted,
                           sort_values ? reinterpret_cast<const T*>(sorted) : job.values.as<T>(),
                           job.count};
  T* const dense = static_cast<T*>(job.dense);
  constexpr int kVectorSize = kVectorBytes / sizeof(Sum<T>);
  const auto addresses =
      reinterpret_cast<uintptr_t>(rows.values) | reinterpret_cast<uintptr_t>(dense);
  if (job.width % kVectorSize == 0 && addresses % kVectorBytes == 0) {
    enqueue_run_sums<kVectorSize>(rows, job.width, dense, launch);
  } else {
    enqueue_run_sums<1>(rows, job.width, dense, launch);
  }
}

}  // namespace ortmetrics::cuda
