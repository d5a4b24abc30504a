// The rank rule: where a label stands in its row, and when that is a hit.
#pragma once

#include "core/tensors.h"

namespace ortmetrics {

enum class LabelKind : uint32_t { kScored, kIgnored, kBad };

struct Labels {
  Array array;  // int32 or int64
  int64_t ignore_index;

  OM_SHARED LabelKind kind_of(int64_t label, uint64_t classes) const {
    const LabelKind kind =
        static_cast<uint64_t>(label) < classes ? LabelKind::kScored : LabelKind::kBad;
    return label == ignore_index ? LabelKind::kIgnored : kind;
  }
};

// How part of a row compares with the label's score. Parts merge in any order.
// The tests use `&` so that loops over rows have no branches and vectorize.
template <class Count>
struct StandingOf {
  Count above = 0;
  Count equal = 0;         // the label itself included
  Count equal_before = 0;  // at a lower index than the label
  Count unusable = 0;      // non-zero after a NaN, or an infinity where only finite scores count

  OM_SHARED void merge(const StandingOf& other) {
    above += other.above;
    equal += other.equal;
    equal_before += other.equal_before;
    unusable |= other.unusable;
  }

  OM_SHARED Count rank() const { return above + equal_before; }
  OM_SHARED bool hit(Count k) const { return (unusable == 0) & (rank() < k); }
  OM_SHARED bool hit_if_ties_win(Count k) const { return (unusable == 0) & (above < k); }
  // Another order among the equal scores would have changed the outcome.
  OM_SHARED bool tie_decides(Count k) const {
    return hit_if_ties_win(k) & (static_cast<Count>(above + equal) > k);
  }
};

using Standing = StandingOf<Class>;

}  // namespace ortmetrics
