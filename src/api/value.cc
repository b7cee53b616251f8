#include <algorithm>
#include <cstring>

#include "src/api/devices.h"
#include "src/api/handles.h"

using namespace frit;
using namespace frit::api;

static_assert(FRIT_INT2 == kDataTypeCount - 1 && FRIT_MAP == static_cast<int>(Kind::kMap));

namespace {

struct Lease {
  ~Lease() {
    if (release != nullptr) release(owner);
  }

  void* owner = nullptr;
  void (*release)(void*) = nullptr;
};

// The body of a function that gives one new value.
frit_status* Create(frit_value** value, absl::FunctionRef<StatusOr<frit_value>()> make) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({value}));
    FRIT_ASSIGN(frit_value made, make());
    *value = new frit_value(std::move(made));
    return OkStatus();
  });
}

StatusOr<Shape> ReadShape(const int64_t* shape, size_t rank) {
  if (rank > 0) FRIT_TRY(RequirePointers({shape}));
  return Shape(shape, shape + rank);
}

Status CheckSize(const Tensor& tensor, size_t bytes) {
  FRIT_REQUIRE(bytes == tensor.bytes(), tensor.dtype(), ToString(tensor.shape()), " takes ", tensor.bytes(),
               " bytes, but ", bytes, " were given");
  return OkStatus();
}

DataType TypeOrUndefined(frit_dtype dtype) {
  return static_cast<unsigned>(dtype) < kDataTypeCount ? static_cast<DataType>(dtype) : kUndefined;
}

StatusOr<Tensor> BorrowTensor(std::string_view device, const Tensor& form, const void* data, Buffer lease = nullptr) {
  FRIT_ASSIGN(const Provider* memory, FindDevice(device));
  // To a kernel, a null address means an operand that is left out.
  alignas(kAlignment) static const std::byte nothing{};
  if (form.count() == 0) data = &nothing;
  FRIT_TRY(RequirePointers({data}));
  FRIT_REQUIRE(IsAligned(form.dtype(), data), "borrowed ", form.dtype(),
               " data must be aligned to its element type; frit_value_copy takes any address");
  return Tensor::Borrow(form.dtype(), form.shape(), data, std::move(lease)).On(memory);
}

}  // namespace

StatusOr<Tensor> api::DescribeTensor(frit_dtype dtype, const int64_t* shape, size_t rank) {
  FRIT_ASSIGN(const DataType type, DataTypeFromCode(dtype));
  FRIT_REQUIRE(type != kString, "make a tensor of strings with frit_value_strings");
  FRIT_ASSIGN(Shape extents, ReadShape(shape, rank));
  FRIT_TRY(CheckedByteSize(extents, ElementSize(type)).status());
  return Tensor::Borrow(type, std::move(extents), nullptr);
}

bool api::IsAligned(DataType dtype, const void* data) {
  const size_t alignment = ElementSize(dtype) / (kComplexTypes.contains(dtype) ? 2 : 1);
  return reinterpret_cast<uintptr_t>(data) % alignment == 0;
}

Status api::WrapTensor(std::string_view device, const Tensor& form, const void* data, bool read_only, void* owner,
                       void (*release)(void*), frit_value** value) {
  const auto lease = std::make_shared<Lease>();
  FRIT_ASSIGN(Tensor tensor, BorrowTensor(device, form, data, lease));
  *value = new frit_value{std::move(tensor), read_only ? frit_value::kReadOnly : frit_value::kWritable};
  // The lease takes the owner over only once nothing can fail.
  lease->owner = owner;
  lease->release = release;
  return OkStatus();
}

Status api::RequireKind(const frit_value* value, Kind kind) {
  FRIT_TRY(RequirePointers({value}));
  FRIT_REQUIRE(value->datum.kind() == kind, "the value is a ", Name(value->datum.kind()), ", not a ", Name(kind));
  return OkStatus();
}

Status api::RequireHost(const frit_value* value) {
  FRIT_REQUIRE(value->datum.tensor().device() == nullptr, "the tensor is on ", frit_value_device(value),
               "; copy it to the CPU first");
  return OkStatus();
}

Status api::RequireWritable(const frit_value* value) {
  FRIT_REQUIRE(!frit_value_is_read_only(value), "the tensor is read-only; write to a copy of it");
  return OkStatus();
}

// The names are literals, so they end in a zero byte.
// NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage)
const char* frit_dtype_name(frit_dtype dtype) { return Name(TypeOrUndefined(dtype)).data(); }

size_t frit_dtype_size(frit_dtype dtype) { return dtype == FRIT_STRING ? 0 : ElementSize(TypeOrUndefined(dtype)); }

