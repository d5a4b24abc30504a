// LabelStats: each row's rank, ties, prediction, loss and confidence, from one pass.
#include "ops/checks.h"

namespace ortmetrics {
namespace {

Compute create(const Attributes& attributes) {
  return [axis = axis_of(attributes), ignore_index = ignore_index_of(attributes),
          kind = score_kind_of(attributes)](const Call& call, Backend& backend) {
    const LabelledScores input(call, axis, ignore_index);
    const Shape& shape = input.scores.row_shape;
    const StatsJob job{input.scores.layout,
                       input.scores.tensor.array,
                       input.label_view(),
                       kind,
                       call.output<int64_t>(0, shape),
                       call.output<int64_t>(1, shape),
                       call.output<int64_t>(2, shape),
                       call.output<float>(3, shape),
                       call.output<float>(4, shape),
                       call.output<int64_t>(5, shape)};
    if (!backend.run(job)) input.fail_on_label(backend);
  };
}

}  // namespace

Op label_stats_op() {
  return {"LabelStats",
          {kAnyInput, kAnyInput},
          {kInt64Output, kInt64Output, kInt64Output, kFloatOutput, kFloatOutput, kInt64Output},
          create};
}

}  // namespace ortmetrics
