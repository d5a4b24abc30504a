// A block's labels, and how each row's scores compare with its label's.
//
// Scores are compared as integers of their own width. So 16-bit floats need no conversion, and
// flush-to-zero modes cannot change a rank.
#if defined(OM_CPU_STANDINGS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OM_CPU_STANDINGS_INL_H
#undef OM_CPU_STANDINGS_INL_H
#else
#define OM_CPU_STANDINGS_INL_H
#endif

#include "cpu/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortmetrics::cpu::HWY_NAMESPACE {

template <class T>
struct Keys {
  using Key = hwy::MakeSigned<T>;
  using D = hn::ScalableTag<Key>;
  using V = hn::Vec<D>;
  static constexpr int kLanes = HWY_MAX_LANES_D(D);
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

// One array for each field, so that loops over rows vectorize. Only the rows in use are set.
template <class Count, int kRows>
struct Standings {
  // Rows that are not scored have labels past every class.
  static constexpr Count kIgnoredLabel = hwy::LimitsMax<Count>();
  static constexpr Count kBadLabel = kIgnoredLabel - 1;
  // The extra line keeps one row's fields in different cache sets.
  static constexpr int kRoom = kRows + (kLineBytes / sizeof(Count));

  void read_labels(const Labels& source, Class classes, const Piece& piece) {
    if (source.array.type == Type::kInt64) {
      read_labels(source, source.array.as<int64_t>() + piece.first_row, classes, piece.rows);
    } else {
      read_labels(source, source.array.as<int32_t>() + piece.first_row, classes, piece.rows);
    }
  }

  HWY_INLINE StandingOf<Count> operator[](int i) const {
    return {above[i], equal[i], equal_before[i], unusable[i]};
  }

  HWY_INLINE Standing wide(int i) const {
    return {static_cast<Class>(above[i]), static_cast<Class>(equal[i]),
            static_cast<Class>(equal_before[i]), static_cast<Class>(unusable[i])};
  }

  HWY_INLINE void set(int i, const StandingOf<Count>& standing) {
    above[i] = standing.above;
    equal[i] = standing.equal;
    equal_before[i] = standing.equal_before;
    unusable[i] = standing.unusable;
  }

  HWY_INLINE void add(int i, const StandingOf<Count>& part) {
    StandingOf<Count> sum = (*this)[i];
    sum.merge(part);
    set(i, sum);
  }

  HWY_INLINE bool scored(int i) const { return labels[i] < kBadLabel; }
  HWY_INLINE bool bad(int i) const { return labels[i] == kBadLabel; }
  HWY_INLINE LabelKind kind(int i) const {
    const LabelKind unscored = bad(i) ? LabelKind::kBad : LabelKind::kIgnored;
    return scored(i) ? LabelKind::kScored : unscored;
  }

  alignas(kLineBytes) Count labels[kRoom];
  alignas(kLineBytes) Count above[kRoom];
  alignas(kLineBytes) Count equal[kRoom];
  alignas(kLineBytes) Count equal_before[kRoom];
  alignas(kLineBytes) Count unusable[kRoom];

 private:
  // A stretch of labels that are all scored is only narrowed.
  template <class Label>
  void read_labels(Labels source, const Label* HWY_RESTRICT values, Class classes, int rows) {
    constexpr int kStretch = 64;
    const bool ignores_a_class = static_cast<uint64_t>(source.ignore_index) < classes;
    const auto read_each = [&](int first, int count) HWY_ATTR {
      for (int i = first; i < first + count; ++i) {
        const LabelKind kind = source.kind_of(values[i], classes);
        const Count unscored = kind == LabelKind::kBad ? kBadLabel : kIgnoredLabel;
        labels[i] = kind == LabelKind::kScored ? static_cast<Count>(values[i]) : unscored;
      }
    };
    int first = 0;
    for (; first + kStretch <= rows; first += kStretch) {
      if (ignores_a_class || !narrow(values + first, kStretch, classes, labels + first)) {
        read_each(first, kStretch);
      }
    }
    read_each(first, rows - first);
  }

  // Returns whether every label is a class.
  template <class Label>
  static HWY_INLINE bool narrow(const Label* HWY_RESTRICT values, int count, Class classes,
                                Count* HWY_RESTRICT to) {
    const hn::ScalableTag<uint32_t> d;
    const hn::Repartition<hwy::MakeUnsigned<Label>, decltype(d)> whole;
    const auto* words = reinterpret_cast<const uint32_t*>(values);
    const int lanes = static_cast<int>(hn::Lanes(d));
    auto largest = hn::Zero(d);
    for (int i = 0; i < count * static_cast<int>(sizeof(Label)) / 4; i += lanes) {
      largest = hn::Max(largest, hn::LoadU(d, words + i));
    }
    for (int i = 0; i < count; ++i) to[i] = static_cast<Count>(values[i]);
    const Class last = std::min<Class>(classes, INT32_MAX) - 1;
    return classes != 0 && hn::AllFalse(d, hn::Gt(largest, hn::BitCast(d, hn::Set(whole, last))));
  }
};

}  // namespace ortmetrics::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
