// The CUDA kernels, behind an interface that needs no CUDA header.
#pragma once

#include <memory>
#include <string>

#include "core/backend.h"

namespace ortmetrics::cuda {

// Uninitialized device memory, valid for work queued on the stream while this object lives.
class Scratch {
 public:
  Scratch() = default;
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  virtual ~Scratch() = default;

  virtual void* allocate(size_t bytes) = 0;
};

// Without `wait`, bad labels and indices poison the outputs, and the host never waits to hear of
// them.
std::unique_ptr<Backend> make_backend(int device, void* stream, Scratch& scratch, bool wait);

// Why no GPU can be used, or "" when one can.
std::string device_problem();

}  // namespace ortmetrics::cuda
