// Accuracy: the share and count of rows whose label ranks below k, for every k in one pass.
#include "ops/checks.h"

namespace ortmetrics {
namespace {

Compute create(const Attributes& attributes) {
  std::vector<int64_t> ks;
  Shape shape;
  if (const auto list = attributes.integers("top_k")) {
    if (list->size() > kMaxTopKs) {
      fail("top_k has ", list->size(), " values, and the limit is ", kMaxTopKs);
    }
    ks = *list;
    shape = {static_cast<int64_t>(ks.size())};
  } else {
    ks = {attributes.integer("top_k").value_or(1)};
  }
  for (const int64_t k : ks) checked_top_k(k);

  return [ks, shape, axis = axis_of(attributes), ignore_index = ignore_index_of(attributes)](
             const Call& call, Backend& backend) {
    const LabelledScores input(call, axis, ignore_index);
    RankJob job = input.rank_job(ks);
    job.counts = accuracy_outputs(call, shape);
    if (!backend.run(job)) input.fail_on_label(backend);
  };
}

}  // namespace

Op accuracy_op() {
  return {"Accuracy",
          {kAnyInput, kAnyInput},
          {kFloatOutput, kInt64Output, kInt64Output, kInt64Output, kInt64Output},
          create};
}

}  // namespace ortmetrics