frit_status* frit_value_borrow(frit_dtype dtype, const int64_t* shape, size_t rank, const void* data, size_t bytes,
                               frit_value** value) {
  return frit_value_borrow_on("cpu", dtype, shape, rank, data, bytes, value);
}

frit_status* frit_value_borrow_on(const char* device, frit_dtype dtype, const int64_t* shape, size_t rank,
                                  const void* data, size_t bytes, frit_value** value) {
  return Create(value, [&]() -> StatusOr<frit_value> {
    FRIT_TRY(RequirePointers({device}));
    FRIT_ASSIGN(const Tensor form, DescribeTensor(dtype, shape, rank));
    FRIT_TRY(CheckSize(form, bytes));
    FRIT_ASSIGN(Tensor tensor, BorrowTensor(device, form, data));
    return frit_value{std::move(tensor), frit_value::kLent};
  });
}

frit_status* frit_value_wrap(const char* device, frit_dtype dtype, const int64_t* shape, size_t rank, const void* data,
                             size_t bytes, int read_only, void* owner, void (*release)(void*), frit_value** value) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({device, value}));
    FRIT_ASSIGN(const Tensor form, DescribeTensor(dtype, shape, rank));
    FRIT_TRY(CheckSize(form, bytes));
    return WrapTensor(device, form, data, read_only != 0, owner, release, value);
  });
}

frit_status* frit_value_copy(frit_dtype dtype, const int64_t* shape, size_t rank, const void* data, size_t bytes,
                             frit_value** value) {
  return Create(value, [&]() -> StatusOr<frit_value> {
    FRIT_ASSIGN(const Tensor form, DescribeTensor(dtype, shape, rank));
    FRIT_TRY(CheckSize(form, bytes));
    if (bytes > 0) FRIT_TRY(RequirePointers({data}));
    FRIT_ASSIGN(Tensor copy, Tensor::Borrow(form.dtype(), form.shape(), data).Clone());
    return frit_value{std::move(copy), frit_value::kWritable};
  });
}

frit_status* frit_value_allocate(const char* device, frit_dtype dtype, const int64_t* shape, size_t rank,
                                 frit_value** value) {
  return Create(value, [&]() -> StatusOr<frit_value> {
    FRIT_TRY(RequirePointers({device}));
    FRIT_ASSIGN(const Provider* memory, FindDevice(device));
    FRIT_ASSIGN(const Tensor form, DescribeTensor(dtype, shape, rank));
    FRIT_ASSIGN(Buffer buffer, memory == nullptr ? AllocateHost(form.bytes()) : memory->Allocate(form.bytes()));
    return frit_value{Tensor::Share(form.dtype(), form.shape(), std::move(buffer)).On(memory), frit_value::kWritable};
  });
}

frit_status* frit_value_assign(const frit_value* target, const frit_value* source) {
  return Guard([&] {
    FRIT_TRY(RequireKind(target, Kind::kTensor));
    FRIT_TRY(RequireKind(source, Kind::kTensor));
    FRIT_TRY(RequireWritable(target));
    const Tensor& to = target->datum.tensor();
    const Tensor& from = source->datum.tensor();
    FRIT_REQUIRE(from.dtype() != kString, "strings cannot be assigned");
    FRIT_REQUIRE(from.dtype() == to.dtype() && from.shape() == to.shape(), from.dtype(), ToString(from.shape()),
                 " does not fit a tensor of ", to.dtype(), ToString(to.shape()));
    return Transfer(from, to);
  });
}

frit_status* frit_value_strings(const int64_t* shape, size_t rank, const char* const* strings, const size_t* lengths,
                                size_t count, frit_value** value) {
  return Create(value, [&]() -> StatusOr<frit_value> {
    FRIT_ASSIGN(Shape extents, ReadShape(shape, rank));
    FRIT_ASSIGN(const size_t expected, CheckedByteSize(extents, 1));
    FRIT_REQUIRE(count == expected, ToString(extents), " holds ", expected, " strings, but ", count, " were given");
    FRIT_ASSIGN(Tensor tensor, Tensor::Allocate(kString, std::move(extents)));
    for (size_t i = 0; i < count; ++i) {
      FRIT_REQUIRE(strings && strings[i], "string ", i, " is NULL");
      tensor.mutable_data<std::string>()[i].assign(strings[i], lengths ? lengths[i] : std::strlen(strings[i]));
    }
    return frit_value{std::move(tensor), frit_value::kWritable};
  });
}

