// ClassificationError: 1 for each row whose label does not rank below k.
#include "ops/checks.h"

namespace ortmetrics {
namespace {

Compute create(const Attributes& attributes) {
  return [k = checked_top_k(attributes.integer("top_k").value_or(1)), axis = axis_of(attributes),
          ignore_index = ignore_index_of(attributes)](const Call& call, Backend& backend) {
    const LabelledScores input(call, axis, ignore_index);
    RankJob job = input.rank_job({k});
    job.errors = call.output<float>(0, input.scores.row_shape);
    if (job.errors && !backend.run(job)) input.fail_on_label(backend);
  };
}

}  // namespace

Op classification_error_op() {
  return {"ClassificationError", {kAnyInput, kAnyInput}, {kFloatOutput}, create};
}

}  // namespace ortmetrics
