// The running argmax, log-sum-exp and KL divergence of part of a row, and how parts merge.
//
// Weights are relative to the part's peak. A score equal to the peak weighs 1 even when infinite,
// so a row of -inf is uniform and several +inf share all the mass.
#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "core/tensors.h"

namespace ortmetrics {

enum class ScoreKind : uint8_t { kLogits, kLogProbabilities, kProbabilities };

// Holds every value of T exactly.
template <class T>
using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;

// A gap is a log weight times this power of two. Finite scores can lie further apart than their
// type holds, but no sum of 2^32 gaps overflows. So only a class that is ruled out has -inf.
inline constexpr float kGapScale = 0x1p-34F;
// A log weight of this size can make up for a weight that is too small for a float.
inline constexpr float kVastLogWeight = 1e20F;

// Also turns the NaN of inf - inf into 0.
template <class R>
OM_SHARED R at_most_zero(R difference) {
#ifdef __CUDA_ARCH__
  return fmin(difference, R{0});
#else
  return difference < 0 ? difference : 0;  // as fmin does, which is a call here
#endif
}

OM_SHARED float at_least_zero(float value) {
#ifdef __CUDA_ARCH__
  return std::fmax(value, 0.0F);
#else
  return value > 0 ? value : 0;
#endif
}

template <class R>
OM_SHARED float log_weight(R score, R peak) {
  return at_most_zero(static_cast<float>(score - peak));
}

template <class R>
OM_SHARED R gap_of(R score, R peak, bool probabilities = false) {
  if (!probabilities) return at_most_zero((score * kGapScale) - (peak * kGapScale));
  if (score == peak) return 0;
  const R ratio = score / peak;
  const bool underflows = peak > 1 && ratio < std::numeric_limits<R>::min();
  return (underflows ? std::log(score) - std::log(peak) : std::log(ratio)) * kGapScale;
}

// exp(log_weight / scale)
OM_SHARED float weight_of(float log_weight, float scale = 1) {
#ifdef __CUDA_ARCH__
  constexpr float kLog2E = 1.4426950408889634F;
  float weight;  // __expf spends three more instructions on subnormal results, which no sum sees
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(weight) : "f"(log_weight * (kLog2E / scale)));
  return weight;
#else
  return std::exp(log_weight / scale);
#endif
}

// `gaps` times the weight of `gap`, given that weight as a float.
template <class R>
OM_SHARED R weighted(R gaps, R gap, float weight) {
  if constexpr (std::is_same_v<R, double>) {
    if (gaps > kVastLogWeight * kGapScale) return gaps * std::exp(gap / kGapScale);
  }
  return gaps * weight;
}

template <class R>
struct Softmax {
  R peak = -INFINITY;
  Class peak_index = kNoClass;
  float sum = 0;

  OM_SHARED bool loses_to(R score, Class index) const {
    return score > peak || (score == peak && index < peak_index);
  }

  // Moves to a peak that is no lower.
  OM_SHARED void rebase(R new_peak, Class index) {
    const float shift = sum == 0 ? 0 : log_weight(peak, new_peak);
    if (shift != 0) sum *= weight_of(shift);
    peak = new_peak;
    peak_index = index;
  }

  OM_SHARED Softmax winner(const Softmax& other) const {
    return loses_to(other.peak, other.peak_index) ? other : *this;
  }

  OM_SHARED void merge(Softmax other) {
    const Softmax top = winner(other);
    rebase(top.peak, top.peak_index);
    other.rebase(top.peak, top.peak_index);
    sum += other.sum;
  }
};

template <class R>
struct Divergence {
  Softmax<R> reference;
  Softmax<R> candidate;
  // Sum of reference weight * (reference gap - candidate gap). It is infinite or NaN (0 * inf)
  // exactly when the candidate rules out a class that the reference allows.
  R cross = 0;
  Class has_nan = 0;

  OM_SHARED void rebase(const Softmax<R>& top, const Softmax<R>& candidate_top,
                        bool probabilities) {
    const bool empty = reference.sum == 0;
    const R gap = empty ? 0 : gap_of(reference.peak, top.peak, probabilities);
    const R candidate_gap = empty ? 0 : gap_of(candidate.peak, candidate_top.peak, probabilities);
    const float factor = rescaling(gap);
    const R moved = cross + (reference.sum * (gap - candidate_gap));
    cross = gap == -INFINITY ? 0 : weighted(moved, gap, factor);
    reference = {top.peak, top.peak_index, reference.sum * factor};
    candidate = {candidate_top.peak, candidate_top.peak_index,
                 candidate.sum * rescaling(candidate_gap)};
  }

  OM_SHARED static float rescaling(R gap) {
    return gap == 0 ? 1 : weight_of(static_cast<float>(gap), kGapScale);
  }

  OM_SHARED void merge(Divergence other, bool probabilities) {
    const Softmax<R> top = reference.winner(other.reference);
    const Softmax<R> candidate_top = candidate.winner(other.candidate);
    rebase(top, candidate_top, probabilities);
    other.rebase(top, candidate_top, probabilities);
    reference.sum += other.reference.sum;
    candidate.sum += other.candidate.sum;
    cross += other.cross;
    has_nan |= other.has_nan;
  }

  OM_SHARED bool agree() const {
    return has_nan == 0 && reference.peak_index == candidate.peak_index;
  }

  OM_SHARED float kl() const {
    return kl([](float ratio) { return std::log(ratio); });
  }

  // For a caller that takes the logarithms of many rows at once.
  template <class Log>
  OM_SHARED float kl(Log log_of) const {
    const float ratio = candidate.sum / reference.sum;
    if (has_nan != 0 || std::isnan(ratio)) return NAN;
    if (!std::isfinite(cross)) return INFINITY;
    const auto mean_cross = static_cast<float>(cross / reference.sum / kGapScale);
    return at_least_zero(mean_cross + log_of(ratio));
  }
};

}  // namespace ortmetrics
