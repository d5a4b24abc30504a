// The sums of one task, and of a whole run.
#if defined(OM_CPU_TALLY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OM_CPU_TALLY_INL_H
#undef OM_CPU_TALLY_INL_H
#else
#define OM_CPU_TALLY_INL_H
#endif

HWY_BEFORE_NAMESPACE();
namespace ortmetrics::cpu::HWY_NAMESPACE {

struct Tally {
  explicit Tally(int k_count = 0) : hits(k_count), tied(k_count) {}

  void merge(const Tally& other) {
    for (size_t i = 0; i < hits.size(); ++i) {
      hits[i] += other.hits[i];
      tied[i] += other.tied[i];
    }
    rows += other.rows;
    nan_rows += other.nan_rows;
    bad_labels += other.bad_labels;
  }

  // Returns whether every label was good.
  bool write(const AccuracyOutputs& outputs) const {
    for (size_t i = 0; i < hits.size(); ++i) {
      outputs.write_k(static_cast<int>(i), hits[i], tied[i], rows, false);
    }
    outputs.write_totals(rows, nan_rows, false);
    return bad_labels == 0;
  }

  std::vector<int64_t> hits;
  std::vector<int64_t> tied;
  int64_t rows = 0;
  int64_t nan_rows = 0;
  int64_t bad_labels = 0;
};

// Runs task(index, tally) on the pool, and adds what each counted to `total`.
template <class Task>
void tally_tasks(const Pool& pool, int64_t count, Tally& total, Task task) {
  std::mutex mutex;
  pool.for_each(count, [&](int64_t index) HWY_ATTR {
    Tally tally(static_cast<int>(total.hits.size()));
    task(index, tally);
    const std::scoped_lock lock(mutex);
    total.merge(tally);
  });
}

}  // namespace ortmetrics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
