// AccuracyFromIndices: the share and count of rows whose label is among their indices.
#include "ops/checks.h"

namespace ortmetrics {
namespace {

Compute create(const Attributes& attributes) {
  return [ignore_index = ignore_index_of(attributes)](const Call& call, Backend& backend) {
    const auto types = {Type::kInt64, Type::kInt32, Type::kInt16, Type::kUint8};
    const Tensor indices = call.input(0, "indices", types);
    const Tensor labels = call.input(1, "labels", types);
    if (indices.shape.empty()) fail("indices has shape [], but must have shape [..., k]");
    check_label_shape(labels, indices, indices.shape.size() - 1);
    const MatchJob job{labels.size, indices.shape.back(), indices.array,
                       Labels{labels.array, ignore_index}, accuracy_outputs(call, {})};
    if (!backend.run(job)) {
      fail_on_range(backend, labels, "label", MatchJob::kClasses, ignore_index);
    }
  };
}

}  // namespace

Op accuracy_from_indices_op() {
  return {"AccuracyFromIndices",
          {kAnyInput, kAnyInput},
          {kFloatOutput, kInt64Output, kInt64Output},
          create};
}

}  // namespace ortmetrics
