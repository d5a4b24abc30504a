// A block of Divergence. The two inputs may differ in type, so both are widened to R.
#if defined(OM_CPU_DIVERGENCE_BLOCK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OM_CPU_DIVERGENCE_BLOCK_INL_H
#undef OM_CPU_DIVERGENCE_BLOCK_INL_H
#else
#define OM_CPU_DIVERGENCE_BLOCK_INL_H
#endif

#include "cpu/divergence-inl.h"
#include "cpu/tally-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortmetrics::cpu::HWY_NAMESPACE {

template <class R>
class DivergenceBlock {
 public:
  DivergenceBlock(const DivergenceJob& job, const Plan& plan) : job_(job), plan_(plan) {}

  static constexpr Needs kNeeds{sizeof(R), kByteClasses, false};

  void open(const Piece& piece) {
    first_row_ = piece.first_row;
    rows_ = piece.rows;
    if (plan_.across && plan_.whole_rows()) return;  // the one piece sets them
    std::fill_n(divergences_, rows_, Divergence<R>{});
  }

  void add(const Piece& piece, const Piece& next) {
    const Input<R> reference = input(job_.reference, 0, piece, next);
    const Input<R> candidate = input(job_.candidate, 1, piece, next);
    if (plan_.across) {
      add_divergence_across(reference, candidate, piece, job_.probabilities, divergences_);
    } else {
      add_divergence_along(reference, candidate, piece, job_.probabilities, divergences_);
    }
  }

  Divergence<R> part(int i) const { return divergences_[i]; }
  void merge(int i, const Divergence<R>& part) { divergences_[i].merge(part, job_.probabilities); }

  void finish(Tally& /*tally*/) const {
    for (int i = 0; i < rows_; ++i) job_.write(first_row_ + i, divergences_[i]);
  }

 private:
  Input<R> input(const Array& scores, int which, const Piece& piece, const Piece& next) const {
    Workspace& workspace = Workspace::of_this_thread();
    const Lookahead lookahead(scores, plan_, piece, next);
    const auto wide = [&](const auto* data) HWY_ATTR -> Panel<R> {
      using T = Pointee<decltype(data)>;
      if constexpr (std::is_same_v<T, R>) {
        return panel_of(data, plan_, piece, workspace.wide[which], lookahead.within());
      } else if constexpr (sizeof(T) <= sizeof(R)) {
        return widen<R>(panel_of(data, plan_, piece, workspace.packed, lookahead.within()), plan_,
                        piece, workspace.wide[which]);
      } else {
        throw std::logic_error("float64 scores in a float32 scan");
      }
    };
    return {visit_scores<Half, Bfloat>(scores, wide), lookahead};
  }

  const DivergenceJob& job_;
  const Plan& plan_;
  int64_t first_row_ = 0;
  int rows_ = 0;
  Divergence<R> divergences_[kPackedRows];
};

}  // namespace ortmetrics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
