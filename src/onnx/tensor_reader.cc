#include "src/onnx/tensor_reader.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "absl/strings/numbers.h"
#include "src/base/digest.h"
#include "src/onnx/skeleton.h"

namespace frit {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX stores tensors little-endian");

constexpr size_t kMaxDensifiedBytes = size_t{1} << 30;

int64_t StoredBytes(DataType dtype, const Shape& shape) { return CeilDiv(ElementCount(shape) * StoredBits(dtype), 8); }

void Unpack(std::string_view bytes, Tensor& tensor) {
  const int bits = StoredBits(tensor.dtype());
  const bool is_signed = tensor.dtype() == kInt4 || tensor.dtype() == kInt2;
  auto* elements = tensor.mutable_data<int8_t>();
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    const auto top = static_cast<uint8_t>(static_cast<uint8_t>(bytes[i * bits / 8]) << (8 - bits - i * bits % 8));
    elements[i] = static_cast<int8_t>(is_signed ? static_cast<int8_t>(top) >> (8 - bits) : top >> (8 - bits));
  }
}

StatusOr<Tensor> CopyBytes(DataType dtype, const Shape& shape, std::string_view bytes) {
  FRIT_ASSIGN(Tensor tensor, Tensor::Allocate(dtype, shape));
  if (StoredBits(dtype) < 8) {
    Unpack(bytes, tensor);
  } else if (dtype == kBool) {
    std::ranges::transform(bytes, tensor.mutable_data<bool>(), [](char byte) { return byte != 0; });
  } else {
    CopyElements(dtype, bytes.data(), tensor.mutable_data(), tensor.count());
  }
  return tensor;
}

Status CheckSize(DataType dtype, const Shape& shape, size_t bytes) {
  FRIT_REQUIRE(dtype != kString, "strings cannot be stored as raw bytes");
  FRIT_REQUIRE(bytes == StoredBytes(dtype, shape), "holds ", bytes, " bytes, but ", dtype, ToString(shape), " needs ",
               StoredBytes(dtype, shape));
  return OkStatus();
}

bool CanBorrow(DataType dtype, size_t bytes) {
  return bytes >= kMinBorrowedBytes && StoredBits(dtype) >= 8 && dtype != kBool;
}

StatusOr<Tensor> FromRawBytes(DataType dtype, const Shape& shape, std::string_view bytes) {
  FRIT_TRY(CheckSize(dtype, shape, bytes.size()));
  return CanBorrow(dtype, bytes.size()) ? Tensor::Borrow(dtype, shape, bytes.data()) : CopyBytes(dtype, shape, bytes);
}

// Each entry of a typed field holds one element, or one byte of packed ones, in its low bytes.
template <class T>
StatusOr<Tensor> FromField(DataType dtype, const Shape& shape, Span<const T> entries) {
  const size_t width = std::min(sizeof(T), ElementSize(dtype));
  FRIT_TRY(CheckSize(dtype, shape, entries.size() * width));
  if (width == sizeof(T))
    return CopyBytes(dtype, shape, {reinterpret_cast<const char*>(entries.data()), entries.size() * width});
  std::string bytes(entries.size() * width, '\0');
  for (size_t i = 0; i < entries.size(); ++i) std::memcpy(&bytes[i * width], &entries[i], width);
  return CopyBytes(dtype, shape, bytes);
}

StatusOr<Tensor> FromStrings(const Shape& shape, Span<const upb_StringView> strings) {
  FRIT_REQUIRE(strings.size() == ElementCount(shape), "holds ", strings.size(), " strings, but has shape ",
               ToString(shape));
  FRIT_ASSIGN(Tensor tensor, Tensor::Allocate(kString, shape));
  std::ranges::transform(strings, tensor.mutable_data<std::string>(), View);
  return tensor;
}

// A program that has the file mapped can write to it and leave its dates alone. A sample shows that, mostly.
std::string OriginOf(const InputFile& file, size_t offset, size_t bytes) {
  if (file.version().empty()) return "";
  std::array<char, 256> sample;
  file.Read(offset + bytes / 2, sample.size(), sample.data());
  return StrCat(file.version(), "+", offset, ":", DigestOf({sample.data(), sample.size()}));
}

}  // namespace

