// AccuracyFromIndices: looks for each label among its row's indices.
#if defined(OM_CPU_MATCH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OM_CPU_MATCH_INL_H
#undef OM_CPU_MATCH_INL_H
#else
#define OM_CPU_MATCH_INL_H
#endif

#include "cpu/tally-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortmetrics::cpu::HWY_NAMESPACE {

inline bool match(const MatchJob& job, const Pool& pool) {
  constexpr int64_t kTaskElements = 32768;
  const int64_t task_rows = ceil_div(kTaskElements, job.width + 1);
  Tally total(1);
  tally_tasks(pool, ceil_div(job.rows, task_rows), total, [&](int64_t task, Tally& tally) HWY_ATTR {
    const MatchJob local = job;  // a copy that no store can alias stays in registers
    const int64_t end = std::min(local.rows, (task + 1) * task_rows);
    int64_t hits = 0;
    int64_t scored = 0;
    int64_t bad = 0;
    for (int64_t row = task * task_rows; row < end; ++row) {
      const int64_t label = local.labels.array.integer_at(row);
      const LabelKind kind = local.labels.kind_of(label, MatchJob::kClasses);
      bad += kind == LabelKind::kBad;
      if (kind != LabelKind::kScored) continue;
      ++scored;
      hits += local.lists(row, label, 0, 1);
    }
    tally.hits[0] = hits;
    tally.rows = scored;
    tally.bad_labels = bad;
  });
  return total.write(job.counts);
}

}  // namespace ortmetrics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
