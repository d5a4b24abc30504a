#include "ops/checks.h"

#include <algorithm>
#include <numeric>

namespace ortmetrics {
namespace {

constexpr int64_t kDefaultIgnoreIndex = -100;

Shape without(Shape shape, size_t axis) {
  shape.erase(shape.begin() + static_cast<ptrdiff_t>(axis));
  return shape;
}

}  // namespace

int64_t axis_of(const Attributes& attributes) { return attributes.integer("axis").value_or(-1); }

int64_t ignore_index_of(const Attributes& attributes) {
  return attributes.integer("ignore_index").value_or(kDefaultIgnoreIndex);
}

ScoreKind score_kind_of(const Attributes& attributes) {
  const std::string kind = attributes.text("scores").value_or("logits");
  if (kind == "logits") return ScoreKind::kLogits;
  if (kind == "log_probabilities") return ScoreKind::kLogProbabilities;
  if (kind == "probabilities") return ScoreKind::kProbabilities;
  fail("scores is '", kind, "', but must be 'logits', 'log_probabilities' or 'probabilities'");
}

int64_t checked_top_k(int64_t k) {
  if (k < 1) fail("top_k is ", k, ", but must be at least 1");
  return k;
}

Scores scores_input(const Call& call, size_t index, const char* name, int64_t axis) {
  Tensor tensor = call.input(
      index, name,
      {Type::kFloat32, Type::kFloat16, Type::kBfloat16, Type::kFloat64, Type::kInt8, Type::kUint8});
  const Shape& shape = tensor.shape;
  const auto rank = static_cast<int64_t>(shape.size());
  if (axis < -rank || axis >= rank) {
    fail("axis ", axis, " is out of range for ", name, " of shape ", to_text(shape));
  }
  if (axis < 0) axis += rank;
  const auto classes = shape.begin() + axis;
  if (*classes > kMaxClasses) {
    fail(name, " has ", *classes, " classes, and the limit is ", kMaxClasses);
  }
  const Layout layout{std::accumulate(shape.begin(), classes, int64_t{1}, std::multiplies<>()),
                      static_cast<Class>(*classes),
                      std::accumulate(classes + 1, shape.end(), int64_t{1}, std::multiplies<>())};
  Shape row_shape = without(shape, axis);
  return {std::move(tensor), static_cast<size_t>(axis), layout, std::move(row_shape)};
}

void check_label_shape(const Tensor& labels, const Tensor& source, size_t axis) {
  const Shape flat = without(source.shape, axis);
  if (labels.shape == flat) return;
  Shape column = source.shape;
  column[axis] = 1;
  if (labels.shape == column) return;
  fail(labels.name, " has shape ", to_text(labels.shape), ", but ", source.name, " of shape ",
       to_text(source.shape), " along axis ", axis, " needs ", to_text(flat), " or ",
       to_text(column));
}

LabelledScores::LabelledScores(const Call& call, int64_t axis, int64_t ignore_index,
                               const char* labels_name)
    : scores(scores_input(call, 0, "scores", axis)),
      labels(call.input(1, labels_name, {Type::kInt32, Type::kInt64})),
      ignore_index(ignore_index) {
  check_label_shape(labels, scores.tensor, scores.axis);
}

RankJob LabelledScores::rank_job(const std::vector<int64_t>& ks) const {
  RankJob job{scores.layout, scores.tensor.array, label_view(), static_cast<int>(ks.size())};
  Class* const end = std::transform(ks.begin(), ks.end(), job.ks, [&](int64_t k) {
    return static_cast<Class>(std::clamp<int64_t>(k, 0, scores.layout.classes));
  });
  job.smallest_k = *std::min_element(job.ks, end);
  job.largest_k = *std::max_element(job.ks, end);
  return job;
}

void LabelledScores::fail_on_label(Backend& backend) const {
  fail_on_range(backend, labels, "label", scores.layout.classes, ignore_index);
}

AccuracyOutputs accuracy_outputs(const Call& call, const Shape& shape) {
  return {call.output<float>(0, shape), call.output<int64_t>(1, shape), call.output<int64_t>(2, {}),
          call.output<int64_t>(3, shape), call.output<int64_t>(4, {})};
}

void fail_on_range(Backend& backend, const Tensor& tensor, const char* noun, uint64_t end,
                   std::optional<int64_t> ignored) {
  constexpr int64_t kBatch = int64_t{1} << 16U;
  std::vector<int64_t> buffer(kBatch);
  const Array batch{buffer.data(), tensor.array.type};
  const int64_t bytes = size_of(batch.type);
  for (int64_t first = 0; first < tensor.size; first += kBatch) {
    const int64_t count = std::min(kBatch, tensor.size - first);
    backend.copy_to_host(buffer.data(), tensor.array.as<char>() + (first * bytes), count * bytes);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t value = batch.integer_at(i);
      if (static_cast<uint64_t>(value) < end || value == ignored) continue;
      fail(noun, " ", value, " at row ", first + i, " is outside the valid range [0, ",
           end == MatchJob::kClasses ? "inf" : std::to_string(end), ")",
           ignored ? " and is not the ignore_index " + std::to_string(*ignored) : "");
    }
  }
  fail(tensor.name, " changed during the run");
}

}  // namespace ortmetrics
