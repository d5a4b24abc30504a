// A block of LabelStats.
#if defined(OM_CPU_STATS_BLOCK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OM_CPU_STATS_BLOCK_INL_H
#undef OM_CPU_STATS_BLOCK_INL_H
#else
#define OM_CPU_STATS_BLOCK_INL_H
#endif

#include "cpu/labelled_block-inl.h"
#include "cpu/softmax-inl.h"
#include "cpu/tally-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortmetrics::cpu::HWY_NAMESPACE {

template <class T>
class StatsBlock : public LabelledBlock<StatsJob, T> {
  using R = Real<T>;
  using Base = LabelledBlock<StatsJob, T>;
  using Base::fill, Base::job_, Base::plan_, Base::rows_, Base::targets_;

 public:
  using Base::Base;

  static constexpr Needs kNeeds{sizeof(T), kByteClasses, true};

  void open(const Piece& piece) {
    Base::open(piece);
    if (plan_.across && plan_.whole_rows() && job_.needs_peak()) return;
    for (int i = 0; i < piece.rows; ++i) softmaxes_.set(i, {});
  }

  void add(const Piece& piece, const Piece& next) {
    const Lookahead lookahead(job_.scores, plan_, piece, next);
    // The sum is most of the work, so it fetches the next piece.
    const Panel<T> panel = this->add_standings(
        piece, false, kNoClass, job_.needs_sum() ? lookahead.within() : lookahead.for_one_pass());
    if (!job_.needs_peak()) return;
    if (plan_.across && plan_.whole_rows()) {
      return softmax_across(panel, plan_, piece, job_.needs_sum(), lookahead, softmaxes_);
    }
    if (plan_.across) {
      Softmaxes<R, kBlockRows<T>> parts;
      softmax_across(panel, plan_, piece, job_.needs_sum(), lookahead, parts);
      for (int i = 0; i < piece.rows; ++i) softmaxes_.add(i, parts.shifted(i, piece.first_class));
      return;
    }
    Base::visit_standings(*this, [&](const auto& standings) HWY_ATTR {
      for (int i = 0; i < piece.rows; ++i) {
        if (!standings.scored(i)) continue;
        softmaxes_.set(i,
                       softmax_along(panel, i, piece, job_.needs_sum(), lookahead, softmaxes_[i]));
      }
    });
  }

  using Part = std::pair<Standing, Softmax<R>>;
  Part part(int i) const { return {Base::part(i), softmaxes_[i]}; }
  void merge(int i, const Part& part) {
    Base::merge(i, part.first);
    softmaxes_.add(i, part.second);
  }

  void finish(Tally& tally) const {
    Base::visit_standings(*this, [&](const auto& standings) HWY_ATTR { finish(standings, tally); });
  }

 private:
  template <class Count>
  void finish(const Standings<Count, kBlockRows<T>>& s, Tally& tally) const {
    tally.bad_labels += this->count(s, [&](int i) HWY_ATTR { return s.bad(i); });
    HWY_ALIGN R targets[kBlockRows<T>];
    HWY_ALIGN R log_sums[kBlockRows<T>];
    if (job_.nll) {
      const hn::ScalableTag<R> d;
      for (int i = 0; i < rows_; i += static_cast<int>(hn::Lanes(d))) {
        hn::Store(load_widened(d, reinterpret_cast<const T*>(targets_) + i, rows_ - i), d,
                  targets + i);
        hn::Store(hn::Log(d, load_widened(d, softmaxes_.sum + i, rows_ - i)), d, log_sums + i);
      }
    }
    const auto row = [&](int i) HWY_ATTR {
      return RowStats<R>{s.kind(i), targets[i], s.wide(i), softmaxes_[i]};
    };
    fill(job_.rank, [&](int i) HWY_ATTR { return row(i).rank(); });
    fill(job_.above, [&](int i) HWY_ATTR { return row(i).above(); });
    fill(job_.ties, [&](int i) HWY_ATTR { return row(i).ties(); });
    fill(job_.prediction, [&](int i) HWY_ATTR { return row(i).prediction(); });
    const auto fill_floats = [&](auto kind) HWY_ATTR {
      fill(job_.nll,
           [&](int i) HWY_ATTR { return row(i).nll(kind, static_cast<float>(log_sums[i])); });
      fill(job_.confidence, [&](int i) HWY_ATTR { return row(i).confidence(kind); });
    };
    // As a constant, the kind lets the loops vectorize.
    if (job_.kind != ScoreKind::kLogits) return fill_floats(job_.kind);
    fill_floats(std::integral_constant<ScoreKind, ScoreKind::kLogits>());
  }

  Softmaxes<R, kBlockRows<T>> softmaxes_;
};

}  // namespace ortmetrics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
