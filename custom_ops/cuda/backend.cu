#include "cuda/backend.h"
#include "cuda/launch.cuh"

namespace ortmetrics::cuda {
namespace {

class StreamBackend final : public Backend {
 public:
  StreamBackend(int device, cudaStream_t stream, Scratch& scratch, bool wait)
      : launch_(device, stream, scratch, wait) {}

  bool run(const RankJob& job) override { return checked(job); }
  bool run(const StatsJob& job) override { return checked(job); }
  bool run(const MatchJob& job) override { return checked(job); }
  bool run(const ScatterJob& job) override { return checked(job); }
  void run(const DivergenceJob& job) override { enqueue(job, launch_); }

  int64_t largest_index(const Array& indices, int64_t count) override {
    if (launch_.capturing()) {
      throw std::invalid_argument(
          "a CUDA graph needs a fixed output shape; give output_first_dim or a shape source");
    }
    int64_t largest = -1;
    if (count > 0) {
      copy_to_host(&largest, enqueue_largest_index(indices, count, launch_), sizeof(largest));
    }
    return largest;
  }

  void copy_to_host(void* host, const void* source, size_t bytes) override {
    check(cudaMemcpyAsync(host, source, bytes, cudaMemcpyDeviceToHost, launch_.stream()));
    check(cudaStreamSynchronize(launch_.stream()));
  }

 private:
  template <class Job>
  bool checked(const Job& job) {
    enqueue(job, launch_);
    return !launch_.faulted();
  }

  Launch launch_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(int device, void* stream, Scratch& scratch, bool wait) {
  return std::make_unique<StreamBackend>(device, static_cast<cudaStream_t>(stream), scratch, wait);
}

std::string device_problem() {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    return "no NVIDIA driver is installed";
  }
  int devices = 0;
  const cudaError_t error = cudaGetDeviceCount(&devices);
  static_cast<void>(cudaGetLastError());
  return error == cudaSuccess ? "" : cudaGetErrorString(error);
}

}  // namespace ortmetrics::cuda
