// Counts the scores above and equal to each label's, and finds NaNs, with a row in each lane.
#if defined(OM_CPU_RANK_ACROSS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OM_CPU_RANK_ACROSS_INL_H
#undef OM_CPU_RANK_ACROSS_INL_H
#else
#define OM_CPU_RANK_ACROSS_INL_H
#endif

#include "cpu/standings-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortmetrics::cpu::HWY_NAMESPACE {

template <class T>
class RankAcross {
  using K = Keys<T>;
  using Key = typename K::Key;
  using D = typename K::D;
  using V = typename K::V;
  static constexpr int kLanes = K::kLanes;

 public:
  // Counts in the scores' own width. A label is the number of the piece's classes before it.
  using Columns = Standings<hwy::MakeUnsigned<T>, kBlockRows<T>>;

  // Blending every class of so short a row is quicker than fetching its label's score.
  static bool picks_targets(const Plan& plan) {
    return plan.whole_rows() && plan.layout.classes * sizeof(T) <= kPickedRowBytes;
  }

  static void count(Columns& columns, Key* targets, const Plan& plan, const Piece& piece,
                    const Panel<Key>& panel, Key limit, const Lookahead& lookahead) {
    const RankAcross kernel{columns, targets, piece, panel, limit, lookahead};
    const bool picks = picks_targets(plan);
    if (plan.band == 0 && picks) return kernel.band<kPick | kCount>(0, piece.classes);
    const int lines = plan.band != 0 ? plan.band : piece.classes;
    for (int c = 0; picks && c < piece.classes; c += lines) {
      kernel.band<kPick>(c, std::min(lines, piece.classes - c));
    }
    for (int c = 0; c < piece.classes; c += lines) {
      kernel.band<kCount>(c, std::min(lines, piece.classes - c));
    }
  }

 private:
  static constexpr size_t kPickedRowBytes = 128;
  // The work to do on a band.
  static constexpr unsigned kPick = 1;
  static constexpr unsigned kCount = 2;

  RankAcross(Columns& columns, Key* targets, const Piece& piece, const Panel<Key>& panel, Key limit,
             const Lookahead& lookahead)
      : columns_(columns),
        targets_(targets),
        piece_(piece),
        panel_(panel),
        limit_(limit),
        lookahead_(lookahead) {}

  // Every row, over `lines` classes from `first`.
  template <unsigned kWork>
  void band(int first, int lines) const {
    if constexpr (kWork == (kPick | kCount)) {
      if (lines == 2) return band<kWork, 2>(first, lines);
      if (lines == 3) return band<kWork, 3>(first, lines);
    } else {
      if (lines == 8) return band<kWork, 8>(first, lines);
    }
    if (lines == 4) return band<kWork, 4>(first, lines);
    band<kWork, 0>(first, lines);
  }

  // kLines is `lines`, to unroll by, or 0.
  template <unsigned kWork, int kLines>
  HWY_NOINLINE void band(int first, int lines) const {
    const RankAcross kernel = *this;  // a copy that no store can alias stays in registers
    const Key* const scores = panel_.line(first);
    const int64_t room = panel_.end - panel_.line(first + lines - 1);
    const auto rows = static_cast<int>(std::min<int64_t>(piece_.rows, room - kLanes + 1));
    Prefetcher ahead = lookahead_.down(0, kLanes, first, lines);
    const int64_t ahead_step =
        lookahead_.down(kLanes, kLanes, first, lines).address - ahead.address;
    constexpr int kLineLabels = std::min<int>(kLineBytes / sizeof(int64_t), kLanes);
    Prefetcher labels = lookahead_.labels(kLineLabels);
    int i = 0;
    for (; i < rows; i += kLanes, ahead.address += ahead_step) {
      for (int j = 0; (kWork & kCount) && first == 0 && j < kLanes; j += kLineLabels) labels.next();
      kernel.strip<kWork, kLines>(scores + i, kernel.panel_.stride, i, first, lines, ahead);
    }
    if (i < piece_.rows) last_strip<kWork>(i, first, lines);
  }

