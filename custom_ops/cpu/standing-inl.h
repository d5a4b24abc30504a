// Counts the scores above and equal to each label's, and finds NaNs, in one read.
//
// Scores are compared as integers of their own width. So 16-bit floats need no conversion, and
// flush-to-zero modes cannot change a rank.
#if defined(OM_CPU_STANDING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OM_CPU_STANDING_INL_H
#undef OM_CPU_STANDING_INL_H
#else
#define OM_CPU_STANDING_INL_H
#endif

#include "cpu/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortmetrics::cpu::HWY_NAMESPACE {

template <class T>
struct Keys {
  using Key = hwy::MakeSigned<T>;
  using D = hn::ScalableTag<Key>;
  using V = hn::Vec<D>;
  static constexpr bool kFloat = !std::is_integral_v<T>;

  static HWY_INLINE V magnitude(V bits) {
    return kFloat ? hn::And(bits, hn::Set(D(), hwy::LimitsMax<Key>())) : hn::Zero(D());
  }

  // Ordered as the scores are, with both zeros equal.
  static HWY_INLINE V of(V bits) {
    if constexpr (kFloat) return hn::IfNegativeThenNegOrUndefIfZero(bits, magnitude(bits));
    return std::is_signed_v<T> ? bits : hn::Xor(bits, hn::SignBit(D()));
  }

  static Key largest_usable_magnitude(bool finite_only) {
    if constexpr (kFloat) return static_cast<Key>(hwy::ExponentMask<T>() - finite_only);
    return 0;
  }
};

// A block's labels and standings, as one array for each field so that loops over rows vectorize.
template <class T>
class Standings {
  using K = Keys<T>;
  using Key = typename K::Key;
  using D = typename K::D;
  using V = typename K::V;
  static constexpr int kLanes = HWY_MAX_LANES_D(D);

 public:
  void open(const Labels& labels, Class classes, const Piece& piece) {
    if (labels.array.type == Type::kInt64) {
      read_labels(labels, labels.array.as<int64_t>() + piece.first_row, classes, piece.rows);
    } else {
      read_labels(labels, labels.array.as<int32_t>() + piece.first_row, classes, piece.rows);
    }
    has_targets_ = false;
    label_bytes_ = size_of(labels.array.type);
    next_labels_ = labels.array.as<char>() + ((piece.first_row + piece.rows) * label_bytes_);
  }

  void add(const T* scores, const Plan& plan, const Piece& piece, const Panel<T>& panel,
           bool finite_only, Class settled_at, Lookahead& lookahead) {
    const Panel<Key> bits{reinterpret_cast<const Key*>(panel.data), panel.stride,
                          reinterpret_cast<const Key*>(panel.end)};
    const Key limit = K::largest_usable_magnitude(finite_only);
    const bool whole_rows = static_cast<Class>(piece.classes) == plan.layout.classes;
    if (!whole_rows && !has_targets_) {
      fetch_targets(reinterpret_cast<const Key*>(scores), plan.layout, piece);
    }
    if (plan.across) {
      add_across(piece, bits, whole_rows, limit, lookahead);
    } else if (whole_rows && piece.classes <= kShortVectors * kLanes) {
      add_short_rows<1>(piece, bits, limit);
    } else {
      add_along(piece, bits, whole_rows, limit, settled_at);
    }
  }

  void merge(const Standings& other, int rows) {
    for (int i = 0; i < rows; ++i) add_to(i, other[i]);
  }

  HWY_INLINE Standing operator[](int i) const {
    return {above_[i], equal_[i], equal_before_[i], unusable_[i]};
  }
  HWY_INLINE LabelKind kind(int i) const { return kind_[i]; }
  Real<T> target(int i) const {
    return hwy::ConvertScalarTo<Real<T>>(hwy::BitCastScalar<T>(target_[i]));
  }

