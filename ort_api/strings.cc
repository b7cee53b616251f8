#include "ort_api/entry.h"
#include "ort_api/value.h"

namespace frit::ort {
namespace {

std::vector<std::string>& StringsOf(const OrtValue& value) {
  Require(value.AsTensor().dtype == FRIT_STRING, "the tensor does not hold strings");
  return value.tensor->strings;
}

std::string& StringAt(const OrtValue& value, size_t index) {
  Require(index < StringsOf(value).size(), "the element's index is out of range");
  return value.tensor->strings[index];
}

size_t TotalLength(const OrtValue& value) {
  size_t length = 0;
  for (const std::string& text : StringsOf(value)) length += text.size();
  return length;
}

}  // namespace

void AddStrings(OrtApi& api) {
  using In = const OrtValue&;
  Serve(api.FillStringTensor, [](In value, const char* const* texts, size_t count) {
    Require(count == StringsOf(value).size(), "the tensor has another number of elements than there are strings");
    std::ranges::transform(Items(texts, count), value.tensor->strings.begin(), Required<const char>);
  });
  Serve(api.FillStringTensorElement,
        [](In value, const std::string& text, size_t index) { StringAt(value, index) = text; });
  Serve(api.GetResizedStringTensorElementBuffer, [](In value, size_t index, size_t length, char*& out) {
    StringAt(value, index).resize(length);
    out = StringAt(value, index).data();
  });

  Serve(api.GetStringTensorDataLength, [](In value, size_t& out) { out = TotalLength(value); });
  Serve(api.GetStringTensorContent, [](In value, void* buffer, size_t room, size_t* offsets, size_t count) {
    Require(count == StringsOf(value).size(), "there must be one offset for each element");
    Require(room >= TotalLength(value), "the buffer is too small; GetStringTensorDataLength gives the size");
    char* const start = Items(static_cast<char*>(buffer), TotalLength(value)).data();
    char* next = start;
    for (size_t i = 0; i < count; ++i) {
      Required(offsets)[i] = next - start;
      next = std::ranges::copy(value.tensor->strings[i], next).out;
    }
  });
  Serve(api.GetStringTensorElementLength,
        [](In value, size_t index, size_t& out) { out = StringAt(value, index).size(); });
  Serve(api.GetStringTensorElement, [](In value, size_t room, size_t index, void* buffer) {
    const std::string& text = StringAt(value, index);
    Require(room >= text.size(), "the buffer is too small; GetStringTensorElementLength gives the size");
    std::ranges::copy(text, Items(static_cast<char*>(buffer), text.size()).begin());
  });
}

}  // namespace frit::ort