  // At the tensor's end, whole vectors can be read only from a copy.
  template <unsigned kWork>
  HWY_NOINLINE void last_strip(int row, int first, int lines) const {
    Key* const copy = Workspace::of_this_thread().packed.data<Key>();
    for (int c = 0; c < lines; ++c) {
      std::copy_n(panel_.line(first + c) + row, piece_.rows - row, copy + (int64_t{c} * kLanes));
    }
    strip<kWork, 0>(copy, kLanes, row, first, lines, {});
  }

  // One vector of rows.
  template <unsigned kWork, int kLines>
  HWY_INLINE void strip(const Key* scores, int64_t stride, int row, int first, int lines,
                        Prefetcher ahead) const {
    const D d;
    const auto at = [&](auto* column) HWY_ATTR { return reinterpret_cast<Key*>(column) + row; };
    const auto so_far = [&](auto* column)
                            HWY_ATTR { return first == 0 ? hn::Zero(d) : hn::Load(d, at(column)); };
    const V labels = hn::Sub(hn::Load(d, at(columns_.labels)), hn::Set(d, static_cast<Key>(first)));
    const auto for_classes = [&](auto visit) HWY_ATTR {
      const Key* line = scores;
      V to_label = labels;
      const auto step = [&]() HWY_ATTR {
        visit(hn::LoadU(d, line), to_label);
        to_label = hn::Sub(to_label, hn::Set(d, 1));
        line += stride;
      };
      if constexpr (kLines != 0) {
        HWY_UNROLL(8)
        for (int c = 0; c < kLines; ++c) step();
      } else {
        int left = lines;
        for (; left >= 2; left -= 2) {
          step();
          step();
        }
        if (left != 0) step();
      }
    };

    V target = kWork & kPick ? so_far(targets_) : hn::Load(d, at(targets_));
    if constexpr (kWork & kPick) {
      for_classes([&](V bits, V to_label) HWY_ATTR {
        target = hn::IfThenElse(hn::Eq(to_label, hn::Zero(d)), bits, target);
      });
      hn::Store(target, d, at(targets_));
    }
    if constexpr (kWork & kCount) {
      target = K::of(target);
      V above = so_far(columns_.above);
      V equal = so_far(columns_.equal);
      V equal_before = so_far(columns_.equal_before);
      V largest = hn::Zero(d);
      for_classes([&](V bits, V to_label) HWY_ATTR {
        ahead.next();
        const V keys = K::of(bits);
        const auto same = hn::Eq(keys, target);
        largest = hn::Max(largest, K::magnitude(bits));
        above = tick(above, hn::Gt(keys, target));
        equal = tick(equal, same);
        equal_before = tick(equal_before, hn::And(same, hn::Gt(to_label, hn::Zero(d))));
      });
      const V unusable = hn::VecFromMask(d, hn::Gt(largest, hn::Set(d, limit_)));
      hn::Store(above, d, at(columns_.above));
      hn::Store(equal, d, at(columns_.equal));
      hn::Store(equal_before, d, at(columns_.equal_before));
      hn::Store(K::kFloat ? hn::Or(so_far(columns_.unusable), unusable) : hn::Zero(d), d,
                at(columns_.unusable));
    }
  }

  static HWY_INLINE V tick(V counts, hn::Mask<D> where) {
    if constexpr (HWY_TARGET == HWY_AVX3) {
      return hn::MaskedAddOr(counts, where, counts, hn::Set(D(), 1));
    }
    return hn::Sub(counts, hn::VecFromMask(D(), where));
  }

  Columns& columns_;
  Key* targets_;
  Piece piece_;
  Panel<Key> panel_;
  Key limit_;
  Lookahead lookahead_;
};

}  // namespace ortmetrics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
