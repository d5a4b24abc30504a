// Counts rows across the grid. The last block to finish writes the outputs, so an accuracy op is
// one launch.
#pragma once

#include <cub/warp/warp_reduce.cuh>
#include <cuda/atomic>

#include "cuda/launch.cuh"
#include "cuda/pack.cuh"

namespace ortmetrics::cuda {

// True, in every thread, for the last of `blocks` blocks to call it. That block sees what the
// others wrote before their call, and `finished` is zero again.
__device__ inline bool last_to_finish(unsigned* finished, unsigned blocks) {
  __syncthreads();  // the block's writes precede its ticket
  bool last = false;
  if (threadIdx.x == 0) {
    ::cuda::atomic_ref<unsigned, ::cuda::thread_scope_device> tickets(*finished);
    last = tickets.fetch_add(1, ::cuda::memory_order_acq_rel) == blocks - 1;
    if (last) *finished = 0;
  }
  return __syncthreads_or(last);
}

// Every thread of the block must construct it, report its bad labels, and then close it.
class Tally {
 public:
  __device__ explicit Tally(int k_count) : sum_count_(kFirstK + (2 * k_count)) {
    for (int i = threadIdx.x; i < sum_count_; i += blockDim.x) block_sums()[i] = 0;
    __syncthreads();  // no thread adds before the sums are zero
  }

  __device__ void add_row(LabelKind kind, bool hits_every_k, bool has_nan) {
    const bool scored = kind == LabelKind::kScored;
    count_if(scored, own_[kRows]);
    count_if(scored & hits_every_k, own_[kHitsEveryK]);
    count_if(scored & has_nan, own_[kNanRows]);
    met_bad_label_ |= kind == LabelKind::kBad;
  }
  __device__ void report_bad_labels(int* fault_flag) const {
    if (!met_bad_label_) return;
    atomicOr(&block_sums()[kBadLabels], 1);
    if (fault_flag) *fault_flag = 1;
  }
  __device__ void add_hit(int k_index) { atomicAdd(&block_sums()[kFirstK + (2 * k_index)], 1); }
  __device__ void add_tie(int k_index) { atomicAdd(&block_sums()[kFirstK + (2 * k_index) + 1], 1); }

  __device__ void close(Counters* counters, const AccuracyOutputs& outputs) {
    using Reduce = cub::WarpReduce<unsigned>;
    __shared__ Reduce::TempStorage storage[kThreads / kWarp];
#pragma unroll
    for (const int i : {kRows, kHitsEveryK, kNanRows}) {
      const unsigned sum = Reduce(storage[threadIdx.x / kWarp]).Sum(own_[i]);
      if (threadIdx.x % kWarp == 0 && sum != 0) atomicAdd(&block_sums()[i], sum);
    }
    __syncthreads();  // the block's sums are complete
    for (int i = threadIdx.x; i < sum_count_; i += blockDim.x) {
      if (block_sums()[i] != 0) atomicAdd(&counters->sums[i], 0ULL + block_sums()[i]);
    }
    if (!last_to_finish(&counters->finished_blocks, gridDim.x)) return;

    const auto sum = [&](int i) { return static_cast<int64_t>(__ldcg(&counters->sums[i])); };
    for (int i = kFirstK + (2 * threadIdx.x); i < sum_count_; i += 2 * blockDim.x) {
      const int64_t rows = sum(kRows);
      const int64_t nan_rows = sum(kNanRows);
      const bool poisoned = sum(kBadLabels) != 0;
      outputs.write_k((i - kFirstK) / 2, sum(kHitsEveryK) + sum(i), sum(i + 1), rows, poisoned);
      if (i == kFirstK) outputs.write_totals(rows, nan_rows, poisoned);
    }
    __syncthreads();  // every sum has been read before any is cleared
    for (int i = threadIdx.x; i < sum_count_; i += blockDim.x) counters->sums[i] = 0;
  }

 private:
  // After these come, for each k, the hits that not every k shares and the rows a tie decided.
  enum { kRows, kHitsEveryK, kNanRows, kBadLabels, kFirstK };

  __device__ static unsigned* block_sums() {
    __shared__ unsigned sums[kMaxSums];
    return sums;
  }

  int sum_count_;
  unsigned own_[kNanRows + 1] = {};
  bool met_bad_label_ = false;
};

}  // namespace ortmetrics::cuda
