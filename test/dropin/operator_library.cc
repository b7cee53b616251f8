// A custom-operator library as ONNX Runtime's users write them. It links to no runtime.

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <cstring>
#include <functional>
#include <list>
#include <sstream>

namespace {

using Type = ONNXTensorElementDataType;
using Compute = std::function<void(Ort::KernelContext)>;
using Create = Compute (*)(Ort::ConstKernelInfo);

constexpr Type kAny = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
constexpr Type kFloat = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
constexpr Type kInt64 = ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64;
constexpr Type kString = ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING;

struct Parameter {
  Type type;
  OrtCustomOpInputOutputCharacteristic characteristic = INPUT_OUTPUT_REQUIRED;
};

OrtStatus* Guard(const std::function<void()>& body) try {
  body();
  return nullptr;
} catch (const Ort::Exception& error) {
  return Ort::Status(error).release();
}

struct Op : OrtCustomOp {
  Op(const char* name, std::vector<Parameter> inputs, std::vector<Parameter> outputs, Create create)
      : OrtCustomOp{ORT_API_VERSION},
        name(name),
        inputs(std::move(inputs)),
        outputs(std::move(outputs)),
        create(create) {
    using Self = const OrtCustomOp*;
    GetName = [](Self op) { return Of(op).name; };
    GetExecutionProviderType = [](Self op) { return Of(op).provider; };
    GetInputTypeCount = [](Self op) { return Of(op).inputs.size(); };
    GetOutputTypeCount = [](Self op) { return Of(op).outputs.size(); };
    GetInputType = [](Self op, size_t i) { return Of(op).inputs[i].type; };
    GetOutputType = [](Self op, size_t i) { return Of(op).outputs[i].type; };
    GetInputCharacteristic = [](Self op, size_t i) { return Of(op).inputs[i].characteristic; };
    GetOutputCharacteristic = [](Self op, size_t i) { return Of(op).outputs[i].characteristic; };
    GetInputMemoryType = [](Self /*op*/, size_t /*i*/) { return OrtMemTypeDefault; };
    GetVariadicInputMinArity = GetVariadicOutputMinArity = [](Self /*op*/) { return 2; };
    GetVariadicInputHomogeneity = GetVariadicOutputHomogeneity = [](Self op) { return Of(op).is_homogeneous; };
    CreateKernelV2 = [](Self op, const OrtApi* /*api*/, const OrtKernelInfo* info, void** kernel) {
      return Guard([&] { *kernel = new Compute(Of(op).create(Ort::ConstKernelInfo(info))); });
    };
    KernelComputeV2 = [](void* kernel, OrtKernelContext* context) {
      return Guard([&] { (*static_cast<Compute*>(kernel))(Ort::KernelContext(context)); });
    };
    KernelDestroy = [](void* kernel) { delete static_cast<Compute*>(kernel); };
  }

  static const Op& Of(const OrtCustomOp* op) { return *static_cast<const Op*>(op); }

  // What follows in a struct of that age is anything at all.
  void MakeVersion8() {
    version = 8;
    CreateKernel = [](const OrtCustomOp* op, const OrtApi* /*api*/, const OrtKernelInfo* info) -> void* {
      return new Compute(Of(op).create(Ort::ConstKernelInfo(info)));
    };
    KernelCompute = [](void* kernel, OrtKernelContext* context) {
      (*static_cast<Compute*>(kernel))(Ort::KernelContext(context));
    };
    std::memset(&GetInputMemoryType, 0xff, sizeof(OrtCustomOp) - offsetof(OrtCustomOp, GetInputMemoryType));
  }

