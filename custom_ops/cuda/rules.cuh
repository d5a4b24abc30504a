// The steps that the scans' rules are made of.
//
// A rule tells a walk what to compute. It has:
//   State, merge(state, other)            what part of a row comes to
//   Row, open(label, scores, stride)      what to know before reading; `scored()` false skips it
//   add(state, row, packs, span)          takes in a few scores
//   settled(state)                        true if the rest of the row cannot matter
//   Ending(rule), .row(...), .close()     one thread's outputs; every thread constructs and closes
//   kBlocks, kWaves                       blocks on a multiprocessor at once, and in turn
//   kLaneLoads                            the loads that repay a lane's merge
#pragma once

#include "cuda/launch.cuh"
#include "cuda/sources.cuh"

namespace ortmetrics::cuda {

__device__ inline int64_t label_at(const Array& labels, int64_t row) {
  return labels.type == Type::kInt64 ? labels.as<int64_t>()[row] : labels.as<int32_t>()[row];
}

template <class T>
struct LabelledRow {
  LabelKind kind = LabelKind::kIgnored;
  Class label = 0;
  T target = {};

  template <class Job, class Offset>
  __device__ static LabelledRow open(const Job& job, int64_t label, Source<T> scores,
                                     Offset stride) {
    LabelledRow row{job.labels.kind_of(label, job.layout.classes), static_cast<Class>(label)};
    if (row.scored()) row.target = scores.data[row.label * stride];
    return row;
  }

  __device__ bool scored() const { return kind == LabelKind::kScored; }

  template <int N>
  __device__ void count(Standing& standing, const Pack<T, N>& pack, Span span) const {
    const Standing part = pack.compare(target);
    standing.above += part.above;
    standing.equal += part.equal;
    if (span.first + ((N - 1) * span.step) < label) {
      standing.equal_before += part.equal;
    } else if (N > 1 && span.first < label && part.equal > (span.step == 1)) {
      // Rare: a tie other than the label itself, in a pack that lies on both sides of it.
#pragma unroll
      for (int i = 0; i < N - 1; ++i) {
        standing.equal_before +=
            (pack.values[i] == target) & (span.first + (i * span.step) < label);
      }
    }
  }
};

// The ending of a rule whose outputs are all per row.
template <class Rule>
struct RowEnding {
  __device__ explicit RowEnding(const Rule& rule) : rule(rule) {}
  __device__ void row(int64_t index, const typename Rule::Row& row,
                      const typename Rule::State& state) const {
    rule.write(index, row, state);
  }
  __device__ void close() const {}

  const Rule& rule;
};

}  // namespace ortmetrics::cuda
