// What the op files are written against: a schema, a node's attributes and one call's tensors.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <functional>
#include <initializer_list>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/backend.h"

namespace ortmetrics {

using Shape = std::vector<int64_t>;

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw std::invalid_argument(message.str());
}

std::string to_text(const Shape& shape);

class Attributes {
 public:
  explicit Attributes(const OrtKernelInfo* info) : info_(info) {}

  // The getters fail on an attribute of another type, which must not pass for an absent one.
  std::optional<int64_t> integer(const char* name) const;
  std::optional<std::vector<int64_t>> integers(const char* name) const;  // never fails
  std::optional<std::string> text(const char* name) const;

 private:
  void require_absent(const char* name, const char* expected) const;

  const OrtKernelInfo* info_;
};

struct Tensor {
  const char* name;
  Array array;
  Shape shape;
  int64_t size;
};

class Call {
 public:
  explicit Call(OrtKernelContext* context) : context_(context) {}

  bool has_input(size_t index) const;
  Shape input_shape(size_t index) const;
  Tensor input(size_t index, const char* name, std::initializer_list<Type> allowed) const;
  // Holds no value when the node leaves the output out.
  Ort::UnownedValue output_value(size_t index, const Shape& shape) const;

  template <class T>
  T* output(size_t index, const Shape& shape) const {
    Ort::UnownedValue value = output_value(index, shape);
    return value ? static_cast<T*>(value.GetTensorMutableRawData()) : nullptr;
  }

 private:
  Ort::KernelContext context_;
};

// Runs concurrently, so it holds only what the attributes fixed.
using Compute = std::function<void(const Call&, Backend&)>;

struct Port {
  ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;  // checked in the call
  bool optional = false;
  bool on_host = false;
  bool repeats = false;  // the last port can stand for any number, of any types
};

inline constexpr Port kAnyInput;
inline constexpr Port kFloatOutput{ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, true};
inline constexpr Port kInt64Output{ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, true};
inline constexpr Port kBoolOutput{ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL, true};

struct Op {
  const char* name;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  Compute (*create)(const Attributes&);
};

Op accuracy_op();
Op accuracy_from_indices_op();
Op build_info_op();
Op classification_error_op();
Op divergence_op();
Op in_top_k_op();
Op label_stats_op();
Op resize_image_op();
Op sum_rows_op();
std::vector<Op> sparse_to_dense_ops();  // one for each type of the values

}  // namespace ortmetrics