 private:
  static constexpr int kShortVectors = 4;
  static constexpr int kPrefetchBytes = 4096;
  static constexpr int kSettleCheckBytes = 512;

  template <class Label>
  void read_labels(Labels labels, const Label* HWY_RESTRICT values, Class classes, int rows) {
    for (int i = 0; i < rows; ++i) {
      const LabelKind kind = labels.kind_of(values[i], classes);
      kind_[i] = kind;
      label_[i] = kind == LabelKind::kScored ? static_cast<Class>(values[i]) : 0;
    }
    for (Class* field : {above_, equal_, equal_before_, unusable_}) std::fill_n(field, rows, 0);
  }

  void fetch_targets(const Key* scores, const Layout& layout, const Piece& piece) {
    const Key* row = scores + layout.row_start(piece.first_row);
    int64_t column = piece.first_row % layout.inner;
    for (int i = 0; i < piece.rows; ++i, ++row) {
      if (kind(i) == LabelKind::kScored) target_[i] = row[label_[i] * layout.inner];
      if (++column < layout.inner) continue;
      row += (layout.classes - 1) * layout.inner;
      column = 0;
    }
    has_targets_ = true;
  }

  HWY_INLINE void add_to(int i, const Standing& part) {
    Standing sum = (*this)[i];
    sum.merge(part);
    set(i, sum);
  }

  HWY_INLINE void set(int i, const Standing& standing) {
    above_[i] = standing.above;
    equal_[i] = standing.equal;
    equal_before_[i] = standing.equal_before;
    unusable_[i] = standing.unusable;
  }

  struct RowCounter {
    V target;
    V largest = hn::Zero(D());
    size_t above = 0;
    size_t equal = 0;

    HWY_INLINE void add(V bits) {
      const V keys = K::of(bits);
      largest = hn::Max(largest, K::magnitude(bits));
      above += hn::CountTrue(D(), hn::Gt(keys, target));
      equal += hn::CountTrue(D(), hn::Eq(keys, target));
    }

