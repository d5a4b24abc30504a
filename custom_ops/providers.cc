#include "providers.h"

#include <exception>
#include <mutex>

#include "cpu/backend.h"

#ifdef OM_CUDA_ARCHITECTURES
#include "cuda/backend.h"
#endif

namespace ortmetrics {
namespace {

class SessionPool final : public cpu::Pool {
 public:
  explicit SessionPool(OrtKernelContext* context) : context_(context) {}

  void for_each(int64_t count, const Task& task) const override {
    if (count == 1) task(0);
    if (count <= 1) return;
    Loop loop{task, {}, {}};
    context_.ParallelFor(run_task, count, 0, &loop);
    if (loop.failure) std::rethrow_exception(loop.failure);
  }

 private:
  struct Loop {
    const Task& task;
    std::mutex mutex;
    std::exception_ptr failure;
  };

  // An exception that left a worker would hang the run.
  static void run_task(void* data, size_t index) noexcept {
    Loop& loop = *static_cast<Loop*>(data);
    try {
      loop.task(static_cast<int64_t>(index));
    } catch (...) {
      const std::scoped_lock lock(loop.mutex);
      loop.failure = std::current_exception();
    }
  }

  Ort::KernelContext context_;
};

Kernel bind_cpu(Compute compute, const Attributes& /*attributes*/) {
  return [compute = std::move(compute), target = cpu::chosen_target()](OrtKernelContext* context) {
    const SessionPool pool(context);
    compute(Call(context), *target.make_backend(pool));
  };
}

#ifdef OM_CUDA_ARCHITECTURES
// Memory from the session's arena, tied to the stream so that it can be freed while still in use.
class SessionScratch final : public cuda::Scratch {
 public:
  SessionScratch(OrtKernelContext* context, int device) : context_(context), device_(device) {}

  ~SessionScratch() override {
    for (void* buffer : buffers_) allocator_->Free(allocator_, buffer);
    if (allocator_) Ort::GetApi().ReleaseAllocator(allocator_);
  }

  void* allocate(size_t bytes) override {
    const Ort::MemoryInfo memory("Cuda", OrtArenaAllocator, device_, OrtMemTypeDefault);
    if (!allocator_) allocator_ = Ort::KernelContext(context_).GetAllocator(*memory);
    // Out of memory, GetScratchBuffer ends the process. Alloc throws, so it goes first.
    allocator_->Free(allocator_, allocator_->Alloc(allocator_, bytes));
    void* buffer = nullptr;
    Ort::ThrowOnError(
        Ort::GetApi().KernelContext_GetScratchBuffer(context_, memory, bytes, &buffer));
    return buffers_.emplace_back(buffer);
  }

 private:
  OrtKernelContext* context_;
  int device_;
  OrtAllocator* allocator_ = nullptr;
  std::vector<void*> buffers_;
};

Kernel bind_cuda(Compute compute, const Attributes& attributes) {
  const bool wait = attributes.integer("wait").value_or(1) != 0;
  return [compute = std::move(compute), wait](OrtKernelContext* context) {
    const Ort::KernelContext kernel_context(context);
    const int device = kernel_context.GetInput(0).GetTensorMemoryInfo().GetDeviceId();
    SessionScratch scratch(context, device);
    compute(Call(context),
            *cuda::make_backend(device, kernel_context.GetGPUComputeStream(), scratch, wait));
  };
}
#endif

}  // namespace

const Provider kCpuProvider{"CPUExecutionProvider", bind_cpu};
#ifdef OM_CUDA_ARCHITECTURES
const Provider kCudaProvider{"CUDAExecutionProvider", bind_cuda};
#endif

}  // namespace ortmetrics
