// The library's entry point, and the adapter from an Op to ONNX Runtime's C interface.
#include <deque>

#include "providers.h"

namespace ortmetrics {
namespace {

constexpr const char* kDomain = "ai.ortmetrics";
constexpr const char* kRegisteredKey = "ai.ortmetrics.registered";

// Never ORT_EP_FAIL, on which Python retries the run on another provider.
template <class Body>
OrtStatus* guarded(const std::string& subject, Body body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_INVALID_ARGUMENT,
                                      (subject + ": " + error.what()).c_str());
  }
}

struct Node {
  std::string title;
  Kernel kernel;
};

OrtCustomOpInputOutputCharacteristic characteristic(const Port& port) {
  if (port.repeats) return INPUT_OUTPUT_VARIADIC;
  return port.optional ? INPUT_OUTPUT_OPTIONAL : INPUT_OUTPUT_REQUIRED;
}

// There is no shape-inference hook: it crashes older runtimes, and misreads unknown ranks.
class Registration : public OrtCustomOp {
 public:
  Registration(Op op, Provider provider) : OrtCustomOp{}, op_(std::move(op)), provider_(provider) {
    using Self = const OrtCustomOp*;
    version = ORT_API_VERSION;
    GetName = [](Self self) { return of(self).op_.name; };
    GetExecutionProviderType = [](Self self) { return of(self).provider_.name; };
    GetStartVersion = [](Self) { return 1; };
    GetEndVersion = [](Self) { return INT32_MAX; };
    GetInputTypeCount = [](Self self) { return of(self).op_.inputs.size(); };
    GetOutputTypeCount = [](Self self) { return of(self).op_.outputs.size(); };
    GetInputType = [](Self self, size_t i) { return of(self).op_.inputs[i].type; };
    GetOutputType = [](Self self, size_t i) { return of(self).op_.outputs[i].type; };
    GetInputCharacteristic = [](Self self, size_t i) {
      return characteristic(of(self).op_.inputs[i]);
    };
    GetOutputCharacteristic = [](Self self, size_t i) {
      return characteristic(of(self).op_.outputs[i]);
    };
    GetInputMemoryType = [](Self self, size_t i) {
      return of(self).op_.inputs[i].on_host ? OrtMemTypeCPUInput : OrtMemTypeDefault;
    };
    GetVariadicInputMinArity = GetVariadicOutputMinArity = [](Self) { return 1; };
    GetVariadicInputHomogeneity = GetVariadicOutputHomogeneity = [](Self) { return 0; };
    CreateKernelV2 = [](Self self, const OrtApi*, const OrtKernelInfo* info, void** node) {
      return of(self).create_node(info, node);
    };
    KernelComputeV2 = [](void* data, OrtKernelContext* context) {
      const Node& node = *static_cast<const Node*>(data);
      return guarded(node.title, [&] { node.kernel(context); });
    };
    KernelDestroy = [](void* node) { delete static_cast<Node*>(node); };
  }

 private:
  static const Registration& of(const OrtCustomOp* self) {
    return *static_cast<const Registration*>(self);
  }

  OrtStatus* create_node(const OrtKernelInfo* info, void** node) const {
    std::string title = op_.name;
    return guarded(title, [&] {
      title += " node '" + Ort::ConstKernelInfo(info).GetNodeName() + "'";
      const Attributes attributes(info);
      Kernel kernel = provider_.bind(op_.create(attributes), attributes);
      *node = new Node{title, std::move(kernel)};
    });
  }

  Op op_;
  Provider provider_;
};

struct Library {
  Library() {
    std::vector<Op> ops = sparse_to_dense_ops();
    ops.insert(ops.end(), {accuracy_op(), accuracy_from_indices_op(), classification_error_op(),
                           divergence_op(), in_top_k_op(), label_stats_op()});
    for (const Op& op : ops) {
      domain.Add(&registrations.emplace_back(op, kCpuProvider));
#ifdef OM_CUDA_ARCHITECTURES
      domain.Add(&registrations.emplace_back(op, kCudaProvider));
#endif
    }
    for (const Op& op : {build_info_op(), resize_image_op(), sum_rows_op()}) {
      domain.Add(&registrations.emplace_back(op, kCpuProvider));
    }
  }

  Ort::CustomOpDomain domain{kDomain};
  std::deque<Registration> registrations;
};

void register_once(Ort::UnownedSessionOptions options) {
  // Never freed: sessions point into it, and can outlive static destructors.
  static const auto* const library = new Library;

  // Python copies config entries, but not domains, to the options it builds a session from. So
  // the marker holds the address of the options that it is true of.
  const std::string marker =
      std::to_string(reinterpret_cast<uintptr_t>(static_cast<OrtSessionOptions*>(options)));
  if (options.HasConfigEntry(kRegisteredKey) && options.GetConfigEntry(kRegisteredKey) == marker) {
    return;
  }
  options.Add(library->domain);
  options.AddConfigEntry(kRegisteredKey, marker.c_str());
}

}  // namespace
}  // namespace ortmetrics

extern "C" __attribute__((visibility("default"))) OrtStatus* ORT_API_CALL
RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (!api) {
    const std::string message = "ortmetrics needs ONNX Runtime 1." +
                                std::to_string(ORT_API_VERSION) + " or later, and this is " +
                                base->GetVersionString();
    return base->GetApi(1)->CreateStatus(ORT_FAIL, message.c_str());
  }
  static const bool initialized = (Ort::InitApi(api), true);
  static_cast<void>(initialized);
  return ortmetrics::guarded(
      "ortmetrics", [&] { ortmetrics::register_once(Ort::UnownedSessionOptions(options)); });
}