    HWY_INLINE void add(V bits, hn::Mask<D> valid) {
      const V keys = K::of(bits);
      largest = hn::Max(largest, hn::IfThenElseZero(valid, K::magnitude(bits)));
      above += hn::CountTrue(D(), hn::And(valid, hn::Gt(keys, target)));
      equal += hn::CountTrue(D(), hn::And(valid, hn::Eq(keys, target)));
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

  template <int kVectors>
  void add_short_rows(Piece piece, Panel<Key> panel, Key limit) {
    if constexpr (kVectors < kShortVectors) {
      if (piece.classes > kVectors * kLanes)
        return add_short_rows<kVectors + 1>(piece, panel, limit);
    }
    constexpr int kLast = (kVectors - 1) * kLanes;
    const auto last_lanes = hn::FirstN(D(), piece.classes - kLast);
    const char* const next_labels = next_labels_;
    const int64_t label_bytes = label_bytes_;
    const Key* row = panel.data;
    for (int i = 0; i < piece.rows; ++i, row += panel.stride) {
      for (size_t byte = 0; byte < kVectors * sizeof(V); byte += kLineBytes) {
        hwy::Prefetch(reinterpret_cast<const char*>(row) + kPrefetchBytes + byte);
      }
      hwy::Prefetch(next_labels + (i * label_bytes));
      const Class label = label_[i];
      RowCounter counter{K::of(hn::Set(D(), row[label]))};
      target_[i] = row[label];
      for (int j = 0; j < kLast; j += kLanes) counter.add(hn::LoadU(D(), row + j));
      counter.add(load_last(row + kLast, panel.end), last_lanes);
      Standing standing = counter.standing(limit);
      if (HWY_UNLIKELY(standing.equal > 1)) {
        standing.equal_before =
            count_equal(row, static_cast<int>(label), counter.target, panel.end);
      }
      set(i, standing);
    }
  }

  void add_along(Piece piece, Panel<Key> panel, bool whole_rows, Key limit, Class settled_at) {
    constexpr int kStep = kSettleCheckBytes / sizeof(Key);
    constexpr int kLine = kLineBytes / sizeof(Key);
    const int last = (piece.classes - 1) / kLanes * kLanes;
    const auto last_lanes = hn::FirstN(D(), piece.classes - last);
    // On short rows, skipping ahead costs more in lost prefetches than it saves.
    const bool may_skip = piece.classes * sizeof(Key) > 2 * kPrefetchBytes;
    for (int i = 0; i < piece.rows; ++i) {
      if (kind(i) != LabelKind::kScored || above_[i] >= settled_at) continue;
      const Key* row = panel.line(i);
      if (whole_rows) {
        if (i + 2 < piece.rows) hwy::Prefetch(panel.line(i + 2) + label_[i + 2]);
        target_[i] = row[label_[i]];
      }
      const size_t enough = may_skip ? settled_at - above_[i] : SIZE_MAX;
      RowCounter counter{K::of(hn::Set(D(), target_[i]))};
      int j = 0;
      for (; j + kStep <= last && counter.above < enough; j += kStep) {
        for (int line = j; line < j + kStep; line += kLine) count_line(counter, row + line);
      }
      if (counter.above < enough) {
        for (; j + kLine <= last; j += kLine) count_line(counter, row + j);
        prefetch_far(row + j);
        for (; j < last; j += kLanes) counter.add(hn::LoadU(D(), row + j));
        counter.add(load_last(row + last, panel.end), last_lanes);
      }
      Standing part = counter.standing(limit);
      // Ties are rare, so which of them come before the label is a second look, in cache.
      const int64_t label = int64_t{label_[i]} - piece.first_class;
      if (label >= piece.classes) {
        part.equal_before = part.equal;
      } else if (part.equal > 1 && label > 0 && counter.above < enough) {
        part.equal_before = count_equal(row, static_cast<int>(label), counter.target, panel.end);
      }
      add_to(i, part);
    }
  }

  // Further ahead and with low locality, which was up to 9% quicker on AMD Zen 3.
  static HWY_INLINE void prefetch_far(const Key* from) {
    __builtin_prefetch(reinterpret_cast<const char*>(from) + (2 * kPrefetchBytes), 0, 2);
  }

  static HWY_INLINE void count_line(RowCounter& counter, const Key* line) {
    prefetch_far(line);
    for (size_t j = 0; j < kLineBytes / sizeof(Key); j += kLanes) {
      counter.add(hn::LoadU(D(), line + j));
    }
  }

  // What each lane has counted, in the scores' own width.
  struct Columns {
    HWY_ALIGN Key labels[kBlockRows];  // as the number of the piece's classes that precede them
    HWY_ALIGN Key above[kBlockRows];
    HWY_ALIGN Key equal[kBlockRows];
    HWY_ALIGN Key equal_before[kBlockRows];
    HWY_ALIGN Key largest[kBlockRows];
  };

  void add_across(Piece piece, Panel<Key> panel, bool whole_rows, Key limit, Lookahead& lookahead) {
    Columns columns;
    for (int i = 0; i < ceil_div(piece.rows, kLanes) * kLanes; ++i) {
      const Class from_first = std::max(label_[i], piece.first_class) - piece.first_class;
      columns.labels[i] = static_cast<Key>(std::min<Class>(from_first, piece.classes));
    }
    // A few lines at a time, from end to end, is the order that memory is quickest in.
    for (int c = 0; whole_rows && c < piece.classes; c += kLinesAhead) {
      const int end = std::min(c + kLinesAhead, piece.classes);
      for (int i = 0; i < piece.rows; i += kLanes) pick_targets(columns, panel, i, c, end);
    }
    const int64_t ahead = whole_rows ? piece.rows : kLinesAhead * panel.stride;
    for (int c = 0; c < piece.classes; c += kLinesAhead) {
      const int end = std::min(c + kLinesAhead, piece.classes);
      for (int i = 0; i < piece.rows; i += kLanes) {
        if (c == 0) prefetch_labels(i, kLanes);
        lookahead.advance((end - c) * kLanes);
        count_columns(columns, panel, i, c, end, ahead);
      }
    }
    const auto part = [&](int i) HWY_ATTR {
      return Standing{static_cast<Class>(columns.above[i]), static_cast<Class>(columns.equal[i]),
                      static_cast<Class>(columns.equal_before[i]), columns.largest[i] > limit};
    };
    for (int i = 0; i < piece.rows; ++i) add_to(i, part(i));
  }

  HWY_INLINE void count_columns(Columns& columns, Panel<Key> panel, int i, int begin, int end,
                                int64_t ahead) const {
    const D d;
    const auto resume = [&](const Key* counts)
                            HWY_ATTR { return begin == 0 ? hn::Zero(d) : hn::Load(d, counts + i); };
    V above = resume(columns.above);
    V equal = resume(columns.equal);
    V equal_before = resume(columns.equal_before);
    V largest = resume(columns.largest);
    const V target = K::of(hn::Load(d, target_ + i));
    V to_label = hn::Sub(hn::Load(d, columns.labels + i), hn::Set(d, static_cast<Key>(begin)));
    for (int c = begin; c < end; ++c, to_label = hn::Sub(to_label, hn::Set(d, 1))) {
      __builtin_prefetch(panel.line(c) + i + ahead, 0, 2);
      const V bits = hn::LoadU(d, panel.line(c) + i);
      const V keys = K::of(bits);
      const auto same = hn::Eq(keys, target);
      largest = hn::Max(largest, K::magnitude(bits));
      above = hn::Sub(above, hn::VecFromMask(d, hn::Gt(keys, target)));
      equal = hn::Sub(equal, hn::VecFromMask(d, same));
      equal_before =
          hn::Sub(equal_before, hn::VecFromMask(d, hn::And(same, hn::Gt(to_label, hn::Zero(d)))));
    }
    hn::Store(above, d, columns.above + i);
    hn::Store(equal, d, columns.equal + i);
    hn::Store(equal_before, d, columns.equal_before + i);
    hn::Store(largest, d, columns.largest + i);
  }

  // The next block's labels, which for short rows are much of what there is to read.
  HWY_INLINE void prefetch_labels(int i, int count) const {
    for (int byte = 0; byte < count * label_bytes_; byte += kLineBytes) {
      hwy::Prefetch(next_labels_ + (i * label_bytes_) + byte);
    }
  }

  // Each lane's score at its label. Blending every class is quicker than a gather.
  HWY_INLINE void pick_targets(const Columns& columns, Panel<Key> panel, int i, int begin,
                               int end) {
    const D d;
    V picked = hn::Load(d, target_ + i);
    V to_label = hn::Sub(hn::Load(d, columns.labels + i), hn::Set(d, static_cast<Key>(begin)));
    for (int c = begin; c < end; ++c, to_label = hn::Sub(to_label, hn::Set(d, 1))) {
      picked =
          hn::IfThenElse(hn::Eq(to_label, hn::Zero(d)), hn::LoadU(d, panel.line(c) + i), picked);
    }
    hn::Store(picked, d, target_ + i);
  }

  alignas(kLineBytes) Key target_[kBlockRows] = {};
  alignas(kLineBytes) Class label_[kBlockRows] = {};
  alignas(kLineBytes) LabelKind kind_[kBlockRows];
  alignas(kLineBytes) Class above_[kBlockRows];
  alignas(kLineBytes) Class equal_[kBlockRows];
  alignas(kLineBytes) Class equal_before_[kBlockRows];
  alignas(kLineBytes) Class unusable_[kBlockRows];
  bool has_targets_ = false;
  const char* next_labels_ = nullptr;
  int label_bytes_ = 0;
};

}  // namespace ortmetrics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
