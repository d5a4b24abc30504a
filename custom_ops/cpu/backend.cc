// Highway includes this file, and the -inl.h files through it, once for each SIMD target.
#include "cpu/backend.h"

// Shared headers come before any target is switched on, so that their inline functions, which
// the linker merges, hold baseline instructions only.
#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>

#include "cpu/lookahead.h"
#include "cpu/plan.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/backend.cc"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/cache_control.h>
#include <hwy/contrib/math/math-inl.h>
// clang-format on

#include "cpu/match-inl.h"
#include "cpu/resize-inl.h"
#include "cpu/scan-inl.h"
#include "cpu/scatter-inl.h"
#include "cpu/sum_rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortmetrics::cpu::HWY_NAMESPACE {
namespace {

class SimdBackend final : public HostBackend {
 public:
  explicit SimdBackend(const Pool& pool) : pool_(pool) {}

  bool run(const RankJob& job) override { return scan(job, pool_); }
  bool run(const StatsJob& job) override { return scan(job, pool_); }
  bool run(const MatchJob& job) override { return match(job, pool_); }
  bool run(const ScatterJob& job) override { return scatter(job, pool_); }
  void run(const DivergenceJob& job) override { scan(job, pool_); }
  void run(const ResizeJob& job) override { resizing::resize(job); }
  std::optional<StrayRow> run(const SumRowsJob& job) override { return sum_rows(job, pool_); }

  int64_t largest_index(const Array& indices, int64_t count) override {
    int64_t largest = -1;
    for (int64_t i = 0; i < count; ++i) largest = std::max(largest, indices.integer_at(i));
    return largest;
  }

  void copy_to_host(void* host, const void* source, size_t bytes) override {
    std::memcpy(host, source, bytes);
  }

 private:
  const Pool& pool_;
};

std::unique_ptr<Backend> make_backend(const Pool& pool) {
  return std::make_unique<SimdBackend>(pool);
}

}  // namespace
}  // namespace ortmetrics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortmetrics::cpu {

// Highway's own detection lives in libhwy.so, which would be one more file to ship.
std::vector<Target> supported_targets() {
  std::vector<Target> targets;
#if HWY_TARGETS & HWY_AVX3
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq")) {
    targets.push_back({"avx512", N_AVX3::make_backend});
  }
#endif
#if HWY_TARGETS & HWY_AVX2
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2")) {
    targets.push_back({"avx2", N_AVX2::make_backend});
  }
#endif
  targets.push_back({"baseline", HWY_STATIC_DISPATCH(make_backend)});
  return targets;
}

Target chosen_target() {
  const std::vector<Target> targets = supported_targets();
  const char* wanted = std::getenv("ORTMETRICS_SIMD");
  if (!wanted || !*wanted) return targets.front();
  std::string names;
  for (const Target& target : targets) {
    if (std::strcmp(target.name, wanted) == 0) return target;
    names += std::string(" ") + target.name;
  }
  throw std::invalid_argument(std::string("ORTMETRICS_SIMD is '") + wanted +
                              "', but this processor supports only:" + names);
}

}  // namespace ortmetrics::cpu
#endif
