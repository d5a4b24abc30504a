// The row scan: walks blocks of rows, piece by piece, and gives each job its ending.
#if defined(OM_CPU_SCAN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OM_CPU_SCAN_INL_H
#undef OM_CPU_SCAN_INL_H
#else
#define OM_CPU_SCAN_INL_H
#endif

#include "cpu/softmax-inl.h"
#include "cpu/standing-inl.h"
#include "cpu/tally-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortmetrics::cpu::HWY_NAMESPACE {

// A block type has open(piece), add(plan, piece, next piece), merge(other) and finish(tally).
// kShortRowClasses is the longest row for which transposing beats a reduction across lanes.

template <class T>
class RankBlock {
 public:
  static constexpr int kShortRowClasses = 4;

  explicit RankBlock(const RankJob& job) : job_(job) {}

  void open(const Piece& piece) {
    first_row_ = piece.first_row;
    rows_ = piece.rows;
    standings_.open(job_.labels, job_.layout.classes, piece);
  }

  void add(const Plan& plan, const Piece& piece, const Piece& next) {
    const T* scores = job_.scores.as<T>();
    Lookahead lookahead(job_.scores, job_.layout, next);
    Buffer& buffer = Workspace::of_this_thread().packed;
    standings_.add(scores, plan, piece, pack_if_scattered(scores, plan, piece, buffer),
                   job_.finite_only(), job_.settled_at(), lookahead);
  }

  void merge(const RankBlock& other) { standings_.merge(other.standings_, rows_); }

  void finish(Tally& tally) const {
    const Standings<T>& s = standings_;
    const auto scored = [&](int i) HWY_ATTR { return s.kind(i) == LabelKind::kScored; };
    tally.bad_labels += count([&](int i) HWY_ATTR { return s.kind(i) == LabelKind::kBad; });
    if (job_.per_row()) return write_rows();
    tally.rows += count(scored);
    if (job_.counts.nan_rows) {
      tally.nan_rows += count([&](int i) HWY_ATTR { return scored(i) & (s[i].unusable != 0); });
    }
    for (int j = 0; j < job_.k_count; ++j) {
      const Class k = job_.ks[j];
      tally.hits[j] += count([&](int i) HWY_ATTR { return scored(i) & s[i].hit(k); });
      if (!job_.counts.tied) continue;
      tally.tied[j] += count([&](int i) HWY_ATTR { return scored(i) & s[i].tie_decides(k); });
    }
  }

 private:
  template <class Test>
  HWY_INLINE int count(Test test) const {
    int sum = 0;
    for (int i = 0; i < rows_; ++i) sum += test(i);
    return sum;
  }

  void write_rows() const {
    const int rows = rows_;
    const Class k = job_.largest_k;
    if (job_.errors) {
      float* HWY_RESTRICT errors = job_.errors + first_row_;
      for (int i = 0; i < rows; ++i) {
        errors[i] = RankJob::error_of(standings_.kind(i), standings_[i], k);
      }
    } else {
      bool* HWY_RESTRICT hits = job_.in_top_k + first_row_;
      for (int i = 0; i < rows; ++i) {
        hits[i] = RankJob::in_top_k_of(standings_.kind(i), standings_[i], k);
      }
    }
  }

  const RankJob& job_;
  int64_t first_row_ = 0;
  int rows_ = 0;
  Standings<T> standings_;
};

template <class T>
class StatsBlock {
  using R = Real<T>;

 public:
  static constexpr int kShortRowClasses = 40;

  explicit StatsBlock(const StatsJob& job) : job_(job) {}

  void open(const Piece& piece) {
    first_row_ = piece.first_row;
    rows_ = piece.rows;
    standings_.open(job_.labels, job_.layout.classes, piece);
    std::fill_n(softmaxes_, rows_, Softmax<R>{});
  }

  void add(const Plan& plan, const Piece& piece, const Piece& next) {
    Workspace& workspace = Workspace::of_this_thread();
    const T* scores = job_.scores.as<T>();
    const Panel<T> panel = pack(scores, plan, piece, workspace.packed);
    Lookahead lookahead(job_.scores, job_.layout, next);
    standings_.add(scores, plan, piece, panel, false, kNoClass, lookahead);
    if (!job_.needs_peak()) return;
    const auto scored = [&](int i) HWY_ATTR { return standings_.kind(i) == LabelKind::kScored; };
    if constexpr (std::is_same_v<T, R>) {
      add_softmax(panel, plan, piece, job_.needs_sum(), scored, lookahead, softmaxes_);
    } else {
      add_softmax(widen<R>(panel, plan, piece, workspace.wide[0]), plan, piece, job_.needs_sum(),
                  scored, lookahead, softmaxes_);
    }
  }

  void merge(const StatsBlock& other) {
    standings_.merge(other.standings_, rows_);
    for (int i = 0; i < rows_; ++i) softmaxes_[i].merge(other.softmaxes_[i]);
  }

  void finish(Tally& tally) const {
    const StatsJob job = job_;  // a copy that no store can alias stays in registers
    int bad_labels = 0;
    for (int i = 0; i < rows_; ++i) {
      bad_labels += standings_.kind(i) == LabelKind::kBad;
      job.write(first_row_ + i, standings_.kind(i), standings_.target(i), standings_[i],
                softmaxes_[i]);
    }
    tally.bad_labels += bad_labels;
  }

