// An execution provider that compiles regions of elementwise nodes, to be read from top to bottom and copied. The same
// library loads into Frit and into ONNX Runtime:
//
//   frit explain model.onnx --provider out/libonnxruntime_providers_example.so --provider-option skip=Div

#define ORT_API_MANUAL_INIT  // The host hands over its function table, in CreateEpFactories.
#include <onnxruntime_cxx_api.h>

#include <memory>

#include "program.h"

namespace example {
namespace {

constexpr const char* kName = "ExampleExecutionProvider";

// No exception may reach the host.
template <class Body>
OrtStatus* Guard(Body body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_EP_FAIL, error.what());
  }
}

// 1. A compiled region. The host calls it in each run, perhaps from several threads at once.

struct Compiled : OrtNodeComputeInfo {
  explicit Compiled(std::string text) : OrtNodeComputeInfo{ORT_API_VERSION}, program(std::move(text)) {
    CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** /*state*/) -> OrtStatus* { return nullptr; };
    ReleaseState = [](OrtNodeComputeInfo*, void* /*state*/) {};
    Compute = [](OrtNodeComputeInfo* self, void* /*state*/, OrtKernelContext* context) {
      return Guard([&] { static_cast<Compiled*>(self)->Execute(Ort::KernelContext(context)); });
    };
  }

  void Execute(Ort::KernelContext context) const {
    std::vector<Array> inputs;
    for (size_t i = 0; i < context.GetInputCount(); ++i) {
      const Ort::TensorTypeAndShapeInfo info = context.GetInput(i).GetTensorTypeAndShapeInfo();
      const auto* data = context.GetInput(i).GetTensorData<float>();
      inputs.push_back({info.GetShape(), {data, data + info.GetElementCount()}});
    }
    const std::vector<Array> outputs = Run(program, std::move(inputs));
    for (size_t i = 0; i < context.GetOutputCount(); ++i) {
      const auto& [shape, elements] = outputs.at(i);
      std::copy(elements.begin(), elements.end(), context.GetOutput(i, shape).GetTensorMutableData<float>());
    }
  }

  std::string program;
};

// 2. EPContext. A saved model has such a node in place of each region, with the program in an attribute.

std::string TextOf(Ort::ConstNode node, const std::string& name) {
  std::string text;
  for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) {
    if (attribute.GetName() == name) Ort::ThrowOnError(attribute.GetValue(text));
  }
  return text;
}

bool IsSavedRegion(Ort::ConstNode node) {
  return node.GetOperatorType() == "EPContext" && TextOf(node, "source") == kName;
}

std::vector<std::string> NamesOf(const std::vector<Ort::ConstValueInfo>& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const Ort::ConstValueInfo& value : values) names.push_back(value.GetName());
  return names;
}

OrtNode* SaveRegion(Ort::ConstNode fused, const std::string& program) {
  std::vector<Ort::OpAttr> attributes;
  for (const auto& [name, text] : {std::pair("source", std::string(kName)), std::pair("ep_cache_context", program)})
    attributes.emplace_back(name, text.data(), static_cast<int>(text.size()), ORT_OP_ATTR_STRING);
  return Ort::Node("EPContext", "com.microsoft", fused.GetName(), NamesOf(fused.GetInputs()),
                   NamesOf(fused.GetOutputs()), attributes)
      .release();
}

// 3. The compiler. `fused` is the node that takes the region's place: a run gets its inputs, constants among them, and
// gives its outputs.

std::string Translate(Ort::ConstGraph region, Ort::ConstNode fused) {
  std::map<std::string, size_t> registers;
  const auto define = [&](const std::string& name) { registers.emplace(name, registers.size()); };
  for (const std::string& name : NamesOf(fused.GetInputs())) define(name);
  std::ostringstream program;
  for (const Ort::ConstNode& node : region.GetNodes()) {
    if (IsSavedRegion(node)) return TextOf(node, "ep_cache_context");
    const std::vector<std::string> operands = NamesOf(node.GetInputs());
    program << node.GetOperatorType() << ' ' << registers.at(operands.front()) << ' ' << registers.at(operands.back())
            << ' ';
    define(node.GetOutputs()[0].GetName());
  }
  for (const std::string& name : NamesOf(fused.GetOutputs())) program << "Output " << registers.at(name) << " 0 ";
  return program.str();
}

// 4. The provider, of which each session has one. It finds its options among the session's, behind its name.

