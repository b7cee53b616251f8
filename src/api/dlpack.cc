// The one reader and writer of DLPack's tensors. The Python package only puts them into capsules.
#include <dlpack/dlpack.h>

#include <algorithm>

#include "providers/cpu/kernels/strided_copy.h"
#include "src/api/devices.h"
#include "src/api/handles.h"

using namespace frit;
using namespace frit::api;

namespace {

struct TypeCode {
  frit_dtype dtype;
  DLDataTypeCode code;
};

// DLPack packs the types that are narrower than a byte, and Frit does not.
constexpr TypeCode kTypeCodes[] = {{FRIT_FLOAT16, kDLFloat},
                                   {FRIT_FLOAT32, kDLFloat},
                                   {FRIT_FLOAT64, kDLFloat},
                                   {FRIT_INT8, kDLInt},
                                   {FRIT_INT16, kDLInt},
                                   {FRIT_INT32, kDLInt},
                                   {FRIT_INT64, kDLInt},
                                   {FRIT_UINT8, kDLUInt},
                                   {FRIT_UINT16, kDLUInt},
                                   {FRIT_UINT32, kDLUInt},
                                   {FRIT_UINT64, kDLUInt},
                                   {FRIT_COMPLEX64, kDLComplex},
                                   {FRIT_COMPLEX128, kDLComplex},
                                   {FRIT_BOOL, kDLBool},
                                   {FRIT_BFLOAT16, kDLBfloat},
                                   {FRIT_FLOAT8E4M3FN, kDLFloat8_e4m3fn},
                                   {FRIT_FLOAT8E4M3FNUZ, kDLFloat8_e4m3fnuz},
                                   {FRIT_FLOAT8E5M2, kDLFloat8_e5m2},
                                   {FRIT_FLOAT8E5M2FNUZ, kDLFloat8_e5m2fnuz},
                                   {FRIT_FLOAT8E8M0, kDLFloat8_e8m0fnu}};

StatusOr<frit_dtype> TypeOf(DLDataType type) {
  for (const auto& [dtype, code] : kTypeCodes) {
    if (type.code == code && type.bits == 8 * frit_dtype_size(dtype) && type.lanes == 1) return dtype;
  }
  return Unsupported("ONNX has no element type for DLPack's code ", type.code, " with ", type.bits, " bits and ",
                     type.lanes, " lanes");
}

StatusOr<std::string> NameOf(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return "cpu";
  if (device.device_type == kDLCUDA || device.device_type == kDLCUDAManaged) return StrCat("cuda:", device.device_id);
  if (device.device_type == kDLExtDev) {
    if (const Provider* found = FindExtensionDevice(device.device_id)) return DeviceName(found);
  }
  return Unsupported("DLPack's device type ", device.device_type,
                     " is neither the CPU nor CUDA; copy the tensor to one of those first");
}

DLDevice DeviceOf(const Tensor& tensor) {
  const Provider* device = tensor.device();
  if (device == nullptr) return {kDLCPU, 0};
  const int code = device->capabilities().dlpack_device;
  return {code != 0 ? static_cast<DLDeviceType>(code) : kDLExtDev, DeviceOrdinal(device)};
}

// Before version 1.2, a dense tensor could leave its strides out.
StridedView ViewOf(const DLTensor& tensor, const Shape& shape) {
  if (tensor.strides == nullptr) return StridedView::Dense(shape);
  return {shape, Shape(tensor.strides, tensor.strides + tensor.ndim)};
}

bool IsDense(const StridedView& view) {
  const Shape dense = Strides(view.shape);
  for (size_t axis = 0; axis < dense.size(); ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] != dense[axis]) return false;
  }
  return true;
}

void Release(void* imported) {
  auto* tensor = static_cast<DLManagedTensorVersioned*>(imported);
  if (tensor->deleter != nullptr) tensor->deleter(tensor);
}

// Where an imported tensor's elements lie.
struct Source {
  std::string device;
  Tensor form;
  StridedView view;
  const void* data;
};

