// The CPU kernels, compiled once for each SIMD target.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "core/backend.h"
#include "core/sum_rows.h"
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

// With the kernels that CUDA lacks.
class HostBackend : public Backend {
 public:
  using Backend::run;

  virtual void run(const ResizeJob& job) = 0;
  [[nodiscard]] virtual std::optional<StrayRow> run(const SumRowsJob& job) = 0;
};

// For an op that is registered for the CPU alone.
inline HostBackend& host(Backend& backend) { return dynamic_cast<HostBackend&>(backend); }

struct Target {
  const char* name;
  std::unique_ptr<Backend> (*make_backend)(const Pool&);
};

// The targets that this processor can run, best first.
std::vector<Target> supported_targets();

// The best target, or the one that the environment variable ORTMETRICS_SIMD names.
Target chosen_target();

}  // namespace ortmetrics::cpu
