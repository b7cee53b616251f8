#include "test/providers/cuda/stub/cudnn_descriptors.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace frit::test::stub {
namespace {

using Name = cudnnBackendAttributeName_t;
using Type = cudnnBackendDescriptorType_t;

struct Rule {
  Name name;
  cudnnBackendAttributeType_t type;
  int64_t most = 1;
  bool required = true;
  std::optional<Type> part;  // What a descriptor in it must be.
};

Rule Optional(Rule rule) {
  rule.required = false;
  return rule;
}

Rule Part(Name name, Type type = CUDNN_BACKEND_TENSOR_DESCRIPTOR) {
  return {.name = name, .type = CUDNN_TYPE_BACKEND_DESCRIPTOR, .part = type};
}

// The attributes that a caller may set, of those that Frit has a use for.
std::vector<Rule> RulesOf(Type type) {
  constexpr int64_t kMany = 64;
  switch (type) {
    case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
      return {{CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64},
              {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE},
              {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64},
              {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, CUDNN_DIM_MAX},
              {CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, CUDNN_DIM_MAX},
              Optional({CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN}),
              Optional({CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN})};
    case CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR:
      return {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE},
              {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE},
              {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64},
              {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, 3},
              {CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, 3},
              {CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, 3},
              {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, 3}};
    case CUDNN_BACKEND_POINTWISE_DESCRIPTOR:
      return {{CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE},
              {CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE},
              Optional({CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION}),
              Optional({CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP, CUDNN_TYPE_DOUBLE}),
              Optional({CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, CUDNN_TYPE_DOUBLE}),
              Optional({CUDNN_ATTR_POINTWISE_SWISH_BETA, CUDNN_TYPE_DOUBLE})};
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
      return {Part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR),
              Part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W),
              Part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X),
              Part(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y),
              {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT},
              {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT}};
    case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:  // In the same order.
      return {Part(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR),
              Part(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W),
              Part(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY),
              Part(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX),
              {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_TYPE_FLOAT},
              {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA, CUDNN_TYPE_FLOAT}};
    case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
      return {Part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, CUDNN_BACKEND_POINTWISE_DESCRIPTOR),
              Part(CUDNN_ATTR_OPERATION_POINTWISE_XDESC), Optional(Part(CUDNN_ATTR_OPERATION_POINTWISE_BDESC)),
              Part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC)};
#if CUDNN_VERSION >= 91301
    case CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR:  // The inputs in order, and then the output.
      return {Part(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC), Part(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC),
              Part(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC), Part(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC),
              Part(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC)};
#endif
    case CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR:
      return {{CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE},
              {CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, kMany}};
    case CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR:
      return {Part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR),
              {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE}};
    case CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR:
      return {{CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE},
              Part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)};
    case CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR:
      return {{CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, kMany},
              {CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, kMany},
              {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR}};
    default:
      return {};
  }
}

size_t SizeOf(cudnnBackendAttributeType_t type) {
  constexpr cudnnBackendAttributeType_t kWide[] = {CUDNN_TYPE_HANDLE, CUDNN_TYPE_INT64, CUDNN_TYPE_DOUBLE,
                                                   CUDNN_TYPE_VOID_PTR, CUDNN_TYPE_BACKEND_DESCRIPTOR};
  if (type == CUDNN_TYPE_BOOLEAN) return 1;
  return std::ranges::count(kWide, type) > 0 ? 8 : 4;
}

bool ArePartsAlive(const Call& call, const DnnObject& object) {
  return std::ranges::all_of(object.parts, [&](const void* handle) {
    const DnnObject* part = DnnObjects().Find(call, handle);
    return part != nullptr && ArePartsAlive(call, *part);
  });
}

// Reads a descriptor whose attributes are complete, and whose parts are alive.
class Reader {
 public:
  Reader(const Call& call, const DnnObject& object) : call_(call), object_(object) {}

