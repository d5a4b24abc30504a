// The CPU kernels, compiled once for each SIMD target.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "core/backend.h"
#include "cpu/resize.h"

namespace ortmetrics::cpu {

class Pool {
 public:
  using Task = std::function<void(int64_t)>;

  Pool() = default;
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  virtual ~Pool() = default;

  // Runs tasks 0 to count - 1 in any order, and returns when all have finished.
  virtual void for_each(int64_t count, const Task& task) const = 0;
};

struct Target {
  const char* name;
  std::unique_ptr<Backend> (*make_backend)(const Pool&);
  void (*resize)(const ResizeJob&);  // CUDA has none, so it is no part of Backend
};

// The targets that this processor can run, best first.
std::vector<Target> supported_targets();

// The best target, or the one that the environment variable ORTMETRICS_SIMD names.
Target chosen_target();

}  // namespace ortmetrics::cpu