StatusOr<Tensor> TensorReader::Read(const onnx_TensorProto* proto) {
  StatusOr<Tensor> tensor = ReadUnnamed(proto);
  if (!tensor.ok()) return Annotate(tensor.status(), StrCat("tensor '", View(onnx_TensorProto_name(proto)), "'"));
  return tensor;
}

StatusOr<Tensor> TensorReader::ReadUnnamed(const onnx_TensorProto* proto) {
  FRIT_ASSIGN(const DataType dtype, DataTypeFromCode(onnx_TensorProto_data_type(proto)));
  const Span<const int64_t> dims = Repeated(onnx_TensorProto_dims, proto);
  const Shape shape(dims.begin(), dims.end());
  FRIT_TRY(CheckedByteSize(shape, ElementSize(dtype)).status());

  if (onnx_TensorProto_data_location(proto) == onnx_TensorProto_EXTERNAL) return ReadExternal(proto, dtype, shape);
  if (const std::string_view raw = View(onnx_TensorProto_raw_data(proto)); !raw.empty()) {
    if (file_ == nullptr || raw.size() < kMinBorrowedBytes) return FromRawBytes(dtype, shape, raw);
    return FromFile(dtype, shape, file_, raw.data() - skeleton_, raw.size());
  }
  switch (dtype) {
    case kString:
      return FromStrings(shape, Repeated(onnx_TensorProto_string_data, proto));
    case kFloat32:
    case kComplex64:
      return FromField(dtype, shape, Repeated(onnx_TensorProto_float_data, proto));
    case kFloat64:
    case kComplex128:
      return FromField(dtype, shape, Repeated(onnx_TensorProto_double_data, proto));
    case kInt64:
      return FromField(dtype, shape, Repeated(onnx_TensorProto_int64_data, proto));
    case kUint32:
    case kUint64:
      return FromField(dtype, shape, Repeated(onnx_TensorProto_uint64_data, proto));
    default:
      return FromField(dtype, shape, Repeated(onnx_TensorProto_int32_data, proto));
  }
}

// A weight is read as it is packed and dropped just after, so that a model and its packed form are never both resident.
StatusOr<Tensor> TensorReader::FromFile(DataType dtype, const Shape& shape,
                                        const std::shared_ptr<const InputFile>& file, size_t offset,
                                        size_t bytes) const {
  FRIT_TRY(CheckSize(dtype, shape, bytes));
  if (!CanBorrow(dtype, bytes)) {
    FRIT_ASSIGN(const Buffer stored, AllocateHost(bytes));
    file->Read(offset, bytes, stored.get());
    return CopyBytes(dtype, shape, {static_cast<const char*>(stored.get()), bytes});
  }
  const auto load = [=, recycler = recycler_](ThreadPool* pool) -> StatusOr<Buffer> {
    FRIT_ASSIGN(Buffer pages, recycler->Allocate(bytes));
    pool != nullptr ? file->Read(offset, bytes, pages.get(), *pool) : file->Read(offset, bytes, pages.get());
    return pages;
  };
  return Tensor::Lazy(dtype, shape, load, OriginOf(*file, offset, bytes));
}