  const char* name;
  std::vector<Parameter> inputs, outputs;
  Create create;
  const char* provider = nullptr;
  int is_homogeneous = 1;
};

std::vector<int64_t> ShapeOf(Ort::ConstValue value) { return value.GetTensorTypeAndShapeInfo().GetShape(); }
size_t CountOf(Ort::ConstValue value) { return value.GetTensorTypeAndShapeInfo().GetElementCount(); }

template <class T>
Compute Map(const std::function<T(T)>& function) {
  return [=](Ort::KernelContext context) {
    const Ort::ConstValue x = context.GetInput(0);
    std::transform(x.GetTensorData<T>(), x.GetTensorData<T>() + CountOf(x),
                   context.GetOutput(0, ShapeOf(x)).GetTensorMutableData<T>(), function);
  };
}

template <class T, int addend>
Compute Plus(Ort::ConstKernelInfo /*info*/) {
  return Map<T>([](T x) { return x + addend; });
}

Compute Scale(Ort::ConstKernelInfo info) {
  return Map<float>([factor = info.GetAttribute<float>("factor")](float x) { return x * factor; });
}

// Each node counts its own runs.
Compute Count(Ort::ConstKernelInfo /*info*/) {
  return [runs = int64_t{0}](Ort::KernelContext context) mutable {
    *context.GetOutput(0, {}).GetTensorMutableData<int64_t>() = ++runs;
  };
}

Compute Copy(Ort::ConstKernelInfo /*info*/) {
  return [](Ort::KernelContext context) {
    for (size_t i = 0; i < context.GetOutputCount(); ++i) {
      const Ort::ConstValue x = context.GetInput(i);
      std::memcpy(context.GetOutput(i, ShapeOf(x)).GetTensorMutableRawData(), x.GetTensorRawData(),
                  x.GetTensorSizeInBytes());
    }
  };
}

Compute Join(Ort::ConstKernelInfo info) {
  return [separator = info.GetAttribute<std::string>("separator")](Ort::KernelContext context) {
    Ort::UnownedValue y = context.GetOutput(0, ShapeOf(context.GetInput(0)));
    for (size_t i = 0; i < CountOf(context.GetInput(0)); ++i) {
      std::string text = context.GetInput(0).GetStringTensorElement(i);
      for (size_t k = 1; k < context.GetInputCount(); ++k)
        text += separator + context.GetInput(k).GetStringTensorElement(i);
      y.FillStringTensorElement(text.c_str(), i);
    }
  };
}

// Gives, as digits, which of its optional input and output are there.
Compute Presence(Ort::ConstKernelInfo /*info*/) {
  return [](Ort::KernelContext context) {
    Ort::UnownedValue extra = context.GetOutput(0, {});
    if (extra != nullptr) *extra.GetTensorMutableData<int64_t>() = 7;
    *context.GetOutput(1, {}).GetTensorMutableData<int64_t>() =
        (context.GetInput(0) != nullptr ? 10 : 0) + (extra != nullptr ? 1 : 0);
  };
}

// Gives what its node tells it, as text. The constant is read only then, as kernels may keep it.
Compute Describe(Ort::ConstKernelInfo info) {
  std::ostringstream text;
  text << info.GetNodeName() << ": " << info.GetOutputName(0) << " = " << info.GetOperatorDomain() << "."
       << info.GetOperatorType() << "(" << info.GetInputName(0) << "["
       << info.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape()[0] << "]) " << info.GetAttribute<int64_t>("i")
       << " " << info.GetAttributes<int64_t>("ints").back() << " " << info.GetAttributes<float>("floats").back() << " "
       << info.GetTensorAttribute("tensor", Ort::AllocatorWithDefaultOptions()).GetTensorData<float>()[1];
  float ignored = 0;
  for (const char* name : {"absent", "i", "tensor"})
    text << (Ort::Status(Ort::GetApi().KernelInfoGetAttribute_float(info, name, &ignored)).IsOK() ? " found" : " -");
  int is_constant = 0;
  info.GetTensorConstantInput(0, &is_constant);
  text << " " << is_constant;
  const Ort::ConstValue constant = info.GetTensorConstantInput(1, &is_constant);
  return [constant, start = text.str()](Ort::KernelContext context) {
    const std::string whole = start + " " + std::to_string(*constant.GetTensorData<int64_t>());
    context.GetOutput(0, {}).FillStringTensorElement(whole.c_str(), 0);
  };
}

// Squares in parallel, into memory from the runtime, and logs that it did.
Compute Square(Ort::ConstKernelInfo /*info*/) {
  return [](Ort::KernelContext context) {
    const Ort::ConstValue x = context.GetInput(0);
    Ort::Allocator allocator(context.GetAllocator(*static_cast<const OrtMemoryInfo*>(x.GetTensorMemoryInfo())));
    Ort::MemoryAllocation memory = allocator.GetAllocation(x.GetTensorSizeInBytes());
    std::function task = [&](size_t i) {
      static_cast<float*>(memory.get())[i] = x.GetTensorData<float>()[i] * x.GetTensorData<float>()[i];
    };
    context.ParallelFor([](void* user, size_t i) { (*static_cast<decltype(task)*>(user))(i); }, CountOf(x), 2, &task);
    std::memcpy(context.GetOutput(0, ShapeOf(x)).GetTensorMutableRawData(), memory.get(), memory.size());
    ORT_CXX_LOG(context.GetLogger(), ORT_LOGGING_LEVEL_INFO, "squared");
  };
}

// Calls the runtime's own LeakyRelu.
Compute Leak(Ort::ConstKernelInfo info) {
  const float alpha = 0.5F;
  const Ort::OpAttr attribute("alpha", &alpha, 1, ORT_OP_ATTR_FLOAT);
  const char* constraint = "T";
  const auto op = std::make_shared<Ort::Op>(
      Ort::Op::Create(info, "LeakyRelu", "", 16, &constraint, &kFloat, 1, &attribute, 1, 1, 1));
  return [op](Ort::KernelContext context) {
    const OrtValue* x = context.GetInput(0);
    OrtValue* y = context.GetOutput(0, ShapeOf(context.GetInput(0)));
    op->Invoke(context.GetOrtKernelContext(), &x, 1, &y, 1);
  };
}

// Gives zeros, with a last axis of as many as the attribute has letters.
Compute Zeros(Ort::ConstKernelInfo info) {
  return [count = std::ssize(info.GetAttribute<std::string>("word"))](Ort::KernelContext context) {
    const int64_t rows = ShapeOf(context.GetInput(0))[0];
    std::fill_n(context.GetOutput(0, {rows, count}).GetTensorMutableData<int64_t>(), rows * count, 0);
  };
}

OrtStatus* InferZeros(const OrtCustomOp* /*op*/, OrtShapeInferContext* handle) {
  Ort::ShapeInferContext context(&Ort::GetApi(), handle);
  return context.SetOutputShape(0, {context.GetInputShape(0)[0], std::ssize(context.GetAttrString("word"))}, kInt64)
      .release();
}

Compute Fail(Ort::ConstKernelInfo /*info*/) {
  return [](Ort::KernelContext /*context*/) { throw Ort::Exception("out of luck", ORT_INVALID_ARGUMENT); };
}

// Never destroyed, as sessions may outlive this library's static objects.
std::list<Ort::CustomOpDomain>& MakeDomains() {
  auto& domains = *new std::list<Ort::CustomOpDomain>;
  static auto& ops = *new std::list<Op>;
  const auto add = [&](const Op& op) -> Op& {
    domains.back().Add(&ops.emplace_back(op));
    return ops.back();
  };
  constexpr auto kOptional = INPUT_OUTPUT_OPTIONAL;
  constexpr auto kVariadic = INPUT_OUTPUT_VARIADIC;
  domains.emplace_back("test");
  add({"Scale", {{kFloat}}, {{kFloat}}, Scale});
  add({"OldScale", {{kFloat}}, {{kFloat}}, Scale}).MakeVersion8();
  add({"Bump", {{kFloat}}, {{kFloat}}, Plus<float, 100>}).provider = "CUDAExecutionProvider";
  add({"Bump", {{kFloat}}, {{kFloat}}, Plus<float, 1>});
  add({"Bump", {{kInt64}}, {{kInt64}}, Plus<int64_t, 2>}).provider = "CPUExecutionProvider";
  add({"Recent", {{kFloat}}, {{kFloat}}, Plus<float, 1>}).GetStartVersion = [](const OrtCustomOp*) { return 3; };
  add({"Count", {{kFloat}}, {{kInt64}}, Count});
  add({"Copy", {{kAny}}, {{kAny}}, Copy});
  add({"CopyAll", {{kAny, kVariadic}}, {{kAny, kVariadic}}, Copy}).is_homogeneous = 0;
  add({"Join", {{kString, kVariadic}}, {{kString}}, Join});
  add({"Presence", {{kFloat, kOptional}, {kFloat}}, {{kInt64, kOptional}, {kInt64}}, Presence});
  add({"Describe", {{kFloat}, {kInt64}}, {{kString}}, Describe});
  add({"Square", {{kFloat}}, {{kFloat}}, Square});
  add({"Leak", {{kFloat}}, {{kFloat}}, Leak});
  add({"Zeros", {{kFloat}}, {{kInt64}}, Zeros}).InferOutputShapeFn = InferZeros;
  add({"Fail", {{kFloat}}, {{kFloat}}, Fail});
  add({"OldFail", {{kFloat}}, {{kFloat}}, Fail}).MakeVersion8();
  domains.emplace_back("com.microsoft");
  add({"Gelu", {{kFloat}}, {{kFloat}}, Plus<float, 10>});
  return domains;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                                       const OrtApiBase* base) {
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  static std::list<Ort::CustomOpDomain>& domains = MakeDomains();
  return Guard([&] {
    for (const Ort::CustomOpDomain& domain : domains) Ort::UnownedSessionOptions(options).Add(domain);
  });
}
