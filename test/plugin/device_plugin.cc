// A plugin with a kernel registry. Like a GPU's, its addresses are handles that the host cannot read or add to, and its
// stream does nothing until the host waits for it. The option `fault`, or the name of its file, makes it misbehave.

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <functional>
#include <memory>
#include <stdexcept>
#include <utility>

namespace {

constexpr const char* kName = "DeviceExecutionProvider";

template <class Body>
OrtStatus* Guard(Body body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_EP_FAIL, error.what());
  }
}

// From a handle to its block, and back.
template <class T = float>
T* Flip(const void* address) {
  return reinterpret_cast<T*>(~reinterpret_cast<uintptr_t>(address));  // NOLINT(performance-no-int-to-ptr)
}

const OrtMemoryInfo* memory = nullptr;
std::vector<std::function<void()>> queue;

OrtStatus* Drain() {
  for (const auto& work : std::exchange(queue, {})) work();
  return nullptr;
}

OrtAllocator allocator = {
    .version = ORT_API_VERSION,
    .Alloc = [](OrtAllocator*, size_t bytes) { return Flip<void>(std::calloc(bytes, 1)); },
    .Free = [](OrtAllocator*, void* handle) { queue.emplace_back([=] { std::free(Flip(handle)); }); },
    .Info = [](const OrtAllocator*) { return memory; }};

void* Reach(const OrtValue* value) {
  const void* data = Ort::ConstValue(value).GetTensorRawData();
  const bool is_here = Ort::GetEpApi().MemoryDevice_AreEqual(Ort::GetEpApi().Value_GetMemoryDevice(value),
                                                             Ort::GetEpApi().MemoryInfo_GetMemoryDevice(memory));
  return is_here ? Flip<void>(data) : const_cast<void*>(data);
}

OrtDataTransferImpl transfer = {
    .ort_version_supported = ORT_API_VERSION,
    .Release = [](OrtDataTransferImpl*) noexcept {},
    .CanCopy = [](const OrtDataTransferImpl*, const OrtMemoryDevice*, const OrtMemoryDevice*) noexcept { return true; },
    .CopyTensors =
        [](OrtDataTransferImpl*, const OrtValue** from, OrtValue** to, OrtSyncStream**, size_t) noexcept {
          return Guard([&] { std::memcpy(Reach(*to), Reach(*from), Ort::ConstValue(*from).GetTensorSizeInBytes()); });
        }};

OrtSyncNotificationImpl notification = {.ort_version_supported = ORT_API_VERSION,
                                        .Release = [](OrtSyncNotificationImpl*) noexcept {},
                                        .Activate = [](OrtSyncNotificationImpl*) noexcept { return Guard([] {}); },
                                        .WaitOnHost = [](OrtSyncNotificationImpl*) noexcept { return Drain(); }};

OrtSyncStreamImpl stream = {
    .ort_version_supported = ORT_API_VERSION,
    .Release = [](OrtSyncStreamImpl*) noexcept {},
    .GetHandle = [](OrtSyncStreamImpl*) noexcept -> void* { return &queue; },
    .CreateNotification = [](OrtSyncStreamImpl*,
                             OrtSyncNotificationImpl** out) noexcept { return Guard([&] { *out = &notification; }); },
    .Flush = [](OrtSyncStreamImpl*) noexcept { return Guard([] {}); },
    .OnSessionRunEnd = [](OrtSyncStreamImpl*) noexcept { return Guard([] {}); }};

// "y=Op-13<attribute>(x){body}", for each node.
std::string Spell(Ort::ConstGraph graph) {
  std::string text;
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    text +=
        node.GetOutputs()[0].GetName() + "=" + node.GetOperatorType() + "-" + std::to_string(node.GetSinceVersion());
    for (const Ort::ConstOpAttr& attribute : node.GetAttributes()) text += "<" + attribute.GetName() + ">";
    for (const Ort::ConstValueInfo& input : node.GetInputs()) {
      const char* mark = input.IsConstantInitializer() ? "!" : input.IsFromOuterScope() ? "^" : "";
      text += "(" + input.GetName() + mark + ")";
    }
    for (const auto& [name, body] : node.GetSubgraphs()) text += "{" + Spell(body) + "}";
    text += " ";
  }
  return text;
}

