#include "ort_api/type_info.h"

#include "ort_api/entry.h"

using namespace frit;
using namespace frit::ort;

namespace {

std::shared_ptr<const OrtTypeInfo> Share(OrtTypeInfo type) { return std::make_shared<OrtTypeInfo>(std::move(type)); }

OrtTypeInfo AnyTensorOf(frit_dtype dtype) { return {.kind = ONNX_TYPE_TENSOR, .tensor = {ToElementType(dtype)}}; }

void AddShapes(OrtApi& api) {
  using Info = OrtTensorTypeAndShapeInfo;
  Serve(api.CreateTensorTypeAndShapeInfo, [](Info*& out) { out = new Info; });
  Serve(api.GetTensorTypeAndShape,
        [](const OrtValue& value, Info*& out) { out = new Info(Info::Of(value.AsTensor())); });
  ServeRelease(api.ReleaseTensorTypeAndShapeInfo);

  Serve(api.SetTensorElementType, [](Info& info, ElementType type) { info.type = type; });
  Serve(api.SetDimensions, [](Info& info, const int64_t* extents, size_t rank) {
    const std::span shape = Items(extents, rank);
    info.shape.assign(shape.begin(), shape.end());
    info.names.resize(rank);
    info.has_shape = true;
  });
  Serve(api.SetSymbolicDimensions, [](Info& info, const char** names, size_t rank) {
    info.shape.resize(std::max(rank, info.shape.size()), -1);
    info.names.assign(info.shape.size(), "");
    std::ranges::transform(Items(names, rank), info.names.begin(), Required<const char>);
    info.has_shape = true;
  });

  Serve(api.GetTensorElementType, [](const Info& info, ElementType& out) { out = info.type; });
  Serve(api.GetDimensionsCount, [](const Info& info, size_t& out) { out = info.shape.size(); });
  Serve(api.GetDimensions, [](const Info& info, int64_t* extents, size_t room) {
    for (size_t axis = 0; axis < std::min(room, info.shape.size()); ++axis) Required(extents)[axis] = info.shape[axis];
  });
  Serve(api.GetSymbolicDimensions, [](const Info& info, const char** names, size_t room) {
    for (size_t axis = 0; axis < std::min(room, info.names.size()); ++axis)
      Required(names)[axis] = info.names[axis].c_str();
  });
  Serve(api.GetTensorShapeElementCount, [](const Info& info, size_t& out) {
    out = 1;
    for (const int64_t extent : info.shape) out *= extent;
    if (std::ranges::any_of(info.shape, [](int64_t extent) { return extent < 0; })) out = SIZE_MAX;  // As -1.
  });
  api.TensorTypeAndShape_HasShape = [](const Info* info) noexcept { return info->has_shape; };
}

}  // namespace

OrtTensorTypeAndShapeInfo OrtTensorTypeAndShapeInfo::Of(const Tensor& tensor) {
  return {ToElementType(tensor.dtype), true, tensor.shape, std::vector<std::string>(tensor.shape.size())};
}

OrtTypeInfo OrtTypeInfo::Of(Port port) {
  OrtTypeInfo type = {.denotation = port.denotation()};
  const auto contents = [&] { return Share(port.contents() ? Of(*port.contents()) : AnyTensorOf(port.dtype())); };
  if (port.is_optional()) {
    type.kind = ONNX_TYPE_OPTIONAL;
    type.optional = {contents()};
  } else if (port.kind() == FRIT_SEQUENCE) {
    type.kind = ONNX_TYPE_SEQUENCE;
    type.sequence = {contents()};
  } else if (port.kind() == FRIT_MAP) {
    type.kind = ONNX_TYPE_MAP;
    type.map = {ToElementType(port.key_dtype()), contents()};
  } else {
    type.kind = ONNX_TYPE_TENSOR;
    type.tensor = {ToElementType(port.dtype()), port.rank() >= 0};
    for (int axis = 0; axis < port.rank(); ++axis) {
      type.tensor.shape.push_back(port.extent(axis));
      type.tensor.names.push_back(port.dim_name(axis));
    }
  }
  return type;
}

OrtTypeInfo OrtTypeInfo::Of(const OrtValue& value) {
  OrtTypeInfo type = {value.kind};
  if (value.kind == ONNX_TYPE_TENSOR) type.tensor = OrtTensorTypeAndShapeInfo::Of(*value.tensor);
  if (value.kind == ONNX_TYPE_MAP)
    type.map = {ToElementType(value.items[0].tensor->dtype), Share(AnyTensorOf(value.items[1].tensor->dtype))};
  if (value.kind == ONNX_TYPE_SEQUENCE) {
    const OrtValue* first = value.items.empty() ? nullptr : value.items.data();
    const bool has_maps = first != nullptr && first->kind == ONNX_TYPE_MAP;
    type.sequence = {
        Share(has_maps ? Of(*first) : AnyTensorOf(first != nullptr ? first->tensor->dtype : FRIT_UNDEFINED))};
  }
  return type;
}

void frit::ort::AddTypeInfo(OrtApi& api) {
  AddShapes(api);
  using Type = const OrtTypeInfo&;
  Serve(api.GetTypeInfo, [](const OrtValue& value, OrtTypeInfo*& out) {
    out = value.kind != ONNX_TYPE_UNKNOWN ? new OrtTypeInfo(OrtTypeInfo::Of(value)) : nullptr;
  });
  ServeRelease(api.ReleaseTypeInfo);
  Serve(api.GetOnnxTypeFromTypeInfo, [](Type type, ONNXType& out) { out = type.kind; });
  Serve(api.GetDenotationFromTypeInfo, [](Type type, const char*& text, size_t& length) {
    text = type.denotation.c_str();
    length = type.denotation.size();
  });

  Serve(api.CastTypeInfoToTensorInfo, [](Type type, const OrtTensorTypeAndShapeInfo*& out) {
    out = type.kind == ONNX_TYPE_TENSOR ? &type.tensor : nullptr;
  });
  Serve(api.CastTypeInfoToSequenceTypeInfo, [](Type type, const OrtSequenceTypeInfo*& out) {
    out = type.kind == ONNX_TYPE_SEQUENCE ? &type.sequence : nullptr;
  });
  Serve(api.CastTypeInfoToMapTypeInfo,
        [](Type type, const OrtMapTypeInfo*& out) { out = type.kind == ONNX_TYPE_MAP ? &type.map : nullptr; });
  Serve(api.CastTypeInfoToOptionalTypeInfo, [](Type type, const OrtOptionalTypeInfo*& out) {
    out = type.kind == ONNX_TYPE_OPTIONAL ? &type.optional : nullptr;
  });
  // Only the casts give these, and their results belong to the type.
  api.ReleaseSequenceTypeInfo = [](OrtSequenceTypeInfo* /*sequence*/) {};
  api.ReleaseMapTypeInfo = [](OrtMapTypeInfo* /*map*/) {};

  Serve(api.GetSequenceElementType,
        [](const OrtSequenceTypeInfo& sequence, OrtTypeInfo*& out) { out = new OrtTypeInfo(*sequence.item); });
  Serve(api.GetMapKeyType, [](const OrtMapTypeInfo& map, ElementType& out) { out = map.key; });
  Serve(api.GetMapValueType, [](const OrtMapTypeInfo& map, OrtTypeInfo*& out) { out = new OrtTypeInfo(*map.value); });
  Serve(api.GetOptionalContainedTypeInfo,
        [](const OrtOptionalTypeInfo& optional, OrtTypeInfo*& out) { out = new OrtTypeInfo(*optional.contents); });
}
