// LabelStats: the rank, the argmax and an online log-sum-exp, from one read of each score.
#include "cuda/scan.cuh"

namespace ortmetrics::cuda {
namespace {

template <class T>
struct StatsRule : LabelledRule<StatsJob, T> {
  using R = Real<T>;
  using Row = LabelledRow<T>;
  using Ending = RowEnding<StatsRule>;
  static constexpr bool kCanSettle = false;
  static constexpr int kBlocks = sizeof(T) == 8 ? 3 : 4;
  static constexpr int kWaves = 8;
  static constexpr int kLaneLoads = 16;
  static constexpr int kUnrolledClasses = 1;

  struct State {
    Standing standing;
    Softmax<R> softmax;
  };

  using LabelledRule<StatsJob, T>::job;
  bool needs_peak;
  bool needs_sum;

  template <int N>
  __device__ void add(State& state, const Row& row, const Pack<T, N>& pack, Span span) const {
    state.standing.unusable |= pack.unusable(false);
    row.count(state.standing, pack, span);
    if (!needs_peak) return;
    Softmax<R>& softmax = state.softmax;
    const R peak = pack.peak();
    if (softmax.loses_to(peak, span.first)) softmax.rebase(peak, pack.index_of(peak, span));
    if (!needs_sum) return;
    float sum = weight_of(log_weight(pack[0], softmax.peak));
#pragma unroll
    for (int i = 1; i < N; ++i) sum += weight_of(log_weight(pack[i], softmax.peak));
    softmax.sum += sum;
  }

  __device__ void merge(State& state, const State& other) const {
    state.standing.merge(other.standing);
    if (needs_peak) state.softmax.merge(other.softmax);
  }

  __device__ void write(int64_t index, const Row& row, const State& state) const {
    if (row.kind == LabelKind::kBad && this->fault_flag) *this->fault_flag = 1;
    const RowStats<R> stats{row.kind, static_cast<R>(row.target), state.standing, state.softmax};
    if (job.rank) job.rank[index] = stats.rank();
    if (job.above) job.above[index] = stats.above();
    if (job.ties) job.ties[index] = stats.ties();
    if (job.prediction) job.prediction[index] = stats.prediction();
    if (job.nll) job.nll[index] = stats.nll(job.kind, std::log(state.softmax.sum));
    if (job.confidence) job.confidence[index] = stats.confidence(job.kind);
  }
};

__global__ void check_labels(const Labels labels, int64_t rows, Class classes, int* fault_flag) {
  for (int64_t row = grid_thread(); row < rows; row += grid_threads()) {
    if (labels.kind_of(label_at(labels.array, row), classes) == LabelKind::kBad) *fault_flag = 1;
  }
}

// The nodes that sum these outputs can be queued during a long scan, if the labels are checked
// first.
bool repays_early_check(const StatsJob& job) {
  constexpr int64_t kShortestRowBytes = 1024;  // labels are then under 1% of what is read
  constexpr int64_t kFewestBytes = 64 << 20;
  const int64_t row_bytes = int64_t{job.layout.classes} * size_of(job.scores.type);
  return row_bytes >= kShortestRowBytes && job.layout.rows() * row_bytes >= kFewestBytes;
}

}  // namespace

void enqueue(const StatsJob& job, Launch& launch) {
  int* fault_flag = launch.fault_flag();
  if (fault_flag && repays_early_check(job)) {
    const int64_t rows = job.layout.rows();
    launch(check_labels, launch.blocks_for(rows, 1), kThreads, 0, job.labels, rows,
           job.layout.classes, fault_flag);
    launch.end_checks();
    fault_flag = nullptr;
  }
  visit_scores<Half, Bfloat>(job.scores, [&](const auto* scores) {
    using T = Pointee<decltype(scores)>;
    enqueue_scan(StatsRule<T>{{job, fault_flag}, job.needs_peak(), job.needs_sum()},
                 Source<T>{scores}, launch);
  });
}

}  // namespace ortmetrics::cuda
