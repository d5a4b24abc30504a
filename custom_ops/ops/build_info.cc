// BuildInfo: "key=value" lines about this binary. An op, because the library exports nothing else.
#include "cpu/backend.h"
#include "ops/op.h"

#ifdef OM_CUDA_ARCHITECTURES
#include "cuda/backend.h"
#endif

namespace ortmetrics {
namespace {

Compute create(const Attributes& /*attributes*/) {
  return [](const Call& call, Backend& /*backend*/) {
    std::string lines = std::string("simd=") + cpu::chosen_target().name + "\nsimd_supported=";
    for (const cpu::Target& target : cpu::supported_targets()) {
      lines += std::string(target.name) + " ";
    }
#ifdef OM_CUDA_ARCHITECTURES
    lines += "\ncuda_architectures=" OM_CUDA_ARCHITECTURES;
    lines += "\ncuda_problem=" + cuda::device_problem();
#endif
    call.output_value(0, {}).FillStringTensorElement(lines.c_str(), 0);
  };
}

}  // namespace

Op build_info_op() { return {"BuildInfo", {}, {{ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING}}, create}; }

}  // namespace ortmetrics
