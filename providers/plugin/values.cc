#include "providers/plugin/values.h"

#include <cstring>

#include "providers/plugin/errors.h"
#include "src/graph/attribute_tensor.h"

namespace frit::plugin {
namespace {

Value ToPublic(const Tensor& tensor) {
  const std::vector<int64_t> shape(tensor.shape().begin(), tensor.shape().end());
  if (tensor.dtype() != kString) return Value::Copy(static_cast<frit_dtype>(tensor.dtype()), tensor.data(), shape);
  const Span<const std::string> texts = tensor.values<std::string>();
  return Value::Strings({texts.begin(), texts.end()}, shape);
}

Tensor FromPublic(const Value& value) {
  const std::vector<int64_t> shape = value.shape();
  Tensor tensor = Take(Tensor::Allocate(static_cast<DataType>(value.dtype()), Shape(shape.begin(), shape.end())));
  if (tensor.dtype() == kString) {
    for (size_t i = 0; i < value.count(); ++i) tensor.mutable_data<std::string>()[i] = value.string(i);
  } else if (tensor.count() > 0) {
    std::memcpy(tensor.mutable_data(), value.data(), tensor.bytes());
  }
  return tensor;
}

}  // namespace

OrtValue Lend(const Tensor& tensor) {
  const auto dtype = static_cast<frit_dtype>(tensor.dtype());
  if (!ort::HasSameLayout(dtype)) return OrtValue::From(ToPublic(tensor));
  const auto lent = std::make_shared<ort::Tensor>(dtype, tensor.shape());
  lent->data = const_cast<void*>(tensor.data());
  lent->owner = std::make_shared<Tensor>(tensor);
  return OrtValue::Of(lent);
}

OrtValue AllocateOnHost(frit_dtype dtype, std::span<const int64_t> shape) {
  const auto tensor = std::make_shared<ort::Tensor>(dtype, shape);
  const Buffer buffer = Take(AllocateHost(tensor->bytes));
  tensor->data = buffer.get();
  tensor->owner = buffer;
  return OrtValue::Of(tensor);
}

Tensor Adopt(const OrtValue& value) {
  const ort::Tensor& tensor = value.AsTensor();
  if (!ort::HasSameLayout(tensor.dtype)) return FromPublic(value.ToFrit());
  return Tensor::Share(static_cast<DataType>(tensor.dtype), Shape(tensor.shape.begin(), tensor.shape.end()),
                       std::const_pointer_cast<void>(tensor.owner));
}

OrtOpAttr ToOrt(const Attributes::Entry& attribute) {
  // By AttributeType.
  constexpr OrtOpAttrType kTypes[] = {ORT_OP_ATTR_INT,    ORT_OP_ATTR_FLOAT,   ORT_OP_ATTR_STRING, ORT_OP_ATTR_INTS,
                                      ORT_OP_ATTR_FLOATS, ORT_OP_ATTR_STRINGS, ORT_OP_ATTR_TENSOR};
  const Value value = ToPublic(Take(ToTensor(attribute.value)));
  return {attribute.name, kTypes[static_cast<size_t>(attribute.value.type())], value};
}

Attribute ToFrit(const OrtOpAttr& attribute) {
  const Tensor tensor = FromPublic(attribute.value);
  switch (attribute.type) {
    case ORT_OP_ATTR_INT:
      return *tensor.data<int64_t>();
    case ORT_OP_ATTR_FLOAT:
      return *tensor.data<float>();
    case ORT_OP_ATTR_STRING:
      return *tensor.data<std::string>();
    case ORT_OP_ATTR_INTS:
      return tensor.ToInts();
    case ORT_OP_ATTR_FLOATS:
      return std::vector(tensor.values<float>().begin(), tensor.values<float>().end());
    case ORT_OP_ATTR_STRINGS:
      return std::vector(tensor.values<std::string>().begin(), tensor.values<std::string>().end());
    default:
      return tensor;
  }
}

}  // namespace frit::plugin
