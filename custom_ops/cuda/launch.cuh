// One Compute call's stream, memory and label check.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <stdexcept>

#include "cuda/backend.h"

namespace ortmetrics::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xFFFFFFFFU;
inline constexpr int kThreads = 256;
inline constexpr int kMaxSplitBlocks = 4096;
inline constexpr int kMaxSums = 4 + (2 * kMaxTopKs);

void check(cudaError_t error);

// Zero when a kernel starts. The kernel leaves it zero, which saves the next call a memset.
struct Counters {
  unsigned long long sums[kMaxSums];
  int fault_flag;  // for calls that do not wait, whose counters are cleared each time
  unsigned finished_blocks;
  unsigned finished_splits[kMaxSplitBlocks];
};

struct Lease;

class Launch {
 public:
  Launch(int device, cudaStream_t stream, Scratch& scratch, bool wait);
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;
  ~Launch();

  cudaStream_t stream() const { return stream_; }
  bool capturing() const { return capturing_; }
  int multiprocessors() const { return multiprocessors_; }
  int64_t resident_threads() const {
    return int64_t{multiprocessors_} * threads_per_multiprocessor_;
  }

  // A word for kernels to set on a bad label or index. Null when the host will not wait to read it.
  // Call it at most once.
  int* fault_flag();
  // Call it after fault_flag(), if at all: a call that waits anyway gets cheaper counters.
  Counters* counters();
  // No later kernel sets the flag. The host then need not wait for them, and can queue the next
  // node.
  void end_checks();
  // Waits for the kernels that were given the flag, if any were.
  bool faulted();

  template <class T>
  T* allocate(int64_t count) {
    return static_cast<T*>(scratch_.allocate(std::max<size_t>(count, 1) * sizeof(T)));
  }

  // For one small buffer in a call. A call that holds the fault flag skips the session's allocator.
  template <class T>
  T* allocate_quickly(int64_t count) {
    void* const leased = leased_buffer(count * sizeof(T));
    return leased ? static_cast<T*>(leased) : allocate<T>(count);
  }

  template <class T>
  T* zeroed(T* data, int64_t count) const {
    if (count > 0) check(cudaMemsetAsync(data, 0, count * sizeof(T), stream_));
    return data;
  }

  // Blocks for a grid-stride loop over `items`.
  unsigned blocks_for(int64_t items, int waves = 4) const {
    return static_cast<unsigned>(std::clamp<int64_t>(ceil_div<int64_t>(items, kThreads), 1,
                                                     resident_threads() / kThreads * waves));
  }

  template <class... Parameters, class... Arguments>
  void operator()(void (*kernel)(Parameters...), dim3 blocks, int threads, size_t shared_bytes,
                  const Arguments&... arguments) const {
    kernel<<<blocks, threads, shared_bytes, stream_>>>(arguments...);
    check(cudaGetLastError());
  }

 private:
  bool lease_outlasts_kernels() const { return lease_ && !checks_ended_; }
  void give_lease_to_graph();
  void* leased_buffer(size_t bytes) const;

  int device_;
  cudaStream_t stream_;
  Scratch& scratch_;
  int multiprocessors_ = 0;
  int threads_per_multiprocessor_ = 0;
  bool wait_;
  bool capturing_ = false;
  bool checks_ended_ = false;
  Counters* counters_ = nullptr;
  std::unique_ptr<Lease> lease_;
  Counters* graph_counters_ = nullptr;
};

__device__ inline int64_t grid_thread() { return (int64_t{blockIdx.x} * blockDim.x) + threadIdx.x; }
__device__ inline int64_t grid_threads() { return int64_t{gridDim.x} * blockDim.x; }

void enqueue(const RankJob& job, Launch& launch);
void enqueue(const StatsJob& job, Launch& launch);
void enqueue(const DivergenceJob& job, Launch& launch);
void enqueue(const MatchJob& job, Launch& launch);
void enqueue(const ScatterJob& job, Launch& launch);
const int64_t* enqueue_largest_index(const Array& indices, int64_t count, Launch& launch);

}  // namespace ortmetrics::cuda
