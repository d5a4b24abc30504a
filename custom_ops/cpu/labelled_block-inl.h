// What the blocks of the labelled scans share: each row's label, its score and its standing.
#if defined(OM_CPU_LABELLED_BLOCK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OM_CPU_LABELLED_BLOCK_INL_H
#undef OM_CPU_LABELLED_BLOCK_INL_H
#else
#define OM_CPU_LABELLED_BLOCK_INL_H
#endif

#include "cpu/rank_across-inl.h"
#include "cpu/rank_along-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortmetrics::cpu::HWY_NAMESPACE {

template <class Job, class T>
class LabelledBlock {
  using Key = typename Keys<T>::Key;
  using Columns = typename RankAcross<T>::Columns;

 public:
  LabelledBlock(const Job& job, const Plan& plan)
      : job_(job), plan_(plan), in_columns_(plan.across && plan.whole_rows()) {}

  void open(const Piece& piece) {
    first_row_ = piece.first_row;
    rows_ = piece.rows;
    const bool finds_targets =
        plan_.across ? RankAcross<T>::picks_targets(plan_) : plan_.whole_rows();
    visit_standings(*this, [&](auto& standings) HWY_ATTR {
      standings.read_labels(job_.labels, plan_.layout.classes, piece);
      if (!finds_targets) fetch_targets(standings, piece);
    });
    if (plan_.whole_rows()) return;
    for (int i = 0; i < piece.rows; ++i) standings_.set(i, {});
  }

  Standing part(int i) const { return standings_[i]; }
  void merge(int i, const Standing& part) { standings_.add(i, part); }

 protected:
  // Whole rows that were scanned across keep their narrow counts.
  template <class Self, class Visit>
  static HWY_INLINE void visit_standings(Self& self, Visit visit) {
    self.in_columns_ ? visit(self.columns_) : visit(self.standings_);
  }

  // Returns the piece's scores, for further passes.
  Panel<T> add_standings(const Piece& piece, bool finite_only, Class settled_at,
                         const Lookahead& lookahead) {
    const Panel<T> panel = panel_of(job_.scores.template as<T>(), plan_, piece,
                                    Workspace::of_this_thread().packed, lookahead);
    const Panel<Key> bits{reinterpret_cast<const Key*>(panel.data), panel.stride,
                          reinterpret_cast<const Key*>(panel.end)};
    const Key limit = Keys<T>::largest_usable_magnitude(finite_only);
    const Lookahead rest =
        lookahead.half(1, piece).with_labels(job_.labels.array, first_row_ + rows_);
    if (!plan_.across) {
      RankAlong<T>::add(standings_, targets_, plan_, piece, bits, limit, settled_at, rest);
      return panel;
    }
    const int rows = piece.rows;
    const Class first_class = piece.first_class;
    const Class classes = piece.classes;
    if (!in_columns_) {
      for (int i = 0; i < rows; ++i) {
        const Class from_first = std::max(standings_.labels[i], first_class) - first_class;
        columns_.labels[i] = std::min(from_first, classes);
      }
    }
    RankAcross<T>::count(columns_, targets_, plan_, piece, bits, limit, rest);
    if (!in_columns_) {
      for (int i = 0; i < rows; ++i) standings_.add(i, columns_.wide(i));
    }
    return panel;
  }

  // Narrow counts are summed in 16 bits, which holds a block's rows.
  template <class Count, class Test>
  HWY_INLINE int count(const Standings<Count, kBlockRows<T>>& /*standings*/, Test test) const {
    std::conditional_t<(sizeof(Count) < 4), uint16_t, Count> sum = 0;
    for (int i = 0; i < rows_; ++i) sum += test(i);
    return static_cast<int>(sum);
  }

  template <class Output, class Value>
  HWY_INLINE void fill(Output* output, Value value) const {
    if (!output) return;
    Output* HWY_RESTRICT const own = output + first_row_;
    const int rows = rows_;
    for (int i = 0; i < rows; ++i) own[i] = value(i);
  }

  const Job& job_;
  const Plan& plan_;
  int64_t first_row_ = 0;
  int rows_ = 0;
  alignas(kLineBytes) Key targets_[kBlockRows<T>];

 private:
  template <class Count>
  void fetch_targets(const Standings<Count, kBlockRows<T>>& standings, const Piece& piece) {
    const int64_t inner = plan_.layout.inner;
    const int64_t slab_size = plan_.layout.classes * inner;
    const Key* slab =
        job_.scores.template as<Key>() + piece.first_score - (piece.first_class * inner);
    const int rows = piece.rows;
    const auto slab_rows = static_cast<int>(std::min<int64_t>(inner, rows));
    for (int first = 0; first < rows; first += slab_rows, slab += slab_size) {
      for (int i = 0; i < slab_rows; ++i) {
        const int64_t label = standings.scored(first + i) ? standings.labels[first + i] : 0;
        targets_[first + i] = slab_size == 0 ? 0 : slab[(label * inner) + i];
      }
    }
  }

  bool in_columns_;
  Columns columns_;
  Standings<Class, kBlockRows<T>> standings_;
};

}  // namespace ortmetrics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
