// Divergence: both argmaxes, both log-sum-exps and the cross term, from one read of each tensor.
#include "cuda/scan.cuh"

namespace ortmetrics::cuda {
namespace {

// Out of line, or a division and a logarithm would be unrolled into every kernel.
template <class R>
__device__ __noinline__ R probability_gap(R score, R peak) {
  return gap_of(score, peak, true);
}

template <class R>
struct DivergenceRule {
  using State = Divergence<R>;
  using Ending = RowEnding<DivergenceRule>;
  static constexpr bool kLabelled = false;
  static constexpr bool kCanSettle = false;
  static constexpr int kBlocks = sizeof(R) == 8 ? 2 : 3;
  static constexpr int kWaves = 8;
  static constexpr int kLaneLoads = 16;
  static constexpr int kUnrolledClasses = 1;

  struct Row {
    __device__ bool scored() const { return true; }
    __device__ void share(Span /*span*/, Divisor /*by_step*/) {}
  };

  DivergenceJob job;

  __host__ __device__ Array labels() const { return {}; }

  template <class Scores, class Offset>
  __device__ Row open(int64_t /*label*/, Scores /*scores*/, Offset /*stride*/) const {
    return {};
  }

  template <class A, class B>
  __device__ void add(State& state, Row /*row*/, const Pair<A, B>& packs, Span span) const {
    state.has_nan |= packs.a.unusable(false) | packs.b.unusable(false);
    const R a_peak = packs.a.peak();
    const R b_peak = packs.b.peak();
    const bool a_moves = state.reference.loses_to(a_peak, span.first);
    const bool b_moves = state.candidate.loses_to(b_peak, span.first);
    if (a_moves || b_moves) {
      state.rebase(a_moves ? Softmax<R>{a_peak, packs.a.index_of(a_peak, span)} : state.reference,
                   b_moves ? Softmax<R>{b_peak, packs.b.index_of(b_peak, span)} : state.candidate,
                   job.probabilities);
    }
    if (job.probabilities) {
      add_weights(state, packs, [](R x, R peak) { return probability_gap(x, peak); });
    } else if (std::is_same_v<R, double> && floats_suffice(state, packs)) {
      add_weights(state, packs, [](R x, R peak) { return log_weight(x, peak) * kGapScale; });
    } else {
      add_weights(state, packs, [](R x, R peak) { return gap_of(x, peak); });
    }
  }

  // Gaps in double are slower, and only vast ones need it.
  template <class A, class B>
  __device__ static bool floats_suffice(const State& state, const Pair<A, B>& packs) {
    float lowest = 0;
#pragma unroll
    for (int i = 0; i < A::kSize; ++i) {
      lowest = fminf(lowest, fminf(log_weight<R>(packs.a[i], state.reference.peak),
                                   log_weight<R>(packs.b[i], state.candidate.peak)));
    }
    return lowest > -kVastLogWeight;
  }

  template <class A, class B, class Gap>
  __device__ static void add_weights(State& state, const Pair<A, B>& packs, Gap gap) {
    float reference = 0;
    float candidate = 0;
    decltype(gap(0, 0)) cross = 0;
#pragma unroll
    for (int i = 0; i < A::kSize; ++i) {
      const auto a = gap(packs.a[i], state.reference.peak);
      const auto b = gap(packs.b[i], state.candidate.peak);
      const float weight = weight_of(static_cast<float>(a), kGapScale);
      reference += weight;
      candidate += weight_of(static_cast<float>(b), kGapScale);
      if (a != -INFINITY) cross += weighted(a - b, a, weight);
    }
    state.reference.sum += reference;
    state.candidate.sum += candidate;
    state.cross += cross;
  }

  __device__ void merge(State& state, const State& other) const {
    state.merge(other, job.probabilities);
  }

  __device__ void write(int64_t index, Row /*row*/, const State& state) const {
    job.write(index, state);
  }
};

template <class R, class A, class B>
void enqueue_pair(const DivergenceJob& job, A reference, B candidate, Launch& launch) {
  enqueue_scan(DivergenceRule<R>{job}, SourcePair<A, B>{reference, candidate}, launch);
}

template <class A, class B>
void enqueue_typed(const DivergenceJob& job, Launch& launch) {
  enqueue_pair<Real<A>>(job, Source<A>{job.reference.as<A>()}, Source<B>{job.candidate.as<B>()},
                        launch);
}

template <class R>
void enqueue_any(const DivergenceJob& job, Launch& launch) {
  enqueue_pair<R>(job, AnySource<R>{job.reference}, AnySource<R>{job.candidate}, launch);
}

}  // namespace

void enqueue(const DivergenceJob& job, Launch& launch) {
  const bool float_reference = job.reference.type == Type::kFloat32;
  if (job.reference.type == job.candidate.type) {
    visit_scores<Half, Bfloat>(job.reference, [&](const auto* scores) {
      enqueue_typed<Pointee<decltype(scores)>, Pointee<decltype(scores)>>(job, launch);
    });
  } else if (float_reference && job.candidate.type == Type::kFloat16) {
    enqueue_typed<float, Half>(job, launch);
  } else if (float_reference && job.candidate.type == Type::kBfloat16) {
    enqueue_typed<float, Bfloat>(job, launch);
  } else if (job.needs_double()) {
    enqueue_any<double>(job, launch);
  } else {
    enqueue_any<float>(job, launch);
  }
}

}  // namespace ortmetrics::cuda
