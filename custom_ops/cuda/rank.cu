// Accuracy, ClassificationError and InTopK: the label check, the ranks and the counts for every k
// in one launch.
#include "cuda/scan.cuh"

namespace ortmetrics::cuda {
namespace {

template <class T>
struct RankRule : LabelledRule<RankJob, T> {
  using State = Standing;
  using Row = LabelledRow<T>;
  static constexpr bool kCanSettle = true;
  static constexpr int kBlocks = 4;
  static constexpr int kWaves = 1;  // each block ends with the grid's tally
  static constexpr int kLaneLoads = 8;
  static constexpr int kUnrolledClasses = sizeof(T) < 4 ? 7 : 1;

  using LabelledRule<RankJob, T>::job;
  Counters* counters;
  bool plain_count;  // one k and no ties to report

  template <int N>
  __device__ void add(State& state, const Row& row, const Pack<T, N>& pack, Span span) const {
    state.unusable |= pack.unusable(job.finite_only());
    row.count(state, pack, span);
  }

  __device__ bool settled(const State& state) const { return state.above >= job.settled_at(); }
  __device__ void merge(State& state, const State& other) const { state.merge(other); }

  class Ending {
   public:
    __device__ explicit Ending(const RankRule& rule) : rule_(rule), tally_(rule.job.k_count) {}

    __device__ void row(int64_t index, const Row& row, const State& state) {
      const RankJob& job = rule_.job;
      const bool hits_every_k = state.hit(job.smallest_k);
      tally_.add_row(row.kind, hits_every_k, state.unusable != 0);
      if (rule_.plain_count) return;
      if (job.per_row()) {
        if (job.errors) job.errors[index] = job.error_of(row.kind, state, job.largest_k);
        if (job.in_top_k) job.in_top_k[index] = job.in_top_k_of(row.kind, state, job.largest_k);
        return;
      }
      const bool ks_differ = !hits_every_k && state.hit(job.largest_k);
      const bool tied = state.equal > 1 && job.counts.tied;
      if (!row.scored() || !(ks_differ || tied)) return;
#pragma unroll 1
      for (int i = 0; i < job.k_count; ++i) {
        if (ks_differ && state.hit(job.ks[i])) tally_.add_hit(i);
        if (tied && state.tie_decides(job.ks[i])) tally_.add_tie(i);
      }
    }

    __device__ void close() {
      tally_.report_bad_labels(rule_.fault_flag);
      if (!rule_.job.per_row()) tally_.close(rule_.counters, rule_.job.counts);
    }

   private:
    const RankRule& rule_;
    Tally tally_;
  };
};

}  // namespace

void enqueue(const RankJob& job, Launch& launch) {
  int* const fault_flag = job.in_top_k ? nullptr : launch.fault_flag();
  Counters* const counters = job.per_row() ? nullptr : launch.counters();
  const bool plain_count = !job.per_row() && job.k_count == 1 && !job.counts.tied;
  visit_scores<Half, Bfloat>(job.scores, [&](const auto* scores) {
    using T = Pointee<decltype(scores)>;
    enqueue_scan(RankRule<T>{{job, fault_flag}, counters, plain_count}, Source<T>{scores}, launch);
  });
}

}  // namespace ortmetrics::cuda
