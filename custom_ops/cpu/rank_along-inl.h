// Counts the scores above and equal to each label's, and finds NaNs, a row at a time.
#if defined(OM_CPU_RANK_ALONG_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OM_CPU_RANK_ALONG_INL_H
#undef OM_CPU_RANK_ALONG_INL_H
#else
#define OM_CPU_RANK_ALONG_INL_H
#endif

#include "cpu/masks-inl.h"
#include "cpu/standings-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortmetrics::cpu::HWY_NAMESPACE {

template <class T>
class RankAlong {
  using K = Keys<T>;
  using Key = typename K::Key;
  using D = typename K::D;
  using V = typename K::V;
  static constexpr int kLanes = K::kLanes;

 public:
  using Rows = Standings<Class, kBlockRows<T>>;

  // Whole rows have their standings set, and their targets found. Other pieces are added.
  static void add(Rows& rows, Key* targets, const Plan& plan, const Piece& piece,
                  const Panel<Key>& panel, Key limit, Class settled_at,
                  const Lookahead& lookahead) {
    if (plan.whole_rows() && piece.classes * sizeof(T) <= kShortRowBytes) {
      add_short_rows<1>(rows, targets, plan, piece, panel, limit, lookahead);
    } else {
      add_long_rows(rows, targets, plan, piece, panel, limit, settled_at, lookahead);
    }
  }

 private:
  static constexpr size_t kShortRowBytes = 512;
  static constexpr int kUnrolledVectors = 4;
  static constexpr int kLine = kLineBytes / sizeof(Key);
  static constexpr int kPrefetchBytes = 8192;
  static constexpr int kSettleCheckBytes = 512;

  struct RowCounter {
    V target;
    V largest = hn::Zero(D());
    size_t above = 0;
    size_t equal = 0;

    HWY_INLINE void add(V bits) {
      const V keys = K::of(bits);
      largest = hn::Max(largest, K::magnitude(bits));
      above += count_true(D(), hn::Gt(keys, target));
      equal += count_true(D(), hn::Eq(keys, target));
    }

    HWY_INLINE void add(V bits, hn::Mask<D> valid) {
      const V keys = K::of(bits);
      largest = hn::Max(largest, hn::IfThenElseZero(valid, K::magnitude(bits)));
      above += count_true(D(), hn::And(valid, hn::Gt(keys, target)));
      equal += count_true(D(), hn::And(valid, hn::Eq(keys, target)));
    }

    HWY_INLINE Standing standing(Key limit) const {
      const bool unusable = K::kFloat && !hn::AllFalse(D(), hn::Gt(largest, hn::Set(D(), limit)));
      return {static_cast<Class>(above), static_cast<Class>(equal), 0, unusable};
    }
  };

  // Reads past the row, which is much quicker than a masked load, but never past the panel.
  static HWY_INLINE V load_last(const Key* from, const Key* end) {
    return HWY_LIKELY(end - from >= kLanes) ? hn::LoadU(D(), from)
                                            : hn::LoadN(D(), from, end - from);
  }

  static HWY_INLINE Class count_equal(const Key* row, int count, V target, const Key* end) {
    RowCounter counter{target};
    int j = 0;
    for (; j + kLanes <= count; j += kLanes) counter.add(hn::LoadU(D(), row + j));
    counter.add(load_last(row + j, end), hn::FirstN(D(), count - j));
    return static_cast<Class>(counter.equal);
  }

  // Where to prefetch during row i, a line at a time.
  static HWY_INLINE Prefetcher ahead_of(const Key* row, int i, int classes, bool in_place,
                                        const Lookahead& lookahead) {
    if (in_place) return {reinterpret_cast<const char*>(row) + kPrefetchBytes, kLineBytes};
    return lookahead.from(int64_t{i} * classes, kLine);
  }

