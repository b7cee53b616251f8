#include "ort_api/allocator.h"
#include "ort_api/entry.h"
#include "ort_api/value.h"

// Sequences, maps and optionals.
namespace frit::ort {
namespace {

const std::vector<OrtValue>& ItemsOf(const OrtValue& value) {
  if (value.kind != ONNX_TYPE_SEQUENCE && value.kind != ONNX_TYPE_MAP)
    Refuse("the value is neither a sequence nor a map", ORT_FAIL);
  return value.items;
}

OrtValue Sequence(std::span<const OrtValue* const> items) {
  OrtValue sequence = {ONNX_TYPE_SEQUENCE};
  for (const OrtValue* item : items) {
    Require(Required(item)->kind == ONNX_TYPE_TENSOR || item->kind == ONNX_TYPE_MAP,
            "a sequence holds tensors or maps");
    Require(item->kind == items[0]->kind && (item->tensor == nullptr || item->tensor->dtype == items[0]->tensor->dtype),
            "the items of a sequence are of one type");
    sequence.items.push_back(*item);
  }
  return sequence;
}

}  // namespace

void AddContainers(OrtApi& api) {
  using In = const OrtValue&;
  Serve(api.GetValueType, [](In value, ONNXType& out) { out = value.kind; });
  Serve(api.HasValue, [](In value, int& out) { out = value.kind != ONNX_TYPE_UNKNOWN ? 1 : 0; });
  Serve(api.GetValueCount, [](In value, size_t& out) { out = ItemsOf(value).size(); });
  Serve(api.GetValue, [](In value, int index, OrtAllocator& allocator, OrtValue*& out) {
    Require(index >= 0 && index < std::ssize(ItemsOf(value)), "the item's index is out of range");
    const OrtValue& item = value.items[index];
    // Nothing writes to a map, so it can be shared.
    out = new OrtValue(item.tensor != nullptr ? OrtValue::Of(item.tensor->Clone(allocator)) : item);
  });
  Serve(api.CreateValue, [](const OrtValue* const* parts, size_t count, ONNXType kind, OrtValue*& out) {
    Require(kind == ONNX_TYPE_SEQUENCE ? count > 0 : kind == ONNX_TYPE_MAP && count == 2,
            "expected a sequence of one item or more, or a map's keys and values");
    const std::span items = Items(parts, count);
    out = new OrtValue(kind == ONNX_TYPE_SEQUENCE
                           ? Sequence(items)
                           : OrtValue::Map(Required(items[0])->AsTensor(), Required(items[1])->AsTensor()));
  });
}

}  // namespace frit::ort