 private:
  const StatsJob& job_;
  int64_t first_row_ = 0;
  int rows_ = 0;
  Standings<T> standings_;
  Softmax<R> softmaxes_[kBlockRows];
};

// The two inputs may differ in type, so both are widened to R.
template <class R>
class DivergenceBlock {
 public:
  static constexpr int kShortRowClasses = 40;

  explicit DivergenceBlock(const DivergenceJob& job) : job_(job) {}

  void open(const Piece& piece) {
    first_row_ = piece.first_row;
    rows_ = piece.rows;
    std::fill_n(divergences_, rows_, Divergence<R>{});
  }

  void add(const Plan& plan, const Piece& piece, const Piece& next) {
    Lookahead reference(job_.reference, job_.layout, next);
    Lookahead candidate(job_.candidate, job_.layout, next);
    add_divergence(panel_of(job_.reference, 0, plan, piece),
                   panel_of(job_.candidate, 1, plan, piece), plan, piece, job_.probabilities,
                   reference, candidate, divergences_);
  }

  void merge(const DivergenceBlock& other) {
    for (int i = 0; i < rows_; ++i)
      divergences_[i].merge(other.divergences_[i], job_.probabilities);
  }

  void finish(Tally& /*tally*/) const {
    for (int i = 0; i < rows_; ++i) job_.write(first_row_ + i, divergences_[i]);
  }

 private:
  static Panel<R> panel_of(const Array& scores, int input, const Plan& plan, const Piece& piece) {
    Workspace& workspace = Workspace::of_this_thread();
    return visit_scores<Half, Bfloat>(scores, [&](const auto* data) HWY_ATTR -> Panel<R> {
      using T = Pointee<decltype(data)>;
      if constexpr (std::is_same_v<T, R>) {
        return pack(data, plan, piece, workspace.wide[input]);
      } else if constexpr (sizeof(T) <= sizeof(R)) {
        return widen<R>(pack(data, plan, piece, workspace.packed), plan, piece,
                        workspace.wide[input]);
      } else {
        throw std::logic_error("float64 scores in a float32 scan");
      }
    });
  }

  const DivergenceJob& job_;
  int64_t first_row_ = 0;
  int rows_ = 0;
  Divergence<R> divergences_[kBlockRows];
};

template <class Block>
void scan_block(Block& block, const Plan& plan, int64_t index, int64_t split) {
  Piece piece = plan.first_piece(index, split);
  block.open(piece);
  while (piece.classes != 0) {
    const Piece next = plan.next_piece(piece, split);
    block.add(plan, piece, next.classes != 0 ? next : plan.first_piece(index + 1, split));
    piece = next;
  }
}

template <class Block, class Job>
void scan_blocks(const Job& job, int element_bytes, const Pool& pool, Tally& total) {
  if (job.layout.rows() == 0) return;
  const Plan plan(job.layout, element_bytes, Block::kShortRowClasses);
  if (plan.splits == 1) {
    tally_tasks(pool, ceil_div(plan.blocks, plan.blocks_per_task), total,
                [&](int64_t task, Tally& tally) HWY_ATTR {
                  Block block(job);
                  const int64_t end = std::min(plan.blocks, (task + 1) * plan.blocks_per_task);
                  for (int64_t index = task * plan.blocks_per_task; index < end; ++index) {
                    scan_block(block, plan, index, 0);
                    block.finish(tally);
                  }
                });
    return;
  }
  std::vector<std::unique_ptr<Block>> parts(plan.blocks * plan.splits);
  pool.for_each(static_cast<int64_t>(parts.size()), [&](int64_t task) HWY_ATTR {
    parts[task] = std::make_unique<Block>(job);
    scan_block(*parts[task], plan, task / plan.splits, task % plan.splits);
  });
  for (int64_t index = 0; index < plan.blocks; ++index) {
    Block& first = *parts[index * plan.splits];
    for (int64_t split = 1; split < plan.splits; ++split) {
      first.merge(*parts[(index * plan.splits) + split]);
    }
    first.finish(total);
  }
}

inline bool scan(const RankJob& job, const Pool& pool) {
  Tally total(job.k_count);
  visit_scores<Half, Bfloat>(job.scores, [&](const auto* data) HWY_ATTR {
    scan_blocks<RankBlock<Pointee<decltype(data)>>>(job, sizeof(*data), pool, total);
  });
  return total.write(job.counts);
}

inline bool scan(const StatsJob& job, const Pool& pool) {
  Tally total;
  visit_scores<Half, Bfloat>(job.scores, [&](const auto* data) HWY_ATTR {
    scan_blocks<StatsBlock<Pointee<decltype(data)>>>(job, sizeof(*data), pool, total);
  });
  return total.bad_labels == 0;
}

inline void scan(const DivergenceJob& job, const Pool& pool) {
  Tally unused;
  const int bytes = size_of(job.reference.type) + size_of(job.candidate.type);
  if (job.needs_double()) {
    scan_blocks<DivergenceBlock<double>>(job, bytes, pool, unused);
  } else {
    scan_blocks<DivergenceBlock<float>>(job, bytes, pool, unused);
  }
}

}  // namespace ortmetrics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
