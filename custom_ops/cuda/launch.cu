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
    if (checked) cudaEventDestroy(checked);
  }

  static constexpr size_t kBufferBytes = 64 << 10;

  Counters* counters = nullptr;  // followed by the buffer
  int* fault_flag = nullptr;
  cudaEvent_t checked = nullptr;
  int device = 0;
  bool dirty = true;  // the counters may not be zero
};

namespace {

// Grows to the largest number of concurrent calls and live captured nodes on each device.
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

  void put(std::unique_ptr<Lease> lease) {
    const std::scoped_lock lock(mutex_);
    auto& idle = by_device_[lease->device];
    idle.push_back(std::move(lease));
  }

 private:
  std::mutex mutex_;
  std::map<int, std::vector<std::unique_ptr<Lease>>> by_device_;
};

std::unique_ptr<Lease> lease_on(int device) {
  if (auto idle = IdleLeases::instance().take(device)) return idle;
  auto lease = std::make_unique<Lease>();
  lease->device = device;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;  // lets a capturing thread allocate
  check(cudaThreadExchangeStreamCaptureMode(&mode));
  const cudaError_t errors[] = {
      cudaMalloc(&lease->counters, sizeof(Counters) + Lease::kBufferBytes),
      cudaHostAlloc(&lease->fault_flag, sizeof(int), cudaHostAllocMapped),
      cudaEventCreateWithFlags(&lease->checked, cudaEventDisableTiming),
      cudaThreadExchangeStreamCaptureMode(&mode)};
  for (const cudaError_t error : errors) check(error);
  *lease->fault_flag = 0;
  return lease;
}

}  // namespace

void check(cudaError_t error) {
  if (error == cudaSuccess) return;
  static_cast<void>(cudaGetLastError());  // or the next launch would report it again
  throw std::runtime_error(std::string("CUDA failed: ") + cudaGetErrorString(error));
}

Launch::Launch(int device, cudaStream_t stream, Scratch& scratch, bool wait)
    : device_(device), stream_(stream), scratch_(scratch), wait_(wait) {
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
  if (!wait_) return nullptr;
  lease_ = lease_on(device_);
  // A graph is captured after a run that took a lease, so the arena has no room for a stand-in.
  if (capturing_ || lease_->dirty) zeroed(lease_->counters, 1);
  lease_->dirty = capturing_;
  if (!capturing_) return lease_->fault_flag;
  counters_ = graph_counters_ = lease_->counters;
  give_lease_to_graph();
  return nullptr;
}

void Launch::give_lease_to_graph() {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  cudaGraph_t graph = nullptr;
  check(cudaStreamGetCaptureInfo(stream_, &status, nullptr, &graph));
  const auto put_back = [](void* lease) {
    IdleLeases::instance().put(std::unique_ptr<Lease>(static_cast<Lease*>(lease)));
  };
  cudaUserObject_t owner = nullptr;
  check(cudaUserObjectCreate(&owner, lease_.release(), static_cast<cudaHostFn_t>(put_back), 1,
                             cudaUserObjectNoDestructorSync));
  check(cudaGraphRetainUserObject(graph, owner, 1, cudaGraphUserObjectMove));
}

Counters* Launch::counters() {
  if (!counters_) {
    counters_ = lease_outlasts_kernels() ? lease_->counters : zeroed(allocate<Counters>(1), 1);
  }
  return counters_;
}

void* Launch::leased_buffer(size_t bytes) const {
  Counters* const leased = lease_outlasts_kernels() ? lease_->counters : graph_counters_;
  return leased && bytes <= Lease::kBufferBytes ? leased + 1 : nullptr;
}

void Launch::end_checks() {
  check(cudaEventRecord(lease_->checked, stream_));
  checks_ended_ = true;
}

bool Launch::faulted() {
  if (!lease_) return false;
  check(checks_ended_ ? cudaEventSynchronize(lease_->checked) : cudaStreamSynchronize(stream_));
  const bool fault = std::exchange(*lease_->fault_flag, 0) != 0;
  IdleLeases::instance().put(std::move(lease_));
  return fault;
}

}  // namespace ortmetrics::cuda
