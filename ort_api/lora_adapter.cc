#include <filesystem>
#include <fstream>
#include <sstream>

#include "ort_api/allocator.h"
#include "ort_api/entry.h"
#include "ort_api/run.h"

// Tensors for the inputs of a model that hold its LoRA weights, which are empty by default.
struct OrtLoraAdapter {
  frit::ort::NamedValues parameters;
};

namespace frit::ort {
namespace {

// A position in a FlatBuffer. A table starts with the distance back to its vtable, which after two sizes has the offset
// of each field. A string or a vector is its length and then its items. Each is reached by a relative offset.
struct Cursor {
  std::string_view Take(size_t size) const {
    Require(position <= file.size() && size <= file.size() - position, "the LoRA adapter is damaged or cut short");
    return file.substr(position, size);
  }
  template <class T>
  T Read() const {
    T number;
    Take(sizeof(T)).copy(reinterpret_cast<char*>(&number), sizeof(T));
    return number;
  }
  Cursor operator+(int64_t distance) const { return {file, position + distance}; }
  Cursor Follow() const { return *this + Read<uint32_t>(); }

  Cursor Field(int index) const {
    const Cursor vtable = *this + -int64_t{Read<int32_t>()};
    const int slot = 4 + 2 * index;
    const int offset = slot < vtable.Read<uint16_t>() ? (vtable + slot).Read<uint16_t>() : 0;
    Require(offset != 0, "the LoRA adapter lacks a required field");
    return *this + offset;
  }
  std::string_view Items(size_t item_size) const { return (*this + 4).Take(Read<uint32_t>() * item_size); }

  std::string_view file;
  size_t position = 0;
};

enum AdapterField : uint8_t { kFormatVersion = 0, kParameters = 3 };
enum ParameterField : uint8_t { kName, kShape, kType, kData };

OrtValue ReadTensor(Cursor parameter, OrtAllocator& allocator) {
  const Cursor extents = parameter.Field(kShape).Follow();
  std::vector<int64_t> shape(extents.Items(sizeof(int64_t)).size() / sizeof(int64_t));
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) shape[axis] = (extents + 4 + 8 * axis).Read<int64_t>();
  const auto type = parameter.Field(kType).Read<uint32_t>();
  Require(type <= FRIT_INT2 && type != FRIT_STRING, "a parameter of the LoRA adapter is not of a numeric type");
  Tensor stored(static_cast<frit_dtype>(type), shape);
  const std::string_view data = parameter.Field(kData).Follow().Items(1);
  Require(data.size() == stored.bytes, "a parameter of the LoRA adapter has more or less data than its shape");
  stored.data = const_cast<char*>(data.data());
  return OrtValue::Of(stored.Clone(allocator));
}

OrtLoraAdapter* ReadAdapter(std::string_view file, OrtAllocator* allocator) {
  Require(file.size() >= 8 && file.substr(4, 4) == "TORT", "this is not a LoRA adapter in ONNX Runtime's format");
  const Cursor root = Cursor{file}.Follow();
  Require(root.Field(kFormatVersion).Read<int32_t>() == 1, "the LoRA adapter's format is not of version 1");
  const Cursor list = root.Field(kParameters).Follow();
  auto adapter = std::make_unique<OrtLoraAdapter>();
  for (int64_t offset = 0; offset < std::ssize(list.Items(4)); offset += 4) {
    const Cursor parameter = (list + 4 + offset).Follow();
    adapter->parameters.emplace_back(parameter.Field(kName).Follow().Items(1),
                                     ReadTensor(parameter, allocator != nullptr ? *allocator : AllocatorOf()));
  }
  return adapter.release();
}

}  // namespace

void AddLoraAdapters(OrtApi& api) {
  Serve(api.CreateLoraAdapter, [](const std::string& path, OrtAllocator* allocator, OrtLoraAdapter*& out) {
    const std::ifstream file(std::filesystem::path(path), std::ios::binary);
    if (!file) Refuse("cannot open the LoRA adapter " + path, ORT_NO_SUCHFILE);
    out = ReadAdapter((std::ostringstream() << file.rdbuf()).view(), allocator);
  });
  Serve(api.CreateLoraAdapterFromArray,
        [](const void* bytes, size_t size, OrtAllocator* allocator, OrtLoraAdapter*& out) {
          out = ReadAdapter({Items(static_cast<const char*>(bytes), size).data(), size}, allocator);
        });
  ServeRelease(api.ReleaseLoraAdapter);
  Serve(api.RunOptionsAddActiveLoraAdapter, [](OrtRunOptions& options, const OrtLoraAdapter& adapter) {
    std::ranges::copy(adapter.parameters, std::back_inserter(options.adapter_inputs));
  });
}

}  // namespace frit::ort
