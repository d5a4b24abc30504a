#include "ops/op.h"

#include <algorithm>
#include <array>

namespace ortmetrics {
namespace {

struct KnownType {
  ONNXTensorElementDataType onnx;
  const char* name;
  std::optional<Type> type;
};

const std::array<KnownType, 14> kKnownTypes = {{
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, "float32", Type::kFloat32},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16, "float16", Type::kFloat16},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16, "bfloat16", Type::kBfloat16},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE, "float64", Type::kFloat64},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8, "int8", Type::kInt8},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, "uint8", Type::kUint8},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16, "int16", Type::kInt16},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32, "int32", Type::kInt32},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, "int64", Type::kInt64},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16, "uint16", std::nullopt},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32, "uint32", std::nullopt},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64, "uint64", std::nullopt},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL, "bool", std::nullopt},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING, "string", std::nullopt},
}};

Type checked_type(ONNXTensorElementDataType onnx, const char* input,
                  std::initializer_list<Type> allowed) {
  const auto is_allowed = [&](const KnownType& known) {
    return std::find(allowed.begin(), allowed.end(), known.type) != allowed.end();
  };
  for (const KnownType& known : kKnownTypes) {
    if (known.onnx == onnx && known.type && is_allowed(known)) return *known.type;
  }
  std::string actual = "ONNX type " + std::to_string(onnx);
  std::string choices;
  for (const KnownType& known : kKnownTypes) {
    if (known.onnx == onnx) actual = known.name;
    if (is_allowed(known)) choices += (choices.empty() ? "" : ", ") + std::string(known.name);
  }
  fail(input, " cannot be ", actual, "; the supported types are ", choices);
}

bool succeeded(OrtStatus* status) { return Ort::Status(status).IsOK(); }

}  // namespace

std::string to_text(const Shape& shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

std::optional<int64_t> Attributes::integer(const char* name) const {
  int64_t value = 0;
  if (succeeded(Ort::GetApi().KernelInfoGetAttribute_int64(info_, name, &value))) return value;
  require_absent(name, "an int");
  return std::nullopt;
}

std::optional<std::vector<int64_t>> Attributes::integers(const char* name) const {
  size_t size = 0;
  if (!succeeded(Ort::GetApi().KernelInfoGetAttributeArray_int64(info_, name, nullptr, &size)) ||
      size == 0) {
    return std::nullopt;
  }
  return Ort::ConstKernelInfo(info_).GetAttributes<int64_t>(name);
}

std::optional<std::string> Attributes::text(const char* name) const {
  size_t size = 0;
  if (succeeded(Ort::GetApi().KernelInfoGetAttribute_string(info_, name, nullptr, &size))) {
    return Ort::ConstKernelInfo(info_).GetAttribute<std::string>(name);
  }
  require_absent(name, "a string");
  return std::nullopt;
}

void Attributes::require_absent(const char* name, const char* expected) const {
  const OrtApi& api = Ort::GetApi();
  size_t size = 0;
  float real = 0;
  int64_t whole = 0;
  if (succeeded(api.KernelInfoGetAttribute_float(info_, name, &real)) ||
      succeeded(api.KernelInfoGetAttribute_int64(info_, name, &whole)) ||
      succeeded(api.KernelInfoGetAttribute_string(info_, name, nullptr, &size)) ||
      succeeded(api.KernelInfoGetAttributeArray_float(info_, name, nullptr, &size)) ||
      succeeded(api.KernelInfoGetAttributeArray_int64(info_, name, nullptr, &size))) {
    fail("the attribute ", name, " must be ", expected);
  }
}

bool Call::has_input(size_t index) const {
  return index < context_.GetInputCount() && context_.GetInput(index) != nullptr;
}

Shape Call::input_shape(size_t index) const {
  return context_.GetInput(index).GetTensorTypeAndShapeInfo().GetShape();
}

Tensor Call::input(size_t index, const char* name, std::initializer_list<Type> allowed) const {
  if (!has_input(index)) fail("the input ", name, " is missing");
  const Ort::ConstValue value = context_.GetInput(index);
  const Ort::TensorTypeAndShapeInfo info = value.GetTensorTypeAndShapeInfo();
  const Type type = checked_type(info.GetElementType(), name, allowed);
  return {name,
          {value.GetTensorRawData(), type},
          info.GetShape(),
          static_cast<int64_t>(info.GetElementCount())};
}

Ort::UnownedValue Call::output_value(size_t index, const Shape& shape) const {
  return index < context_.GetOutputCount() ? context_.GetOutput(index, shape)
                                           : Ort::UnownedValue(nullptr);
}

}  // namespace ortmetrics
