// What an op asks of a backend, and how each row's facts become the op's outputs.
// A null output pointer means that the output was left out.
#pragma once

#include "core/rank.h"
#include "core/softmax.h"

namespace ortmetrics {

inline constexpr int kMaxTopKs = 256;

// Where nothing can raise, a bad label or index turns floats to NaN and integers to this.
inline constexpr int64_t kPoison = -1;

// LabelStats ranks of rows that have none.
inline constexpr int64_t kIgnoredRank = -1;
inline constexpr int64_t kNanRank = -2;
inline constexpr int64_t kBadLabelRank = -3;

struct AccuracyOutputs {
  float* accuracy = nullptr;  // one for each k, as are `correct` and `tied`
  int64_t* correct = nullptr;
  int64_t* total = nullptr;
  int64_t* tied = nullptr;
  int64_t* nan_rows = nullptr;

  OM_SHARED void write_k(int i, int64_t hits, int64_t ties, int64_t rows, bool poisoned) const {
    const double share = static_cast<double>(hits) / static_cast<double>(rows);
    if (accuracy) accuracy[i] = poisoned ? NAN : static_cast<float>(share);
    if (correct) correct[i] = poisoned ? kPoison : hits;
    if (tied) tied[i] = poisoned ? kPoison : ties;
  }

  OM_SHARED void write_totals(int64_t rows, int64_t rows_with_nan, bool poisoned) const {
    if (total) *total = poisoned ? kPoison : rows;
    if (nan_rows) *nan_rows = poisoned ? kPoison : rows_with_nan;
  }
};

// Accuracy, ClassificationError and InTopK: one scan, three endings.
struct RankJob {
  Layout layout;
  Array scores;
  Labels labels;
  int k_count = 1;
  Class ks[kMaxTopKs] = {};  // clamped to [0, classes]
  Class smallest_k = 0;
  Class largest_k = 0;
  AccuracyOutputs counts = {};
  float* errors = nullptr;
  bool* in_top_k = nullptr;

  OM_SHARED bool per_row() const { return errors || in_top_k; }
  OM_SHARED bool finite_only() const { return in_top_k; }
  // A row with this many scores above the label's has missed, and the rest need not be read.
  OM_SHARED Class settled_at() const { return counts.nan_rows ? kNoClass : largest_k; }

  template <class Count>
  OM_SHARED static float error_of(LabelKind kind, const StandingOf<Count>& standing, Count k) {
    const bool missed = (kind == LabelKind::kScored) & !standing.hit(k);
    return kind == LabelKind::kBad ? NAN : static_cast<float>(missed);
  }

  template <class Count>
  OM_SHARED static bool in_top_k_of(LabelKind kind, const StandingOf<Count>& standing, Count k) {
    return (kind == LabelKind::kScored) & standing.hit_if_ties_win(k);
  }
};

struct StatsJob {
  Layout layout;
  Array scores;
  Labels labels;
  ScoreKind kind;
  int64_t* rank = nullptr;
  int64_t* ties = nullptr;
  int64_t* prediction = nullptr;
  float* nll = nullptr;
  float* confidence = nullptr;
  int64_t* above = nullptr;

  OM_SHARED bool needs_sum() const { return kind == ScoreKind::kLogits && (nll || confidence); }
  OM_SHARED bool needs_peak() const { return needs_sum() || prediction || confidence; }
};

// One row's LabelStats outputs.
template <class R>
struct RowStats {
  LabelKind label;
  R target;
  Standing standing;
  Softmax<R> softmax;

  OM_SHARED int64_t rank() const { return usable() ? standing.rank() : mark(); }
  OM_SHARED int64_t above() const { return usable() ? standing.above : mark(); }
  OM_SHARED int64_t ties() const { return usable() ? standing.equal - 1 : 0; }
  OM_SHARED int64_t prediction() const { return usable() ? softmax.peak_index : kPoison; }

  // Only logits use `log_sum`, which is the logarithm of the softmax's sum.
  OM_SHARED float nll(ScoreKind kind, float log_sum) const {
    if (kind == ScoreKind::kLogits) return or_blank(log_sum - log_weight(target, softmax.peak));
    return or_blank(
        static_cast<float>(0 - (kind == ScoreKind::kProbabilities ? std::log(target) : target)));
  }

  OM_SHARED float confidence(ScoreKind kind) const {
    if (kind == ScoreKind::kLogits) return or_blank(1 / softmax.sum);
    const auto peak = static_cast<float>(softmax.peak);
    return or_blank(kind == ScoreKind::kProbabilities ? peak : std::exp(peak));
  }

 private:
  OM_SHARED bool usable() const { return (label == LabelKind::kScored) & (standing.unusable == 0); }

  OM_SHARED int64_t mark() const {
    const int64_t unscored = label == LabelKind::kBad ? kBadLabelRank : kIgnoredRank;
    return label == LabelKind::kScored ? kNanRank : unscored;
  }

  OM_SHARED float or_blank(float value) const {
    const float blank = label == LabelKind::kIgnored ? 0 : NAN;
    return usable() ? value : blank;
  }
};

struct DivergenceJob {
  Layout layout;
  Array reference;
  Array candidate;
  bool probabilities;  // rows are normalized, so log-probabilities are logits
  float* kl = nullptr;
  bool* agree = nullptr;

  bool needs_double() const {
    return reference.type == Type::kFloat64 || candidate.type == Type::kFloat64;
  }

  template <class R>
  OM_SHARED void write(int64_t row, const Divergence<R>& divergence) const {
    if (kl) kl[row] = divergence.kl();
    if (agree) agree[row] = divergence.agree();
  }
};

// AccuracyFromIndices. The class count is unknown, so only a negative label is bad.
struct MatchJob {
  static constexpr uint64_t kClasses = uint64_t{1} << 63U;

  int64_t rows;
  int64_t width;
  Array indices;
  Labels labels;
  AccuracyOutputs counts;

  // Whether the label is at one of the row's positions first, first + step, ...
  OM_SHARED bool lists(int64_t row, int64_t label, int first, int step) const {
    bool found = false;
    for (int64_t j = first; j < width; j += step) {
      found |= indices.integer_at((row * width) + j) == label;
    }
    return found;
  }
};

struct ScatterJob {
  int64_t count;  // of indices
  int64_t width;  // of a row of values
  int64_t rows;   // of the output
  Array indices;
  Array values;
  void* dense;
  bool deterministic;

  OM_SHARED bool in_range(int64_t index) const {
    return static_cast<uint64_t>(index) < static_cast<uint64_t>(rows);
  }
};

// The type that SparseToDense sums in. Integers are unsigned so that overflow wraps.
template <class T>
using Sum =
    std::conditional_t<std::is_integral_v<T>,
                       std::conditional_t<sizeof(T) == 4, unsigned, unsigned long long>, Real<T>>;

}  // namespace ortmetrics