  Status Read(DnnOperations& operations, size_t& engine) const {
    switch (object_.type) {
      case CUDNN_BACKEND_TENSOR_DESCRIPTOR:
        return CheckTensor(Tensor());
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
        return ReadConvolution(operations.emplace_back(DnnOperation::kConvolve));
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
        return ReadConvolution(operations.emplace_back(DnnOperation::kTransposed));
      case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR:
        return ReadPointwise(operations.emplace_back());
#if CUDNN_VERSION >= 91301
      case CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR:
        return ReadAttention(operations.emplace_back(DnnOperation::kAttend));
#endif
      case CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR:
        FRIT_REQUIRE(Ints(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS).size() ==
                         object_.All<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).size(),
                     "there are not as many ids as addresses");
        return OkStatus();
      default:
        for (const void* handle : object_.parts) {
          const DnnObject& part = *DnnObjects().Find(call_, handle);
          FRIT_REQUIRE(!part.operations.empty(), "this is no operation");
          operations.insert(operations.end(), part.operations.begin(), part.operations.end());
          engine = part.engine;
        }
        return CheckGraph(operations);
    }
  }

 private:
  Reader Part(Name name) const { return {call_, *DnnObjects().Find(call_, object_.One<void*>(name))}; }

  Shape Ints(Name name) const {
    const std::vector<int64_t> values = object_.All<int64_t>(name);
    return {values.begin(), values.end()};
  }

  DnnTensor Tensor() const {
    const std::map<cudnnDataType_t, DataType> types = {
        {CUDNN_DATA_FLOAT, kFloat32}, {CUDNN_DATA_HALF, kFloat16}, {CUDNN_DATA_BFLOAT16, kBFloat16}};
    const auto type = types.find(object_.One<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE));
    return {.id = object_.One<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID),
            .dtype = type != types.end() ? type->second : kUndefined,
            .shape = Ints(CUDNN_ATTR_TENSOR_DIMENSIONS),
            .strides = Ints(CUDNN_ATTR_TENSOR_STRIDES),
            .alignment = object_.One<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT),
            .is_virtual = object_.One<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0,
            .by_value = object_.One<char>(CUDNN_ATTR_TENSOR_IS_BY_VALUE) != 0};
  }

  static Status CheckTensor(const DnnTensor& tensor) {
    FRIT_REQUIRE(tensor.dtype != kUndefined, "the stub lacks this type");
    FRIT_REQUIRE(tensor.shape.size() == tensor.strides.size() && std::ranges::min(tensor.shape) > 0 &&
                     std::ranges::min(tensor.strides) > 0,
                 "each axis needs a positive extent and stride");
    FRIT_REQUIRE(std::has_single_bit<uint64_t>(tensor.alignment) && tensor.alignment % ElementSize(tensor.dtype) == 0,
                 "this is no alignment");
    FRIT_REQUIRE(!tensor.by_value || (!tensor.is_virtual && ElementCount(tensor.shape) == 1),
                 "only a scalar can be passed by value");
    return OkStatus();
  }

  Status ReadConvolution(DnnOperation& operation) const {
    const std::vector<Rule> rules = RulesOf(object_.type);
    const Reader window = Part(rules[0].name);
    operation.inputs = {Part(rules[1].name).Tensor(), Part(rules[2].name).Tensor()};
    operation.output = Part(rules[3].name).Tensor();
    operation.pads = window.Ints(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
    operation.strides = window.Ints(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
    operation.dilations = window.Ints(CUDNN_ATTR_CONVOLUTION_DILATIONS);
    const auto axes = window.object_.One<int64_t>(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS);
    for (const Shape* each : {&operation.pads, &operation.strides, &operation.dilations}) {
      FRIT_REQUIRE(std::ssize(*each) == axes, "the window does not have ", axes, " axes");
    }
    FRIT_REQUIRE(
        object_.One<float>(rules[4].name) == 1 && object_.One<float>(rules[5].name) == 0 &&
            window.Ints(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS) == operation.pads &&
            window.object_.One<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_FLOAT &&
            window.object_.One<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION,
        "the stub has only the unscaled and evenly padded cross-correlation, summed in float32");
    return OkStatus();
  }

  Status ReadPointwise(DnnOperation& operation) const {
    const DnnObject& function = Part(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR).object_;
    const std::map<cudnnPointwiseMode_t, DnnOperation::Kind> kinds = {
        {CUDNN_POINTWISE_ADD, DnnOperation::kAdd},
        {CUDNN_POINTWISE_RELU_FWD, DnnOperation::kRelu},
        {CUDNN_POINTWISE_SWISH_FWD, DnnOperation::kSwish}};
    const auto kind = kinds.find(function.One<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE));
    FRIT_REQUIRE(
        kind != kinds.end() && function.One<cudnnDataType_t>(CUDNN_ATTR_POINTWISE_MATH_PREC) == CUDNN_DATA_FLOAT,
        "the stub lacks this function or precision");
    operation.kind = kind->second;
    const bool has_b = object_.attributes.contains(CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
    FRIT_REQUIRE(has_b == (operation.kind == DnnOperation::kAdd), "b is for functions of two operands");
    operation.inputs = {Part(CUDNN_ATTR_OPERATION_POINTWISE_XDESC).Tensor()};
    if (has_b) operation.inputs.push_back(Part(CUDNN_ATTR_OPERATION_POINTWISE_BDESC).Tensor());
    operation.output = Part(CUDNN_ATTR_OPERATION_POINTWISE_YDESC).Tensor();
    operation.low = function.One(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP, 0.0);
    operation.high = function.One(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, HUGE_VAL);
    operation.swish_beta = function.One(CUDNN_ATTR_POINTWISE_SWISH_BETA, 1.0);
    FRIT_REQUIRE(operation.low <= operation.high, "the lower clip is above the upper");
    FRIT_REQUIRE(operation.kind != DnnOperation::kRelu ||
                     function.One<cudnnNanPropagation_t>(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION) == CUDNN_PROPAGATE_NAN,
                 "a Relu must ask for NaN to be kept");
    return OkStatus();
  }

  Status ReadAttention(DnnOperation& operation) const {
    for (const Rule& rule : RulesOf(object_.type)) operation.inputs.push_back(Part(rule.name).Tensor());
    operation.output = operation.inputs.back();
    operation.inputs.pop_back();
    return OkStatus();
  }

  const Call& call_;
  const DnnObject& object_;
};

}  // namespace

