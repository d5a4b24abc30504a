// The attribute, shape and range checks that several ops share.
#pragma once

#include "ops/op.h"

namespace ortmetrics {

int64_t axis_of(const Attributes& attributes);
int64_t ignore_index_of(const Attributes& attributes);
ScoreKind score_kind_of(const Attributes& attributes);
int64_t checked_top_k(int64_t k);

struct Scores {
  Tensor tensor;
  size_t axis;
  Layout layout;
  Shape row_shape;  // the tensor's shape without the axis
};

Scores scores_input(const Call& call, size_t index, const char* name, int64_t axis);

// Fails unless `labels` has the shape of `source` without `axis`, or with 1 there.
void check_label_shape(const Tensor& labels, const Tensor& source, size_t axis);

// Inputs 0 and 1 of a score op.
struct LabelledScores {
  LabelledScores(const Call& call, int64_t axis, int64_t ignore_index,
                 const char* labels_name = "labels");

  Labels label_view() const { return {labels.array, ignore_index}; }
  RankJob rank_job(const std::vector<int64_t>& ks) const;
  [[noreturn]] void fail_on_label(Backend& backend) const;

  Scores scores;
  Tensor labels;
  int64_t ignore_index;
};

// Outputs 0 to 4 of an accuracy op; `shape` is that of the outputs with a value for each k.
AccuracyOutputs accuracy_outputs(const Call& call, const Shape& shape);

// Names the first value outside [0, end) that is not `ignored`. Kernels report only that one
// exists.
[[noreturn]] void fail_on_range(Backend& backend, const Tensor& tensor, const char* noun,
                                uint64_t end, std::optional<int64_t> ignored);

}  // namespace ortmetrics