frit_status* frit_value_sequence(const frit_value* const* items, size_t count, frit_value** value) {
  return Create(value, [&]() -> StatusOr<frit_value> {
    std::vector<Datum> data;
    frit_value::Access access = frit_value::kWritable;
    for (size_t i = 0; i < count; ++i) {
      FRIT_REQUIRE(items && items[i], "item ", i, " is NULL");
      FRIT_TRY(RequireHost(items[i]));
      data.push_back(items[i]->datum);
      access = std::min(access, items[i]->access);
      FRIT_REQUIRE(data[i].kind() == data[0].kind() && data[i].tensor().dtype() == data[0].tensor().dtype(), "item ", i,
                   " of the sequence has another type than item 0");
    }
    return frit_value{Datum::Sequence(std::move(data)), access};
  });
}

frit_status* frit_value_map(const frit_value* keys, const frit_value* values, frit_value** value) {
  return Create(value, [&]() -> StatusOr<frit_value> {
    FRIT_TRY(RequireKind(keys, Kind::kTensor));
    FRIT_TRY(RequireKind(values, Kind::kTensor));
    FRIT_TRY(RequireHost(keys));
    FRIT_TRY(RequireHost(values));
    const Tensor& k = keys->datum.tensor();
    const Tensor& v = values->datum.tensor();
    FRIT_REQUIRE(k.rank() == 1 && k.shape() == v.shape(), "a map takes two vectors of one length, not ",
                 ToString(k.shape()), " and ", ToString(v.shape()));
    FRIT_REQUIRE(k.dtype() == kInt64 || k.dtype() == kString, "a map's keys are int64 or string, not ", k.dtype());
    return frit_value{Datum::Map(k, v), std::min(keys->access, values->access)};
  });
}

frit_status* frit_value_none(frit_value** value) {
  return Create(value, [] { return frit_value(); });
}

frit_status* frit_value_convert(const frit_value* source, frit_dtype dtype, frit_value** value) {
  return Create(value, [&]() -> StatusOr<frit_value> {
    FRIT_TRY(RequireKind(source, Kind::kTensor));
    FRIT_TRY(RequireHost(source));
    FRIT_ASSIGN(const DataType type, DataTypeFromCode(dtype));
    FRIT_ASSIGN(Tensor result, source->datum.tensor().To(type));
    FRIT_ASSIGN(result, result.Owned());
    return frit_value::Sharing(std::move(result), source->access);
  });
}

void frit_value_free(frit_value* value) { delete value; }

frit_kind frit_value_kind(const frit_value* value) { return static_cast<frit_kind>(value->datum.kind()); }

size_t frit_value_count(const frit_value* value) {
  const Datum& datum = value->datum;
  switch (datum.kind()) {
    case Kind::kTensor:
      return datum.tensor().count();
    case Kind::kSequence:
      return datum.items().size();
    case Kind::kMap:
      return datum.map_keys().count();
    case Kind::kNone:
      break;
  }
  return 0;
}

frit_dtype frit_value_dtype(const frit_value* value) { return static_cast<frit_dtype>(value->datum.tensor().dtype()); }

size_t frit_value_rank(const frit_value* value) { return value->datum.tensor().rank(); }

const int64_t* frit_value_shape(const frit_value* value) { return value->datum.tensor().shape().data(); }

const void* frit_value_data(const frit_value* value) {
  const Tensor& tensor = value->datum.tensor();
  return tensor.dtype() == kString ? nullptr : tensor.data();
}

const char* frit_value_device(const frit_value* value) { return DeviceName(value->datum.tensor().device()); }

int frit_value_is_shared(const frit_value* value) { return value->datum.tensor().shared(); }

int frit_value_is_read_only(const frit_value* value) {
  return value->access == frit_value::kReadOnly && value->datum.tensor().shared();
}

const char* frit_value_string(const frit_value* value, size_t index, size_t* length) {
  const Tensor& tensor = value->datum.tensor();
  if (tensor.dtype() != kString || index >= frit_value_count(value)) return nullptr;
  const std::string& text = tensor.data<std::string>()[index];
  if (length) *length = text.size();
  return text.c_str();
}

frit_status* frit_value_item(const frit_value* sequence, size_t index, frit_value** item) {
  return Create(item, [&]() -> StatusOr<frit_value> {
    FRIT_TRY(RequireKind(sequence, Kind::kSequence));
    const std::vector<Datum>& items = sequence->datum.items();
    FRIT_REQUIRE(index < items.size(), "there is no item ", index, " in a sequence of ", items.size());
    return frit_value{items[index], sequence->access};
  });
}

frit_status* frit_value_entries(const frit_value* map, frit_value** keys, frit_value** values) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({keys, values}));
    FRIT_TRY(RequireKind(map, Kind::kMap));
    auto first = std::make_unique<frit_value>(map->datum.map_keys(), map->access);
    *values = new frit_value{map->datum.map_values(), map->access};
    *keys = first.release();
    return OkStatus();
  });
}
