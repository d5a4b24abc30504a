// The running argmax, log-sum-exp and KL divergence of part of a row, and how parts merge.
//
// Weights are relative to the part's peak. A score equal to the peak weighs 1 even when infinite,
// so a row of -inf is uniform and several +inf share all the mass.
#pragma once

#include <cmath>
#include <type_traits>

#include "core/tensors.h"

namespace ortmetrics {

enum class ScoreKind : uint8_t { kLogits, kLogProbabilities, kProbabilities };

// Holds every value of T exactly.
template <class T>
using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class R>
OM_SHARED float log_weight(R score, R peak, bool probabilities = false) {
  if (probabilities) return score == peak ? 0 : static_cast<float>(std::log(score / peak));
  const auto difference = static_cast<float>(score - peak);
#ifdef __CUDA_ARCH__
  return fminf(difference, 0);  // turns inf - inf into 0
#else
  return difference < 0 ? difference : 0;  // as fminf does, which is a call here
#endif
}

OM_SHARED float weight_of(float log_weight) {
#ifdef __CUDA_ARCH__
  constexpr float kLog2E = 1.4426950408889634F;
  float weight;  // __expf spends three more instructions on subnormal results, which no sum sees
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(weight) : "f"(log_weight * kLog2E));
  return weight;
#else
  return std::exp(log_weight);
#endif
}

template <class R>
struct Softmax {
  R peak = -INFINITY;
  Class peak_index = kNoClass;
  float sum = 0;

  OM_SHARED bool loses_to(R score, Class index) const {
    return score > peak || (score == peak && index < peak_index);
  }

  // Moves to a peak that is no lower. Returns the log of the factor that scaled the weights.
  OM_SHARED float rebase(R new_peak, Class index, bool probabilities = false) {
    const float shift = sum == 0 ? 0 : log_weight(peak, new_peak, probabilities);
    if (shift != 0) sum *= weight_of(shift);
    peak = new_peak;
    peak_index = index;
    return shift;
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
  // Sum of reference weight * (reference log weight - candidate log weight). It is infinite or
  // NaN (0 * inf) exactly when the candidate rules out a class that the reference allows.
  float cross = 0;
  Class has_nan = 0;

  OM_SHARED void rebase(const Softmax<R>& top, const Softmax<R>& candidate_top,
                        bool probabilities) {
    const float shift = reference.rebase(top.peak, top.peak_index, probabilities);
    const float candidate_shift =
        candidate.rebase(candidate_top.peak, candidate_top.peak_index, probabilities);
    cross = shift == -INFINITY
                ? 0
                : (cross * weight_of(shift)) + (reference.sum * (shift - candidate_shift));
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
    const float ratio = candidate.sum / reference.sum;
    if (has_nan != 0 || std::isnan(ratio)) return NAN;
    if (!std::isfinite(cross)) return INFINITY;
    return std::fmax((cross / reference.sum) + std::log(ratio), 0.0F);
  }
};

}  // namespace ortmetrics