struct Provider : OrtEp {
  explicit Provider(Ort::ConstSessionOptions options)
      : OrtEp{ORT_API_VERSION},
        skipped(options.GetConfigEntryOrDefault("ep.exampleexecutionprovider.skip", "")),
        saves(options.GetConfigEntryOrDefault("ep.context_enable", "0") == "1") {
    GetName = [](const OrtEp*) noexcept { return kName; };
    GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
      return Guard([&] { static_cast<Provider*>(self)->Claim(Ort::ConstGraph(graph), claims); });
    };
    Compile = [](OrtEp* self, const OrtGraph** regions, const OrtNode** fused, size_t count,
                 OrtNodeComputeInfo** compiled, OrtNode** saved) noexcept {
      return Guard([&] {
        for (size_t i = 0; i < count; ++i) {
          const std::string program = Translate(Ort::ConstGraph(regions[i]), Ort::ConstNode(fused[i]));
          compiled[i] = std::make_unique<Compiled>(program).release();
          if (static_cast<Provider*>(self)->saves) saved[i] = SaveRegion(Ort::ConstNode(fused[i]), program);
        }
      });
    };
    ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** compiled, size_t count) noexcept {
      for (size_t i = 0; i < count; ++i) delete static_cast<Compiled*>(compiled[i]);
    };
  }

  bool Supports(Ort::ConstNode node) const {
    constexpr int kWithBroadcasting = 7;
    const std::string op = node.GetOperatorType();
    if (!node.GetDomain().empty() || kFunctions.count(op) == 0 || op == skipped) return false;
    const auto type = node.GetOutputs()[0].TypeInfo().GetTensorTypeAndShapeInfo().GetElementType();
    return type == ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT &&
           (node.GetInputs().size() == 1 || node.GetSinceVersion() >= kWithBroadcasting);
  }

  // No path may leave a region and come back. The nodes are in an order that can run, so none leaves a stretch of them.
  void Claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) const {
    std::vector<const OrtNode*> stretch;
    const auto close = [&] {
      if (stretch.empty()) return;
      Ort::ThrowOnError(
          Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(claims, stretch.data(), stretch.size(), nullptr));
      stretch.clear();
    };
    for (const Ort::ConstNode& node : graph.GetNodes()) {
      if (Supports(node)) {
        stretch.push_back(node);
        continue;
      }
      close();
      if (IsSavedRegion(node)) stretch = {node};
      close();
    }
    close();
  }

  std::string skipped;
  bool saves;
};

// 5. The factory, of which the process has one. It picks its devices from the host's list of hardware. A device with a
// memory of its own would declare that here, and have an allocator and a data transfer.

struct Factory : OrtEpFactory {
  Factory() : OrtEpFactory{ORT_API_VERSION} {
    GetName = [](const OrtEpFactory*) noexcept { return kName; };
    GetVendor = [](const OrtEpFactory*) noexcept { return "Example"; };
    GetVendorId = [](const OrtEpFactory*) noexcept { return uint32_t{0}; };
    GetVersion = [](const OrtEpFactory*) noexcept { return "1.0.0"; };
    GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* hardware, size_t count,
                             OrtEpDevice** devices, size_t room, size_t* found) noexcept {
      return Guard([&] {
        *found = 0;
        for (size_t i = 0; i < count && *found < room; ++i) {
          Ort::ConstHardwareDevice device(hardware[i]);
          if (device.Type() == OrtHardwareDeviceType_CPU) devices[(*found)++] = Ort::EpDevice(*self, device).release();
        }
      });
    };
    CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*, size_t,
                  const OrtSessionOptions* options, const OrtLogger*, OrtEp** provider) noexcept {
      return Guard([&] { *provider = std::make_unique<Provider>(Ort::ConstSessionOptions(options)).release(); });
    };
    ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept { delete static_cast<Provider*>(provider); };
    CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept {
      return Guard([&] { *transfer = nullptr; });
    };
    IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
  }
};

}  // namespace
}  // namespace example

// 6. The two symbols that the library exports.

extern "C" [[gnu::visibility("default")]] OrtStatus* CreateEpFactories(const char* /*name*/, const OrtApiBase* host,
                                                                       const OrtLogger* /*logger*/,
                                                                       OrtEpFactory** factories, size_t /*room*/,
                                                                       size_t* count) {
  const OrtApi* api = host->GetApi(ORT_API_VERSION);
  if (api == nullptr) return host->GetApi(1)->CreateStatus(ORT_FAIL, "the host is older than this plugin's headers");
  Ort::InitApi(api);
  return example::Guard([&] {
    factories[0] = new example::Factory;
    *count = 1;
  });
}

extern "C" [[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<example::Factory*>(factory);
  return nullptr;
}
