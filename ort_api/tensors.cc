#include "ort_api/allocator.h"
#include "ort_api/entry.h"
#include "ort_api/value.h"

namespace frit::ort {
namespace {

std::unique_ptr<OrtValue> Over(const OrtMemoryInfo& memory, void* data, size_t bytes, std::span<const int64_t> shape,
                               ElementType type) {
  Require(type != kStrings, "a tensor of strings cannot lie over a buffer; create it with an allocator");
  const auto tensor = std::make_shared<Tensor>(ToDtype(type), shape, memory);
  if (bytes < tensor->bytes) {
    Refuse("not enough space: the tensor takes " + std::to_string(tensor->bytes) + " bytes, but the buffer has " +
           std::to_string(bytes));
  }
  tensor->data = data;
  return std::make_unique<OrtValue>(OrtValue::Of(tensor));
}

void* DataOf(const OrtValue& value) {
  Tensor& tensor = value.AsTensor();
  return tensor.dtype == FRIT_STRING ? tensor.strings.data() : tensor.data;
}

void* ElementAt(const Tensor& tensor, std::span<const int64_t> location) {
  Require(ElementBits(tensor.dtype) >= 8, "only an element of whole bytes has an address");
  Require(location.size() == tensor.shape.size(), "the location needs one index for each axis");
  size_t position = 0;
  for (size_t axis = 0; axis < location.size(); ++axis) {
    Require(location[axis] >= 0 && location[axis] < tensor.shape[axis], "the location is out of range");
    position = position * tensor.shape[axis] + location[axis];
  }
  return static_cast<char*>(tensor.data) + position * frit_dtype_size(tensor.dtype);
}

void AddCreation(OrtApi& api) {
  Serve(api.CreateTensorAsOrtValue,
        [](OrtAllocator& allocator, const int64_t* shape, size_t rank, ElementType type, OrtValue*& out) {
          out = new OrtValue(OrtValue::Of(Tensor::Allocate(ToDtype(type), Items(shape, rank), allocator)));
        });
  Serve(api.CreateTensorWithDataAsOrtValue,
        [](const OrtMemoryInfo& memory, void* data, size_t bytes, const int64_t* shape, size_t rank, ElementType type,
           OrtValue*& out) { out = Over(memory, data, bytes, Items(shape, rank), type).release(); });
  Serve(api.CreateTensorWithDataAndDeleterAsOrtValue,
        [](OrtAllocator& deleter, void* data, size_t bytes, const int64_t* shape, size_t rank, ElementType type,
           OrtValue*& out) {
          auto value = Over(*Required(deleter.Info(&deleter)), data, bytes, Items(shape, rank), type);
          value->tensor->owner = Allocated<void>(data, {&deleter});
          out = value.release();
        });
  ServeRelease(api.ReleaseValue);
}

}  // namespace

void AddTensors(OrtApi& api) {
  AddCreation(api);
  using In = const OrtValue&;
  Serve(api.IsTensor, [](In value, int& out) { out = value.kind == ONNX_TYPE_TENSOR ? 1 : 0; });
  Serve(api.IsSparseTensor, [](In /*value*/, int& out) { out = 0; });
  Serve(api.GetTensorMutableData, [](In value, void*& out) { out = DataOf(value); });
  Serve(api.GetTensorData, [](In value, const void*& out) { out = DataOf(value); });
  Serve(api.GetTensorMemoryInfo, [](In value, const OrtMemoryInfo*& out) { out = &value.AsTensor().memory; });
  Serve(api.GetTensorSizeInBytes, [](In value, size_t& out) {
    Require(value.AsTensor().dtype != FRIT_STRING, "a tensor of strings has no size in bytes");
    out = value.tensor->bytes;
  });
  Serve(api.GetTensorElementTypeAndShapeDataReference,
        [](In value, ElementType& type, const int64_t*& shape, size_t& rank) {
          type = ToElementType(value.AsTensor().dtype);
          rank = value.tensor->shape.size();
          shape = rank > 0 ? value.tensor->shape.data() : nullptr;
        });
  Serve(api.TensorAt, [](In value, const int64_t* location, size_t rank, void*& out) {
    out = ElementAt(value.AsTensor(), Items(location, rank));
  });
  Serve(api.CopyTensors, [](const OrtEnv* /*env*/, const OrtValue* const* sources, OrtValue* const* targets,
                            OrtSyncStream* /*stream*/, size_t count) {
    for (size_t i = 0; i < count; ++i)
      Required(Items(targets, count)[i])->AsTensor().Assign(Required(Items(sources, count)[i])->AsTensor());
  });
}

}  // namespace frit::ort
