#include "ort_api/operators/kernel_info.h"

#include "ort_api/allocator.h"
#include "ort_api/entry.h"
#include "ort_api/operators/entries.h"

namespace frit::ort {
namespace {

using Info = const OrtKernelInfo&;
using Name = const std::string&;

Value Attribute(Info info, Name name, OrtOpAttrType type) {
  const std::optional<OrtOpAttr> attribute = info.attribute(name);
  if (!attribute) Refuse("No attribute with name:'" + name + "'is defined.", ORT_FAIL);  // In ONNX Runtime's words.
  return attribute->As(type);
}

// A null buffer asks for the count alone.
template <class T, OrtOpAttrType type>
void ServeList(auto& entry) {
  Serve(entry, [](Info info, Name name, T* buffer, size_t& count) {
    const Value list = Attribute(info, name, type);
    const size_t room = std::exchange(count, list.count());
    if (buffer == nullptr) return;
    Require(room >= count, "the buffer is too small for the attribute");
    std::copy_n(list.data<T>(), count, buffer);
  });
}

void AddAttributeReaders(OrtApi& api) {
  Serve(api.KernelInfoGetAttribute_float,
        [](Info info, Name name, float& out) { out = *Attribute(info, name, ORT_OP_ATTR_FLOAT).data<float>(); });
  Serve(api.KernelInfoGetAttribute_int64,
        [](Info info, Name name, int64_t& out) { out = *Attribute(info, name, ORT_OP_ATTR_INT).data<int64_t>(); });
  Serve(api.KernelInfoGetAttribute_string, [](Info info, Name name, char* buffer, size_t& size) {
    const std::string text(Attribute(info, name, ORT_OP_ATTR_STRING).string(0));
    FillText(text, buffer, size);
  });
  Serve(api.KernelInfoGetAttribute_tensor, [](Info info, Name name, OrtAllocator& allocator, OrtValue*& out) {
    out =
        new OrtValue(OrtValue::Of(OrtValue::From(Attribute(info, name, ORT_OP_ATTR_TENSOR)).tensor->Clone(allocator)));
  });
  ServeList<float, ORT_OP_ATTR_FLOATS>(api.KernelInfoGetAttributeArray_float);
  ServeList<int64_t, ORT_OP_ATTR_INTS>(api.KernelInfoGetAttributeArray_int64);
}

template <std::vector<OrtKernelInfo::Operand> OrtKernelInfo::* operands>
void ServePorts(auto& get_count, auto& get_name, auto& get_type) {
  static constexpr auto kAt = [](Info info, size_t index) -> const OrtKernelInfo::Operand& {
    Require(index < (info.*operands).size(), "the index of the input or output is out of range");
    return (info.*operands)[index];
  };
  Serve(get_count, [](Info info, size_t& out) { out = (info.*operands).size(); });
  Serve(get_name,
        [](Info info, size_t index, char* buffer, size_t& size) { FillText(kAt(info, index).name, buffer, size); });
  Serve(get_type, [](Info info, size_t index, OrtTypeInfo*& out) {
    if (!kAt(info, index).type) Refuse("an input or output that is left out has no type", ORT_INVALID_GRAPH);
    out = new OrtTypeInfo(*kAt(info, index).type);
  });
}

}  // namespace

void AddKernelInfo(OrtApi& api) {
  AddAttributeReaders(api);
  ServePorts<&OrtKernelInfo::inputs>(api.KernelInfo_GetInputCount, api.KernelInfo_GetInputName,
                                     api.KernelInfo_GetInputTypeInfo);
  ServePorts<&OrtKernelInfo::outputs>(api.KernelInfo_GetOutputCount, api.KernelInfo_GetOutputName,
                                      api.KernelInfo_GetOutputTypeInfo);
  Serve(api.KernelInfoGetConstantInput_tensor, [](Info info, size_t index, int& is_constant, const OrtValue*& out) {
    out = info.constant(index);
    is_constant = out != nullptr ? 1 : 0;
  });

  Serve(api.KernelInfo_GetNodeName, [](Info info, char* text, size_t& size) { FillText(info.name, text, size); });
  Serve(api.KernelInfo_GetOperatorDomain,
        [](Info info, char* text, size_t& size) { FillText(info.domain, text, size); });
  Serve(api.KernelInfo_GetOperatorType, [](Info info, char* text, size_t& size) { FillText(info.op, text, size); });
  Serve(api.KernelInfo_GetOperatorSinceVersion, [](Info info, int& out) { out = info.since_version; });

  Serve(api.KernelInfo_GetLogger, [](Info info, const OrtLogger*& out) { out = info.logger; });
  Serve(api.KernelInfo_GetConfigEntries,
        [](Info info, OrtKeyValuePairs*& out) { out = new OrtKeyValuePairs(*info.config); });
  Serve(api.KernelInfoGetAllocator, [](Info info, OrtMemType memory, OrtAllocator*& out) {
    out = memory == OrtMemTypeDefault && info.device_allocator != nullptr ? info.device_allocator : &AllocatorOf();
  });
  Serve(api.CopyKernelInfo, [](Info info, OrtKernelInfo*& out) { out = new OrtKernelInfo(info); });
  ServeRelease(api.ReleaseKernelInfo);
}

void AddLaterKernelInfo(LaterApi& api) {
  Serve(api.KernelInfoGetAttributeArray_string,
        [](Info info, Name name, OrtAllocator* allocator, char*** out, size_t& count) {
          const Value list = Attribute(info, name, ORT_OP_ATTR_STRINGS);
          count = list.count();
          if (out == nullptr) return;
          std::vector<Allocated<char>> texts;
          texts.reserve(count);
          for (size_t i = 0; i < count; ++i) texts.push_back(CopyText(*Required(allocator), list.string(i)));
          *out = Allocate<char*>(*Required(allocator), count).release();
          std::ranges::transform(texts, *out, &Allocated<char>::release);
        });
}

}  // namespace frit::ort
