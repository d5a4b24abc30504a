// AccuracyFromIndices: a few lanes search each row, and the counts come from the same launch.
#include "cuda/tally.cuh"

namespace ortmetrics::cuda {
namespace {

constexpr int kIndicesPerLane = 4;

__global__ void __launch_bounds__(kThreads)
    match(const MatchJob job, int lanes, int* fault_flag, Counters* counters) {
  Tally tally(1);
  const int lane = threadIdx.x % lanes;
  const unsigned row_lanes = __match_any_sync(kAllLanes, threadIdx.x / lanes);
  const int64_t step = grid_threads() / lanes;
  for (int64_t row = grid_thread() / lanes; row < job.rows; row += step) {
    const int64_t label = job.labels.array.integer_at(row);
    const bool found = __any_sync(row_lanes, job.lists(row, label, lane, lanes));
    if (lane != 0) continue;
    tally.add_row(job.labels.kind_of(label, MatchJob::kClasses), found, false);
  }
  tally.report_bad_labels(fault_flag);
  tally.close(counters, job.counts);
}

}  // namespace

void enqueue(const MatchJob& job, Launch& launch) {
  int lanes = 1;
  while (lanes < kWarp && 2 * lanes * kIndicesPerLane <= job.width) lanes *= 2;
  int* const fault_flag = launch.fault_flag();
  launch(match, launch.blocks_for(job.rows * lanes, 1), kThreads, 0, job, lanes, fault_flag,
         launch.counters());
}

}  // namespace ortmetrics::cuda
