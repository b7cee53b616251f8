#include "ort_api/operators/attribute.h"

#include "ort_api/allocator.h"
#include "ort_api/entry.h"
#include "ort_api/operators/entries.h"

using namespace frit;
using namespace frit::ort;

std::optional<OrtOpAttr> OrtOpAttr::Of(Node node, const std::string& name) {
  const std::optional<Value> value = node.attribute(name);
  if (!value) return std::nullopt;
  const bool is_list = !value->shape().empty();
  OrtOpAttrType type = is_list ? ORT_OP_ATTR_STRINGS : ORT_OP_ATTR_STRING;
  if (value->dtype() == FRIT_INT64) type = is_list ? ORT_OP_ATTR_INTS : ORT_OP_ATTR_INT;
  if (value->dtype() == FRIT_FLOAT32) type = is_list ? ORT_OP_ATTR_FLOATS : ORT_OP_ATTR_FLOAT;
  return OrtOpAttr{name, node.is_tensor_attribute(name) ? ORT_OP_ATTR_TENSOR : type, *value};
}

const Value& OrtOpAttr::As(OrtOpAttrType wanted) const {
  if (wanted != type) Refuse("the attribute '" + name + "' has another type than was asked for", ORT_FAIL);
  return value;
}

namespace {

Value Copy(OrtOpAttrType type, const void* data, int length) {
  Require(length >= 0, "the attribute's length is negative");
  switch (type) {
    case ORT_OP_ATTR_INT:
    case ORT_OP_ATTR_FLOAT:
      return Value::Copy(type == ORT_OP_ATTR_INT ? FRIT_INT64 : FRIT_FLOAT32, Required(data), {});
    case ORT_OP_ATTR_INTS:
    case ORT_OP_ATTR_FLOATS:
      return Value::Copy(type == ORT_OP_ATTR_INTS ? FRIT_INT64 : FRIT_FLOAT32, data, {length});
    case ORT_OP_ATTR_STRING: {
      const std::span text = Items(static_cast<const char*>(data), length);
      return Value::Strings({std::string(text.begin(), text.end())}, {});
    }
    case ORT_OP_ATTR_STRINGS: {
      std::vector<std::string> texts;
      for (const char* text : Items(static_cast<const char* const*>(data), length)) texts.emplace_back(Required(text));
      return Value::Strings(texts, {length});
    }
    default:
      Refuse("an attribute can be made only of numbers or strings");
  }
}

// In a list, a zero byte follows each string.
std::string BytesOf(const OrtOpAttr& attribute) {
  const Value& value = attribute.value;
  Require(attribute.type != ORT_OP_ATTR_TENSOR, "read a tensor with OpAttr_GetTensorAttributeAsOrtValue");
  if (attribute.type == ORT_OP_ATTR_STRING) return std::string(value.string(0));
  std::string bytes;
  if (attribute.type == ORT_OP_ATTR_STRINGS) {
    for (size_t i = 0; i < value.count(); ++i) bytes.append(value.string(i)).push_back('\0');
  } else if (value.count() > 0) {
    bytes.assign(static_cast<const char*>(value.data()), value.count() * frit_dtype_size(value.dtype()));
  }
  return bytes;
}

void Read(const OrtOpAttr& attribute, OrtOpAttrType type, void* buffer, size_t room, size_t& size) {
  size = 0;
  attribute.As(type);
  const std::string bytes = BytesOf(attribute);
  size = bytes.size();
  Require(room >= size, "the buffer is too small for the attribute");
  std::ranges::copy(bytes, Items(static_cast<char*>(buffer), size).begin());
}

}  // namespace

void frit::ort::AddAttributes(OrtApi& api) {
  using In = const OrtOpAttr&;
  Serve(api.CreateOpAttr, [](const std::string& name, const void* data, int length, OrtOpAttrType type,
                             OrtOpAttr*& out) { out = new OrtOpAttr{name, type, Copy(type, data, length)}; });
  ServeRelease(api.ReleaseOpAttr);
  Serve(api.ReadOpAttr, [](In attribute, OrtOpAttrType type, void* buffer, size_t room, size_t& size) {
    Read(attribute, type, buffer, room, size);
  });
  Serve(api.OpAttr_GetName, [](In attribute, const char*& out) { out = attribute.name.c_str(); });
  Serve(api.OpAttr_GetType, [](In attribute, OrtOpAttrType& out) { out = attribute.type; });
  Serve(api.OpAttr_GetTensorAttributeAsOrtValue, [](In attribute, OrtValue*& out) {
    out = new OrtValue(OrtValue::Of(OrtValue::From(attribute.As(ORT_OP_ATTR_TENSOR)).tensor->Clone(AllocatorOf())));
  });
}