Handles<DnnObject>& DnnObjects() {
  static auto& objects = *new Handles<DnnObject>("cuDNN descriptor");
  return objects;
}

DnnObject* FindFinalized(const Call& call, const void* handle, Type type) {
  DnnObject* object = DnnObjects().Find(call, handle);
  if (object == nullptr) return nullptr;
  if (object->type != type) return call.Refuse(nullptr, "the descriptor has type ", object->type, ", not ", type);
  if (!object->finalized) return call.Refuse(nullptr, "the descriptor is not finalised");
  return ArePartsAlive(call, *object) ? object : nullptr;
}

bool SetAttribute(const Call& call, DnnObject& object, Name name, cudnnBackendAttributeType_t type, int64_t count,
                  const void* values) {
  if (object.finalized) return call.Refuse(false, "the descriptor is finalised already");
  const std::vector<Rule> rules = RulesOf(object.type);
  const auto rule = std::ranges::find(rules, name, &Rule::name);
  if (rule == rules.end()) return call.Refuse(false, "a descriptor of type ", object.type, " has no attribute ", name);
  if (type != rule->type) return call.Refuse(false, "attribute ", name, " has type ", rule->type, ", not ", type);
  if (count < 1 || count > rule->most) return call.Refuse(false, "attribute ", name, " cannot have ", count, " values");
  const auto* bytes = static_cast<const std::byte*>(values);
  object.attributes[name].assign(bytes, bytes + count * SizeOf(type));
  if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) return true;
  return std::ranges::all_of(object.All<void*>(name), [&](const void* handle) {
    object.parts.push_back(handle);
    const DnnObject* part = DnnObjects().Find(call, handle);
    return part != nullptr && FindFinalized(call, handle, rule->part.value_or(part->type)) != nullptr;
  });
}

bool Finalize(const Call& call, DnnObject& object) {
  if (object.finalized) return call.Refuse(false, "the descriptor is finalised already");
  for (const Rule& rule : RulesOf(object.type)) {
    if (rule.required && !object.attributes.contains(rule.name)) {
      return call.Refuse(false, "attribute ", rule.name, " is not set");
    }
  }
  if (!ArePartsAlive(call, object)) return false;
  const Status read = Reader(call, object).Read(object.operations, object.engine);
  return read.ok() || call.Refuse(false, read.message());
}

}  // namespace frit::test::stub
