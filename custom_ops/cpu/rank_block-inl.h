// A block of Accuracy, ClassificationError or InTopK.
#if defined(OM_CPU_RANK_BLOCK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OM_CPU_RANK_BLOCK_INL_H
#undef OM_CPU_RANK_BLOCK_INL_H
#else
#define OM_CPU_RANK_BLOCK_INL_H
#endif

#include "cpu/labelled_block-inl.h"
#include "cpu/tally-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortmetrics::cpu::HWY_NAMESPACE {

template <class T>
class RankBlock : public LabelledBlock<RankJob, T> {
  using Base = LabelledBlock<RankJob, T>;
  using Base::count, Base::fill, Base::job_, Base::plan_;

 public:
  using Base::Base;

  static constexpr Needs kNeeds{sizeof(T), 32 / sizeof(T), true};

  void add(const Piece& piece, const Piece& next) {
    this->add_standings(piece, job_.finite_only(), job_.settled_at(),
                        Lookahead(job_.scores, plan_, piece, next).for_one_pass());
  }

  void finish(Tally& tally) const {
    Base::visit_standings(*this, [&](const auto& standings) HWY_ATTR { finish(standings, tally); });
  }

 private:
  template <class Count>
  void finish(const Standings<Count, kBlockRows<T>>& s, Tally& tally) const {
    tally.bad_labels += count(s, [&](int i) HWY_ATTR { return s.bad(i); });
    if (job_.per_row()) {
      const auto k = static_cast<Count>(job_.largest_k);
      fill(job_.errors, [&](int i) HWY_ATTR { return RankJob::error_of(s.kind(i), s[i], k); });
      fill(job_.in_top_k, [&](int i) HWY_ATTR { return RankJob::in_top_k_of(s.kind(i), s[i], k); });
      return;
    }
    tally.rows += count(s, [&](int i) HWY_ATTR { return s.scored(i); });
    if (job_.counts.nan_rows) {
      tally.nan_rows +=
          count(s, [&](int i) HWY_ATTR { return s.scored(i) & (s[i].unusable != 0); });
    }
    for (int j = 0; j < job_.k_count; ++j) {
      const auto k = static_cast<Count>(job_.ks[j]);
      tally.hits[j] += count(s, [&](int i) HWY_ATTR { return s.scored(i) & s[i].hit(k); });
      if (!job_.counts.tied) continue;
      tally.tied[j] += count(s, [&](int i) HWY_ATTR { return s.scored(i) & s[i].tie_decides(k); });
    }
  }
};

}  // namespace ortmetrics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
