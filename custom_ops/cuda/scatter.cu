// SparseToDense: picks a way to sum, and handles bad indices.
#include <cub/warp/warp_reduce.cuh>

#include "cuda/scatter_direct.cuh"
#include "cuda/scatter_sorted.cuh"

namespace ortmetrics::cuda {
namespace {

constexpr int64_t kWidestAtomicRow = 8;  // past this, sorting is quicker than atomics on an H100

__global__ void check_indices(const ScatterJob job, int* fault_flag) {
  for (int64_t i = grid_thread(); i < job.count; i += grid_threads()) {
    if (!job.in_range(job.indices.integer_at(i))) *fault_flag = 1;
  }
}

// All bits set is NaN in every float type, and -1 in every integer type.
__global__ void poison_after_fault(const int* fault_flag, char* dense, int64_t bytes) {
  if (*fault_flag == 0) return;
  for (int64_t i = grid_thread(); i < bytes; i += grid_threads()) dense[i] = kPoison;
}

__global__ void find_largest(const Array indices, int64_t count, long long* largest) {
  long long own = -1;
  for (int64_t i = grid_thread(); i < count; i += grid_threads()) {
    own = max(own, static_cast<long long>(indices.integer_at(i)));
  }
  using Reduce = cub::WarpReduce<long long>;
  __shared__ Reduce::TempStorage storage[kThreads / kWarp];
  own = Reduce(storage[threadIdx.x / kWarp]).Reduce(own, [](long long a, long long b) {
    return max(a, b);
  });
  if (threadIdx.x % kWarp == 0) atomicMax(largest, own);
}

template <class T, class Index>
void enqueue_sums(const ScatterJob& job, int* fault_flag, Launch& launch) {
  const int64_t cells = job.rows * job.width;
  if (cells == 0) {
    return launch(check_indices, launch.blocks_for(job.count), kThreads, 0, job, fault_flag);
  }
  if (fits_bins<T>(job)) return enqueue_bins<T, Index>(job, fault_flag, launch);
  launch.zeroed(static_cast<T*>(job.dense), cells);
  if (job.count == 0) return;
  // 16-bit floats would round at every atomic. Integer sums are the same in any order.
  if constexpr (sizeof(T) == sizeof(Sum<T>)) {
    if ((std::is_integral_v<T> || !job.deterministic) && job.width <= kWidestAtomicRow) {
      return launch(add_atomically<T, Index>,
                    launch.blocks_for(job.count * job.width / kCellsInFlight), kThreads, 0, job,
                    fault_flag);
    }
  }
  enqueue_sorted<T>(job, fault_flag, launch);
}

}  // namespace

void enqueue(const ScatterJob& job, Launch& launch) {
  int* const host_flag = launch.fault_flag();
  int* const fault_flag = host_flag ? host_flag : &launch.counters()->fault_flag;
  visit_summands<Half, Bfloat>(job.values, [&](const auto* values) {
    using T = Pointee<decltype(values)>;
    if (job.indices.type == Type::kInt64) return enqueue_sums<T, int64_t>(job, fault_flag, launch);
    enqueue_sums<T, int32_t>(job, fault_flag, launch);
  });
  if (host_flag) return;
  const int64_t bytes = job.rows * job.width * size_of(job.values.type);
  launch(poison_after_fault, launch.blocks_for(bytes, 1), kThreads, 0, fault_flag,
         static_cast<char*>(job.dense), bytes);
}

const int64_t* enqueue_largest_index(const Array& indices, int64_t count, Launch& launch) {
  auto* largest = launch.allocate<long long>(1);
  check(cudaMemsetAsync(largest, -1, sizeof(*largest), launch.stream()));
  launch(find_largest, launch.blocks_for(count, 1), kThreads, 0, indices, count, largest);
  return reinterpret_cast<const int64_t*>(largest);
}

}  // namespace ortmetrics::cuda
