// The steps that the scans' rules are made of.
//
// A rule tells a walk what to compute. It has:
//   State, merge(state, other)            what part of a row comes to
//   Row, open(label, scores, stride)      what to know before reading; `scored()` false skips it
//   row.share(span, by_step)              which classes of a tile this thread takes
//   add(state, row, packs, span)          takes in a few scores
//   settled(state)                        true if the rest of the row cannot matter
//   Ending(rule), .row(...), .close()     one thread's outputs; every thread constructs and closes
//   kBlocks, kWaves                       blocks on a multiprocessor at once, and in turn. With one
//                                         spilled register, a scan is a tenth slower
//   kLaneLoads                            the loads that repay a lane's merge
//   kUnrolledClasses                      rows up to this long get code of their own
#pragma once

#include "cuda/divisor.cuh"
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
  Class meets_label = 1;  // 0 in a lane whose packs step over the label

  __device__ bool scored() const { return kind == LabelKind::kScored; }
  __device__ void share(Span span, Divisor by_step) {
    const Class distance = label - span.first;  // it matters only within the tile
    meets_label = by_step.divide(distance) * span.step == distance;
  }

  template <int N>
  __device__ void count(Standing& standing, const Pack<T, N>& pack, Span span) const {
    const Standing part = pack.compare(target);
    standing.above += part.above;
    standing.equal += part.equal;
    const auto count_singly = [&](int scores) {
#pragma unroll
      for (int i = 0; i < scores; ++i) {
        const bool before = span.first + (i * span.step) < label;
        count_if(before & (pack.values[i] == target), standing.equal_before);
      }
    };
    if constexpr (N <= 2) {
      count_singly(N);
    } else if (span.first + ((N - 1) * span.step) < label) {
      standing.equal_before += part.equal;
    } else if (span.first < label && part.equal > meets_label) {
      count_singly(N - 1);  // rare: a tie, in a pack that lies on both sides of the label
    }
  }
};

// What the rules that take labels share.
template <class Job, class T>
struct LabelledRule {
  using Row = LabelledRow<T>;
  static constexpr bool kLabelled = true;

  Job job;
  int* fault_flag;

  __host__ __device__ Array labels() const { return job.labels.array; }

  template <class Offset>
  __device__ Row open(int64_t label, Source<T> scores, Offset stride) const {
    Row row{job.labels.kind_of(label, job.layout.classes), static_cast<Class>(label)};
    if (row.scored()) row.target = scores.data[row.label * stride];
    return row;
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