StatusOr<Tensor> TensorReader::ReadExternal(const onnx_TensorProto* proto, DataType dtype, const Shape& shape) const {
  std::string location;
  uint64_t offset = 0;
  uint64_t length = 0;
  for (const onnx_StringStringEntryProto* entry : Repeated(onnx_TensorProto_external_data, proto)) {
    const std::string_view key = View(onnx_StringStringEntryProto_key(entry));
    const std::string_view value = View(onnx_StringStringEntryProto_value(entry));
    if (key == "location") location = value;
    if (key == "offset" || key == "length") {
      FRIT_REQUIRE(absl::SimpleAtoi(value, key == "offset" ? &offset : &length), "external data has the ", key, " '",
                   value, "', expected a number of bytes");
    }
  }
  if (length == 0) length = StoredBytes(dtype, shape);  // Some writers give zero for a length that they leave open.
  const auto check_range = [&](size_t size) -> Status {
    FRIT_REQUIRE(offset <= size && length <= size - offset, "needs ", length, " bytes from offset ", offset, " of '",
                 location, "', which has only ", size, "; is that file cut short?");
    return OkStatus();
  };
  const auto given = external_files_.find(std::filesystem::path(location).lexically_normal().string());
  if (given != external_files_.end()) {
    FRIT_TRY(check_range(given->second.bytes()));
    return FromRawBytes(dtype, shape, {given->second.data<char>() + offset, static_cast<size_t>(length)});
  }
  FRIT_ASSIGN(const std::shared_ptr<const InputFile> file, external_.Open(location));
  FRIT_TRY(check_range(file->size()));
  return FromFile(dtype, shape, file, offset, length);
}

StatusOr<Tensor> CheckReplacement(const onnx_TensorProto* stored, const Tensor& replacement) {
  FRIT_ASSIGN(const DataType dtype, DataTypeFromCode(onnx_TensorProto_data_type(stored)));
  const Span<const int64_t> dims = Repeated(onnx_TensorProto_dims, stored);
  FRIT_REQUIRE(replacement.dtype() == dtype && std::ranges::equal(replacement.shape(), dims), "the initializer '",
               View(onnx_TensorProto_name(stored)), "' is ", dtype, ToString(dims), ", but its replacement is ",
               replacement.dtype(), ToString(replacement.shape()));
  return replacement;
}

StatusOr<Tensor> TensorReader::Read(const onnx_SparseTensorProto* proto) {
  FRIT_REQUIRE(onnx_SparseTensorProto_has_values(proto) && onnx_SparseTensorProto_has_indices(proto),
               "a sparse tensor lacks its values or its indices");
  FRIT_ASSIGN(const Tensor values, Read(onnx_SparseTensorProto_values(proto)));
  FRIT_ASSIGN(Tensor indices, Read(onnx_SparseTensorProto_indices(proto)));
  FRIT_ASSIGN(indices, indices.Owned());
  const std::string where =
      StrCat("sparse tensor '", View(onnx_TensorProto_name(onnx_SparseTensorProto_values(proto))), "'");
  const Span<const int64_t> dims = Repeated(onnx_SparseTensorProto_dims, proto);
  const size_t width = ElementSize(values.dtype());
  FRIT_ASSIGN(const size_t bytes, CheckedByteSize(dims, width));
  if (bytes > kMaxDensifiedBytes - densified_bytes_)
    return Unsupported(where, " of shape ", ToString(dims), " takes the sparse tensors over their limit of 1 GiB");
  densified_bytes_ += bytes;

  // An index is a position in the flattened tensor, or a row of coordinates.
  const Shape extents = indices.rank() == 2 ? Shape(dims.begin(), dims.end()) : Shape{ElementCount(dims)};
  FRIT_REQUIRE(indices.dtype() == kInt64 && indices.count() == values.count() * extents.size(), where, " with ",
               values.count(), " values has the indices ", indices.dtype(), ToString(indices.shape()));
  FRIT_ASSIGN(Tensor dense, Tensor::Allocate(values.dtype(), Shape(dims.begin(), dims.end())));
  if (values.dtype() != kString) std::memset(dense.mutable_data(), 0, bytes);
  const auto* coordinate = indices.data<int64_t>();
  for (int64_t i = 0; i < values.count(); ++i) {
    int64_t position = 0;
    for (const int64_t extent : extents) {
      FRIT_REQUIRE(*coordinate >= 0 && *coordinate < extent, where, ": index ", *coordinate, " is outside ",
                   ToString(dims));
      position = position * extent + *coordinate++;
    }
    CopyElements(values.dtype(), values.data<char>() + i * width, dense.mutable_data<char>() + position * width, 1);
  }
  return dense;
}

}  // namespace frit
