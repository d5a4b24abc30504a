// Copies part of a tensor to shared memory with 16-byte loads, whatever its alignment.
#pragma once

#include <cuda_pipeline.h>

#include "cuda/divisor.cuh"
#include "cuda/pack.cuh"

namespace ortmetrics::cuda {

// A copy keeps its place within a line, or it would fetch some sectors twice.
inline constexpr int kLineBytes = 128;

// How one tensor's share of a tile is copied. It is one run of memory, or several of one length.
// Sizes are in bytes.
struct Stage {
  const char* tensor;
  int64_t size;
  int64_t last_inside;  // the last start whose vectors all lie within the tensor
  unsigned offset;      // in the tile's buffer

  // For several runs. The two distances are congruent modulo 16, so that vectors stay aligned.
  int64_t stride;
  unsigned pitch;
  unsigned run_vectors;  // 0 for one run
  unsigned runs_at_once;
  Divisor by_run_vectors;

  // Starts copying `amount` runs, or for one run that many bytes. Returns where byte `first` lands.
  // Every thread must call it.
  __device__ const char* start(char* buffer, int64_t first, unsigned amount) const {
    const char* const from = tensor + first;
    const unsigned landed = offset + (reinterpret_cast<uintptr_t>(from) % kLineBytes);
    if (first < kVectorBytes || first > last_inside) {
      copy_at_an_end(buffer, landed, from, amount);
    } else {
      for_vectors<4>(buffer, landed, from, amount, [](char* to, const char* vector) {
        __pipeline_memcpy_async(to, vector, kVectorBytes);
      });
    }
    return buffer + landed;
  }

  __device__ static void wait() {
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();  // every thread's copies have landed
  }

 private:
  __device__ static const char* aligned(const char* byte) {
    return reinterpret_cast<const char*>(reinterpret_cast<uintptr_t>(byte) & ~(kVectorBytes - 1UL));
  }

  template <int kAtOnce, class Copy>
  __device__ void for_vectors(char* buffer, unsigned landed, const char* from, unsigned amount,
                              Copy copy) const {
    unsigned first_run = 0;
    unsigned vector = threadIdx.x;
    unsigned shared_step = blockDim.x * kVectorBytes;
    int64_t global_step = shared_step;
    unsigned end = (landed + amount + kVectorBytes - 1) & ~(kVectorBytes - 1U);
    if (run_vectors != 0) {
      first_run = by_run_vectors.divide(threadIdx.x);
      if (first_run >= runs_at_once) return;
      vector -= first_run * run_vectors;
      shared_step = runs_at_once * pitch;
      global_step = runs_at_once * stride;
      end = landed + (amount * pitch);
    }
    unsigned to = landed + (first_run * pitch) + (vector * kVectorBytes);
    from += (first_run * stride) + (vector * kVectorBytes);
    const auto copy_next = [&] {
      copy(buffer + (to & ~(kVectorBytes - 1U)), aligned(from));
      to += shared_step;
      from += global_step;
    };
#pragma unroll 1
    while (kAtOnce > 1 && to + ((kAtOnce - 1) * shared_step) < end) {
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) copy_next();
    }
#pragma unroll 1
    while (to < end) copy_next();
  }

  __device__ void copy_at_an_end(char* buffer, unsigned landed, const char* first,
                                 unsigned amount) const {
    const char* const end = tensor + size;
    for_vectors<1>(buffer, landed, first, amount, [&](char* to, const char* from) {
      if (from >= tensor && from + kVectorBytes <= end) {
        return __pipeline_memcpy_async(to, from, kVectorBytes);
      }
#pragma unroll 1
      for (int byte = 0; byte < kVectorBytes; ++byte) {
        if (from + byte >= tensor && from + byte < end) to[byte] = __ldg(from + byte);
      }
    });
  }
};

}  // namespace ortmetrics::cuda