  // kVectors is the number in a row, or 0 for any.
  template <int kVectors>
  static void add_short_rows(Rows& rows, Key* targets, const Plan& plan, Piece piece,
                             Panel<Key> panel, Key limit, const Lookahead& lookahead) {
    if constexpr (kVectors != 0) {
      if (piece.classes > kVectors * kLanes) {
        constexpr int kMore = kVectors < kUnrolledVectors ? kVectors + 1 : 0;
        return add_short_rows<kMore>(rows, targets, plan, piece, panel, limit, lookahead);
      }
    }
    const int last = (kVectors != 0 ? kVectors - 1 : (piece.classes - 1) / kLanes) * kLanes;
    const auto last_lanes = hn::FirstN(D(), piece.classes - last);
    Prefetcher labels = lookahead.labels(1);
    Prefetcher row_ahead = ahead_of(panel.data, 0, piece.classes, plan.in_place, lookahead);
    const int64_t ahead_step =
        ahead_of(panel.line(1), 1, piece.classes, plan.in_place, lookahead).address -
        row_ahead.address;
    const Key* row = panel.data;
    for (int i = 0; i < piece.rows; ++i, row += panel.stride, row_ahead.address += ahead_step) {
      labels.next();
      const Class label = std::min<Class>(rows.labels[i], piece.classes - 1);
      RowCounter counter{K::of(hn::Set(D(), row[label]))};
      targets[i] = row[label];
      count_to_end(counter, row_ahead, row, 0, last, last_lanes, panel.end);
      Standing standing = counter.standing(limit);
      if (HWY_UNLIKELY(standing.equal > 1)) {
        standing.equal_before =
            count_equal(row, static_cast<int>(label), counter.target, panel.end);
      }
      rows.set(i, standing);
    }
  }

  static HWY_INLINE void count_to_end(RowCounter& counter, Prefetcher ahead, const Key* row, int j,
                                      int last, hn::Mask<D> last_lanes, const Key* end) {
    for (; j + kLine <= last; j += kLine) count_line(counter, ahead, row + j);
    ahead.next();
    for (int vectors = 1; vectors < kLine / kLanes && j < last; ++vectors, j += kLanes) {
      counter.add(hn::LoadU(D(), row + j));
    }
    counter.add(load_last(row + last, end), last_lanes);
  }

  static void add_long_rows(Rows& rows, Key* targets, const Plan& plan, Piece piece,
                            Panel<Key> panel, Key limit, Class settled_at,
                            const Lookahead lookahead) {
    const bool whole_rows = plan.whole_rows();
    const bool in_place = plan.in_place;
    constexpr int kStep = kSettleCheckBytes / sizeof(Key);
    const int last = (piece.classes - 1) / kLanes * kLanes;
    const auto last_lanes = hn::FirstN(D(), piece.classes - last);
    // On short rows, skipping ahead costs more in lost prefetches than it saves.
    const bool may_skip = piece.classes * sizeof(Key) > kPrefetchBytes;
    for (int i = 0; i < piece.rows; ++i) {
      if (whole_rows) rows.set(i, {});
      if (!rows.scored(i) || rows[i].above >= settled_at) continue;
      const Key* row = panel.line(i);
      if (whole_rows) {
        if (i + 2 < piece.rows && rows.scored(i + 2)) {
          hwy::Prefetch(panel.line(i + 2) + rows.labels[i + 2]);
        }
        targets[i] = row[rows.labels[i]];
      }
      const size_t enough = may_skip ? settled_at - rows[i].above : SIZE_MAX;
      RowCounter counter{K::of(hn::Set(D(), targets[i]))};
      Prefetcher ahead = ahead_of(row, i, piece.classes, in_place, lookahead);
      int j = 0;
      for (; j + kStep <= last && counter.above < enough; j += kStep) {
        for (int line = j; line < j + kStep; line += kLine) count_line(counter, ahead, row + line);
      }
      if (counter.above < enough) count_to_end(counter, ahead, row, j, last, last_lanes, panel.end);
      Standing part = counter.standing(limit);
      // Ties are rare, so which of them come before the label is a second look, in cache.
      const int64_t label = int64_t{rows.labels[i]} - piece.first_class;
      if (label >= piece.classes) {
        part.equal_before = part.equal;
      } else if (part.equal > 1 && label > 0 && counter.above < enough) {
        part.equal_before = count_equal(row, static_cast<int>(label), counter.target, panel.end);
      }
      rows.add(i, part);
    }
  }

  static HWY_INLINE void count_line(RowCounter& counter, Prefetcher& ahead, const Key* line) {
    ahead.next();
    for (size_t j = 0; j < kLineBytes / sizeof(Key); j += kLanes) {
      counter.add(hn::LoadU(D(), line + j));
    }
  }
};

}  // namespace ortmetrics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
