// Gives an op its provider's backend, built on ONNX Runtime's thread pool, stream and allocator.
#pragma once

#include "ops/op.h"

namespace ortmetrics {

using Kernel = std::function<void(OrtKernelContext*)>;

struct Provider {
  const char* name;
  Kernel (*bind)(Compute, const Attributes&);
};

extern const Provider kCpuProvider;
#ifdef OM_CUDA_ARCHITECTURES
extern const Provider kCudaProvider;
#endif

}  // namespace ortmetrics
