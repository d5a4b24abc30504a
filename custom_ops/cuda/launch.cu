#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "cuda/launch.cuh"

namespace ortmetrics::cuda {

// What a checked call borrows for itself alone. The flag is host memory that the device can write,
// so a good run costs one launch and one wait, with no copy.
struct Lease {
  ~Lease() {
    cudaFree(counters);
    cudaFreeHost(fault_flag);
  }

  static constexpr size_t kBufferBytes = 64 << 10;

  Counters* counters = nullptr;  // followed by the buffer
  int* fault_flag = nullptr;
};

namespace {

// Grows to the largest number of concurrent calls on each device.
class IdleLeases {
 public:
  static IdleLeases& instance() {
    static auto* const leases = new IdleLeases;  // never destroyed: CUDA may shut down first
    return *leases;
  }

  std::unique_ptr<Lease> take(int device) {
    const std::scoped_lock lock(mutex_);
    auto& idle = by_device_[device];
    if (idle.empty()) return nullptr;
    std::unique_ptr<Lease> lease = std::move(idle.back());
    idle.pop_back();
    return lease;
  }

  void put(int device, std::unique_ptr<Lease> lease) {
    const std::scoped_lock lock(mutex_);
    by_device_[device].push_back(std::move(lease));
  }

 private:
  std::mutex mutex_;
  std::map<int, std::vector<std::unique_ptr<Lease>>> by_device_;
};

}  // namespace

void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());  // or the next launch would report it again
  throw std::runtime_error(std::string("CUDA failed: ") + cudaGetErrorString(error));
}

Launch::Launch(int device, cudaStream_t stream, Scratch& scratch)
    : device_(device), stream_(stream), scratch_(scratch) {
  check(cudaSetDevice(device));  // older runtimes do not set it on a new thread
  check(cudaDeviceGetAttribute(&multiprocessors_, cudaDevAttrMultiProcessorCount, device));
  check(cudaDeviceGetAttribute(&threads_per_multiprocessor_, cudaDevAttrMaxThreadsPerMultiProcessor,
                               device));
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &status));
  capturing_ = status != cudaStreamCaptureStatusNone;
}

// A lease still held here belongs to a failed call. Its counters may be dirty, so it is freed.
Launch::~Launch() = default;

int* Launch::fault_flag() {
  if (capturing_) return nullptr;
  if (!lease_) lease_ = IdleLeases::instance().take(device_);
  if (!lease_) {
    lease_ = std::make_unique<Lease>();
    check(cudaMalloc(&lease_->counters, sizeof(Counters) + Lease::kBufferBytes));
    check(cudaHostAlloc(&lease_->fault_flag, sizeof(int), cudaHostAllocMapped));
    zeroed(lease_->counters, 1);
    *lease_->fault_flag = 0;
  }
  return lease_->fault_flag;
}

Counters* Launch::counters() {
  if (!counters_) counters_ = lease_ ? lease_->counters : zeroed(allocate<Counters>(1), 1);
  return counters_;
}

void* Launch::leased_buffer(size_t bytes) const {
  return lease_ && bytes <= Lease::kBufferBytes ? lease_->counters + 1 : nullptr;
}

bool Launch::faulted() {
  if (!lease_) return false;
  check(cudaStreamSynchronize(stream_));
  const bool fault = std::exchange(*lease_->fault_flag, 0) != 0;
  IdleLeases::instance().put(device_, std::move(lease_));
  return fault;
}

}  // namespace ortmetrics::cuda
