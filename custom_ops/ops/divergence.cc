// Divergence: each row's KL(reference || candidate) and whether the two argmaxes agree.
#include "ops/checks.h"

namespace ortmetrics {
namespace {

Compute create(const Attributes& attributes) {
  return [axis = axis_of(attributes), kind = score_kind_of(attributes)](const Call& call,
                                                                        Backend& backend) {
    const Scores reference = scores_input(call, 0, "reference", axis);
    const Scores candidate = scores_input(call, 1, "candidate", axis);
    const Shape& shape = reference.tensor.shape;
    if (candidate.tensor.shape != shape) {
      fail("reference has shape ", to_text(shape), ", but candidate has shape ",
           to_text(candidate.tensor.shape));
    }
    if (reference.layout.classes == 0 && reference.layout.rows() != 0) {
      fail("scores of shape ", to_text(shape), " have no classes along axis ", reference.axis);
    }
    backend.run(DivergenceJob{reference.layout, reference.tensor.array, candidate.tensor.array,
                              kind == ScoreKind::kProbabilities,
                              call.output<float>(0, reference.row_shape),
                              call.output<bool>(1, reference.row_shape)});
  };
}

}  // namespace

Op divergence_op() {
  return {"Divergence", {kAnyInput, kAnyInput}, {kFloatOutput, kBoolOutput}, create};
}

}  // namespace ortmetrics