struct Provider : OrtEp {
  explicit Provider(std::string fault);

  void Fail(const char* when) const {
    if (fault == when) throw std::runtime_error(std::string("asked to fail in ") + when);
  }

  void Claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) const {
    Fail("claim");
    if (fault == "spell") throw std::runtime_error(Spell(graph));
    std::vector<const OrtNode*> found;
    for (const Ort::ConstNode& node : graph.GetNodes()) {
      const OrtKernelDef* def = nullptr;
      Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_LookUpKernel(claims, node, &def));
      if (def != nullptr || fault == "greed") found.push_back(node);
    }
    if (fault == "fuse")
      return Ort::ThrowOnError(
          Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(claims, found.data(), found.size(), nullptr));
    for (const OrtNode* node : found) Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddSingleNode(claims, node));
  }

  std::string fault;
  Ort::KernelRegistry registry;
  bool is_running = false;
};

struct Kernel : OrtKernelImpl {
  explicit Kernel(Ort::ConstKernelInfo info)
      : OrtKernelImpl{ORT_API_VERSION},
        provider(*static_cast<const Provider*>(info.GetEp())),
        op(info.GetOperatorType()),
        alpha(op == "LeakyRelu" ? info.GetAttribute<float>("alpha") : 0) {
    Compute = [](OrtKernelImpl* self, OrtKernelContext* context) noexcept {
      return Guard([&] { static_cast<Kernel*>(self)->Run(Ort::KernelContext(context)); });
    };
    Release = [](OrtKernelImpl* self) noexcept { delete static_cast<Kernel*>(self); };
  }

  void Run(Ort::KernelContext context) const {
    provider.Fail("run");
    if (!provider.is_running || context.GetGPUComputeStream() != &queue) throw std::logic_error("outside a run");
    if (provider.fault == "silence") return;
    const Ort::ConstValue x = context.GetInput(0), last = context.GetInput(context.GetInputCount() - 1);
    std::vector<int64_t> shape = x.GetTensorTypeAndShapeInfo().GetShape();
    if (op == "Shape") {
      std::ranges::copy(shape, context.GetOutput(0, {std::ssize(shape)}).GetTensorMutableData<int64_t>());
      return;
    }
    if (op == "Reshape") {
      const auto* extents = last.GetTensorData<int64_t>();
      shape.assign(extents, extents + last.GetTensorTypeAndShapeInfo().GetElementCount());
      if (context.GetOutput(0, shape).GetTensorRawData() != x.GetTensorRawData()) throw std::logic_error("no alias");
      return;
    }
    if (provider.fault == "shape") shape.push_back(1);
    float* y = Flip(context.GetOutput(0, shape).GetTensorMutableRawData());
    const size_t count = x.GetTensorTypeAndShapeInfo().GetElementCount();
    const size_t period = last.GetTensorTypeAndShapeInfo().GetElementCount();
    // Twice is Add with one operand.
    queue.emplace_back([=, this, a = Flip(x.GetTensorRawData()), b = Flip(last.GetTensorRawData())] {
      for (size_t i = 0; i < count; ++i)
        y[i] = op != "LeakyRelu" ? a[i] + b[i % period] : a[i] < 0 ? alpha * a[i] : a[i];
    });
  }

  const Provider& provider;
  std::string op;
  float alpha;
};

