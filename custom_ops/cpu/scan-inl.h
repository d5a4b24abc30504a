// The row scan: walks blocks of rows, piece by piece, on the thread pool.
#if defined(OM_CPU_SCAN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OM_CPU_SCAN_INL_H
#undef OM_CPU_SCAN_INL_H
#else
#define OM_CPU_SCAN_INL_H
#endif

#include "cpu/divergence_block-inl.h"
#include "cpu/rank_block-inl.h"
#include "cpu/stats_block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortmetrics::cpu::HWY_NAMESPACE {

// A block type has kNeeds, open(piece), add(piece, next piece) and finish(tally). Where the classes
// are split, part(row) gives what merge(row, part) takes.
template <class Block>
void scan_block(Block& block, const Plan& plan, int64_t index, int64_t split) {
  Piece piece = plan.first_piece(index, split);
  block.open(piece);
  while (piece.classes != 0) {
    const Piece next = plan.next_piece(piece, split);
    block.add(piece, next.classes != 0 ? next : plan.first_piece(index + 1, split));
    piece = next;
  }
}

template <class Block, class Job>
void scan_blocks(const Job& job, const Pool& pool, Tally& total) {
  if (job.layout.rows() == 0) return;
  const Plan plan(job.layout, Block::kNeeds);
  if (plan.splits == 1) {
    tally_tasks(pool, ceil_div(plan.blocks, plan.blocks_per_task), total,
                [&](int64_t task, Tally& tally) HWY_ATTR {
                  Block block(job, plan);
                  const int64_t end = std::min(plan.blocks, (task + 1) * plan.blocks_per_task);
                  for (int64_t index = task * plan.blocks_per_task; index < end; ++index) {
                    scan_block(block, plan, index, 0);
                    block.finish(tally);
                  }
                });
    return;
  }
  std::vector<std::vector<decltype(std::declval<Block>().part(0))>> parts(plan.blocks *
                                                                          plan.splits);
  pool.for_each(static_cast<int64_t>(parts.size()), [&](int64_t task) HWY_ATTR {
    Block block(job, plan);
    scan_block(block, plan, task / plan.splits, task % plan.splits);
    parts[task].resize(plan.first_piece(task / plan.splits, 0).rows);
    for (size_t i = 0; i < parts[task].size(); ++i)
      parts[task][i] = block.part(static_cast<int>(i));
  });
  Block block(job, plan);
  for (int64_t index = 0; index < plan.blocks; ++index) {
    const Piece piece = plan.first_piece(index, 0);
    block.open(piece);
    for (int64_t task = index * plan.splits; task < (index + 1) * plan.splits; ++task) {
      for (int i = 0; i < piece.rows; ++i) block.merge(i, parts[task][i]);
    }
    block.finish(total);
  }
}

inline bool scan(const RankJob& job, const Pool& pool) {
  Tally total(job.k_count);
  visit_scores<Half, Bfloat>(job.scores, [&](const auto* data) HWY_ATTR {
    scan_blocks<RankBlock<Pointee<decltype(data)>>>(job, pool, total);
  });
  return total.write(job.counts);
}

inline bool scan(const StatsJob& job, const Pool& pool) {
  Tally total;
  visit_scores<Half, Bfloat>(job.scores, [&](const auto* data) HWY_ATTR {
    scan_blocks<StatsBlock<Pointee<decltype(data)>>>(job, pool, total);
  });
  return total.bad_labels == 0;
}

inline void scan(const DivergenceJob& job, const Pool& pool) {
  Tally unused;
  if (job.needs_double()) {
    scan_blocks<DivergenceBlock<double>>(job, pool, unused);
  } else {
    scan_blocks<DivergenceBlock<float>>(job, pool, unused);
  }
}

}  // namespace ortmetrics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
