// InTopK: TensorFlow's rule. Ties hit; a non-finite row or a target out of range gives false.
#include "ops/checks.h"

namespace ortmetrics {
namespace {

constexpr int64_t kIgnoreNoClass = -1;

int64_t k_of(const Call& call, std::optional<int64_t> attribute) {
  if (!call.has_input(2)) {
    if (!attribute) fail("k is missing; give it as an attribute or as the third input");
    return *attribute;
  }
  if (attribute) fail("k is both an attribute and an input; give only one");
  const Tensor k = call.input(2, "k", {Type::kInt32, Type::kInt64});
  if (k.size != 1) fail("k has shape ", to_text(k.shape), ", but must hold one value");
  return k.array.integer_at(0);
}

Compute create(const Attributes& attributes) {
  return [k = attributes.integer("k"), axis = axis_of(attributes)](const Call& call,
                                                                   Backend& backend) {
    const LabelledScores input(call, axis, kIgnoreNoClass, "targets");
    RankJob job = input.rank_job({k_of(call, k)});
    job.in_top_k = call.output<bool>(0, input.scores.row_shape);
    if (job.in_top_k != nullptr) static_cast<void>(backend.run(job));
  };
}

}  // namespace

Op in_top_k_op() {
  constexpr Port kOptionalOnHost{ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED, true, true};
  return {"InTopK", {kAnyInput, kAnyInput, kOptionalOnHost}, {kBoolOutput}, create};
}

}  // namespace ortmetrics