Provider::Provider(std::string chosen) : OrtEp{ORT_API_VERSION}, fault(std::move(chosen)) {
  Fail("create");
  const auto add = [&](const char* domain, const std::string& op, int first, int last) {
    const OrtDataType* floats = nullptr;
    Ort::ThrowOnError(Ort::GetEpApi().GetTensorDataType(ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &floats));
    Ort::KernelDefBuilder def;
    def.SetOperatorType(op.c_str()).SetDomain(domain).SetSinceVersion(first, last).SetExecutionProvider(kName);
    def.AddTypeConstraint("T", floats);
    if (op == "Shape") def.SetOutputMemType(0, OrtMemTypeCPUOutput);
    if (op == "Reshape") def.SetInputMemType(1, OrtMemTypeCPUInput).AddInputOutputAlias(0, 0);
    const auto create = [](void*, const OrtKernelInfo* info, OrtKernelImpl** out) {
      return Guard([&] { *out = new Kernel(Ort::ConstKernelInfo(info)); });
    };
    Ort::ThrowOnError(registry.AddKernel(def.Build(), create, nullptr));
  };
  add("", "Add", 14, INT_MAX);
  add("", "LeakyRelu", 6, 16);
  add("", "Reshape", 14, 21);
  add("", "Shape", 15, 21);
  add("test", "Twice", 1, INT_MAX);

  GetName = [](const OrtEp*) noexcept { return kName; };
  GetKernelRegistry = [](OrtEp* self, const OrtKernelRegistry** out) noexcept {
    return Guard([&] { *out = static_cast<Provider*>(self)->registry; });
  };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
    return Guard([&] { static_cast<Provider*>(self)->Claim(Ort::ConstGraph(graph), claims); });
  };
  OnRunStart = [](OrtEp* self, const OrtRunOptions*) noexcept {
    return Guard([&] {
      if (std::exchange(static_cast<Provider*>(self)->is_running, true)) throw std::logic_error("two runs at once");
    });
  };
  OnRunEnd = [](OrtEp* self, const OrtRunOptions*, bool) noexcept {
    return Guard([&] { static_cast<Provider*>(self)->is_running = false; });
  };
}

bool has_device = true;

OrtEpFactory factory = {
    .ort_version_supported = ORT_API_VERSION,
    .GetName = [](const OrtEpFactory*) noexcept { return kName; },
    .GetVendor = [](const OrtEpFactory*) noexcept { return "Test"; },
    .GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* hardware, size_t,
                              OrtEpDevice** devices, size_t, size_t* count) noexcept -> OrtStatus* {
      if ((*count = has_device ? 1 : 0) == 0) return nullptr;
      const OrtEpApi& api = *Ort::GetApi().GetEpApi();
      OrtStatus* failure = api.CreateEpDevice(self, hardware[0], nullptr, nullptr, devices);
      return failure != nullptr ? failure : api.EpDevice_AddAllocatorInfo(*devices, memory);
    },
    .CreateEp =
        [](OrtEpFactory*, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*, size_t,
           const OrtSessionOptions* options, const OrtLogger*, OrtEp** out) noexcept {
          return Guard([&] {
            const std::string fault =
                Ort::ConstSessionOptions(options).GetConfigEntryOrDefault("ep.deviceexecutionprovider.fault", "");
            *out = std::make_unique<Provider>(fault).release();
          });
        },
    .ReleaseEp =
        [](OrtEpFactory*, OrtEp* provider) noexcept {
          Drain();
          delete static_cast<Provider*>(provider);
        },
    .CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                          OrtAllocator** out) noexcept { return Guard([&] { *out = &allocator; }); },
    .ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {},
    .CreateDataTransfer = [](OrtEpFactory*,
                             OrtDataTransferImpl** out) noexcept { return Guard([&] { *out = &transfer; }); },
    .IsStreamAware = [](const OrtEpFactory*) noexcept { return true; },
    .CreateSyncStreamForDevice = [](OrtEpFactory*, const OrtMemoryDevice*, const OrtKeyValuePairs*,
                                    OrtSyncStreamImpl** out) noexcept { return Guard([&] { *out = &stream; }); }};

}  // namespace

extern "C" [[gnu::visibility("default")]] OrtStatus* CreateEpFactories(const char* registered, const OrtApiBase* host,
                                                                       const OrtLogger* /*logger*/,
                                                                       OrtEpFactory** factories, size_t /*room*/,
                                                                       size_t* count) {
  const std::string name = registered;
  const OrtApi* api = host->GetApi(name == "too_new" ? 99 : ORT_API_VERSION);
  if (api == nullptr) return nullptr;
  Ort::InitApi(api);
  if (name == "broken") return api->CreateStatus(ORT_FAIL, "its driver is missing");
  if (name == "too_old") factory.ort_version_supported = 22;
  has_device = name != "deviceless";
  memory = Ort::MemoryInfo("Far", OrtMemoryInfoDeviceType_GPU, 1, 0, OrtDeviceMemoryType_DEFAULT, 0, OrtDeviceAllocator)
               .release();
  *factories = &factory;
  *count = 1;
  return nullptr;
}
