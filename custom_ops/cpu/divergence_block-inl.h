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
    for (int i = 0; i < rows_; ++i) divergences_.set(i, {});
  }

  void add(const Piece& piece, const Piece& next) {
    const Input<R> reference = input(job_.reference, 0, piece, next);
    const Input<R> candidate = input(job_.candidate, 1, piece, next);
    if (!plan_.across) {
      return add_divergence_along(reference, candidate, piece, job_.probabilities, divergences_);
    }
    if (piece.first_class == 0) {
      return divergence_across(reference, candidate, piece, job_.probabilities, divergences_);
    }
    Divergences<R> parts;
    divergence_across(reference, candidate, piece, job_.probabilities, parts);
    for (int i = 0; i < piece.rows; ++i) {
      Divergence<R> part = parts[i];
      part.reference.peak_index += piece.first_class;
      part.candidate.peak_index += piece.first_class;
      merge(i, part);
    }
  }

  Divergence<R> part(int i) const { return divergences_[i]; }
  void merge(int i, const Divergence<R>& part) { divergences_.add(i, part, job_.probabilities); }

  void finish(Tally& /*tally*/) const {
    const int rows = rows_;
    if (job_.agree != nullptr) {
      bool* HWY_RESTRICT const agree = job_.agree + first_row_;
      for (int i = 0; i < rows; ++i) agree[i] = divergences_[i].agree();
    }
    if (!job_.kl) return;
    HWY_ALIGN R logs[kPackedRows];
    const hn::ScalableTag<R> d;
    for (int i = 0; i < rows; i += static_cast<int>(hn::Lanes(d))) {
      const auto ratios = hn::Div(load_widened(d, divergences_.candidate.sum + i, rows - i),
                                  load_widened(d, divergences_.reference.sum + i, rows - i));
      hn::Store(hn::Log(d, ratios), d, logs + i);
    }
    float* HWY_RESTRICT const kl = job_.kl + first_row_;
    for (int i = 0; i < rows; ++i) {
      const auto log_ratio = static_cast<float>(logs[i]);
      kl[i] = divergences_[i].kl([=](float /*ratio*/) HWY_ATTR { return log_ratio; });
    }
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
  Divergences<R> divergences_;
};

}  // namespace ortmetrics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
