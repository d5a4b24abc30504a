// SparseToDense: adds each row of values to the output row that its index names.
#include <numeric>

#include "ops/checks.h"

namespace ortmetrics {
namespace {

// One corrupt index must not be able to exhaust memory. An explicit size has no limit.
constexpr int64_t kMaxInferredBytes = int64_t{4} << 30U;

int64_t output_rows(const Call& call, Backend& backend, const Tensor& indices, int64_t first_dim,
                    int64_t row_bytes) {
  if (call.has_input(2)) {
    if (first_dim > 0) {
      fail("output_first_dim is ", first_dim, " and a shape source is given; give only one");
    }
    const Shape source = call.input_shape(2);
    if (source.empty()) fail("the shape source has shape [], but needs a first dimension");
    return source[0];
  }
  if (first_dim > 0) return first_dim;
  const int64_t largest = backend.largest_index(indices.array, indices.size);
  if (largest >= kMaxInferredBytes / std::max<int64_t>(row_bytes, 1)) {
    fail("index ", largest, " implies an output over the 4 GiB limit for a size taken from an ",
         "index; if that is intended, give output_first_dim or a shape source");
  }
  return largest + 1;
}

Compute create(const Attributes& attributes) {
  const int64_t first_dim = attributes.integer("output_first_dim").value_or(0);
  if (first_dim < 0) fail("output_first_dim is ", first_dim, ", but cannot be negative");

  return [first_dim, deterministic = attributes.integer("deterministic").value_or(1) != 0](
             const Call& call, Backend& backend) {
    const Tensor indices = call.input(0, "indices", {Type::kInt32, Type::kInt64});
    const Tensor values = call.input(1, "values",
                                     {Type::kFloat32, Type::kFloat64, Type::kFloat16,
                                      Type::kBfloat16, Type::kInt32, Type::kInt64});
    if (indices.shape.size() != 1) {
      fail("indices has shape ", to_text(indices.shape), ", but must have shape [n]");
    }
    if (values.shape.empty() || values.shape[0] != indices.size) {
      fail("values has shape ", to_text(values.shape), ", but its first dimension must be the ",
           indices.size, " indices");
    }
    Shape shape = values.shape;
    const int64_t width =
        std::accumulate(shape.begin() + 1, shape.end(), int64_t{1}, std::multiplies<>());
    shape[0] = output_rows(call, backend, indices, first_dim, width * size_of(values.array.type));
    const ScatterJob job{indices.size,  width,        shape[0],
                         indices.array, values.array, call.output<void>(0, shape),
                         deterministic};
    if (!backend.run(job)) fail_on_range(backend, indices, "index", job.rows, std::nullopt);
  };
}

}  // namespace

std::vector<Op> sparse_to_dense_ops() {
  constexpr Port kShapeSource{ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED, true};
  std::vector<Op> ops;
  for (const auto type :
       {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE,
        ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16, ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16,
        ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64}) {
    ops.push_back({"SparseToDense", {kAnyInput, {type}, kShapeSource}, {{type}}, create});
  }
  return ops;
}

}  // namespace ortmetrics
