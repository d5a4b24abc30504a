// The kernels of one provider, as the ops see them. An instance serves one Compute call.
#pragma once

#include <cstddef>

#include "core/jobs.h"

namespace ortmetrics {

class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  // Each returns false after a label or index out of range, which it never follows into memory.
  // On CUDA, under graph capture or with wait=0, they return true and poison the outputs.
  [[nodiscard]] virtual bool run(const RankJob& job) = 0;
  [[nodiscard]] virtual bool run(const StatsJob& job) = 0;
  [[nodiscard]] virtual bool run(const MatchJob& job) = 0;
  [[nodiscard]] virtual bool run(const ScatterJob& job) = 0;
  virtual void run(const DivergenceJob& job) = 0;

  // Returns -1 when no index is greater.
  virtual int64_t largest_index(const Array& indices, int64_t count) = 0;
  virtual void copy_to_host(void* host, const void* source, size_t bytes) = 0;
};

}  // namespace ortmetrics