StatusOr<Source> Read(const DLManagedTensorVersioned& tensor) {
  // Another major version has another layout, so nothing more may be read.
  if (tensor.version.major != DLPACK_MAJOR_VERSION) return Unsupported("the tensor is not of DLPack's version 1");
  const DLTensor& given = tensor.dl_tensor;
  FRIT_REQUIRE(given.ndim >= 0, "the rank is ", given.ndim);
  FRIT_ASSIGN(const frit_dtype dtype, TypeOf(given.dtype));
  FRIT_ASSIGN(std::string device, NameOf(given.device));
  FRIT_ASSIGN(const Tensor form, DescribeTensor(dtype, given.shape, given.ndim));
  if (form.count() == 0) return Source{std::move(device), form, StridedView::Dense(form.shape()), nullptr};
  FRIT_TRY(RequirePointers({given.data}));
  return Source{std::move(device), form, ViewOf(given, form.shape()),
                static_cast<const std::byte*>(given.data) + given.byte_offset};
}

StatusOr<Tensor> CopyToDense(const Source& source) {
  FRIT_ASSIGN(Tensor copy, Tensor::Allocate(source.form.dtype(), source.form.shape()));
  ThreadPool this_thread(1);
  cpu::StridedCopy(copy.dtype(), source.view).Run(source.data, copy.mutable_data(), this_thread);
  return copy;
}

frit_status* Import(DLManagedTensorVersioned* tensor, bool may_copy, frit_value** value) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({tensor, value}));
    FRIT_ASSIGN(const Source source, Read(*tensor));
    const bool is_dense = IsDense(source.view);
    if (may_copy && source.device == "cpu" && !(is_dense && IsAligned(source.form.dtype(), source.data))) {
      FRIT_ASSIGN(Tensor copy, CopyToDense(source));
      *value = new frit_value{std::move(copy), frit_value::kWritable};
      Release(tensor);
      return OkStatus();
    }
    FRIT_REQUIRE(is_dense, "the tensor is not dense and row-major; make it contiguous");
    const bool read_only = (tensor->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
    return WrapTensor(source.device, source.form, source.data, read_only, tensor, Release, value);
  });
}

struct Export : DLManagedTensorVersioned {
  Tensor tensor;
  Shape shape, strides;
};

}  // namespace

frit_status* frit_value_from_dlpack(DLManagedTensorVersioned* tensor, frit_value** value) {
  return Import(tensor, /*may_copy=*/false, value);
}

frit_status* frit_value_from_strided_dlpack(DLManagedTensorVersioned* tensor, frit_value** value) {
  return Import(tensor, /*may_copy=*/true, value);
}

frit_status* frit_value_to_dlpack(const frit_value* value, DLManagedTensorVersioned** tensor) {
  return Guard([&]() -> Status {
    FRIT_TRY(RequirePointers({tensor}));
    FRIT_TRY(RequireKind(value, Kind::kTensor));
    const Tensor& source = value->datum.tensor();
    const auto* type = std::ranges::find(kTypeCodes, frit_value_dtype(value), &TypeCode::dtype);
    if (type == std::end(kTypeCodes)) return Unsupported("DLPack cannot hold a tensor of ", source.dtype());
    auto result = std::make_unique<Export>();
    result->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
    result->flags = value->access != frit_value::kWritable && source.shared() ? DLPACK_FLAG_BITMASK_READ_ONLY : 0;
    result->deleter = [](DLManagedTensorVersioned* self) { delete static_cast<Export*>(self); };
    result->tensor = source;
    result->shape = source.shape();
    result->strides = Strides(source.shape());
    result->dl_tensor = {
        .data = source.count() > 0 ? result->tensor.mutable_data() : nullptr,
        .device = DeviceOf(source),
        .ndim = static_cast<int32_t>(source.rank()),
        .dtype = {static_cast<uint8_t>(type->code), static_cast<uint8_t>(8 * ElementSize(source.dtype())), 1},
        .shape = result->shape.data(),
        .strides = result->strides.data()};
    *tensor = result.release();
    return OkStatus();
  });
}
