#include "src/base/tensor.h"

#include <atomic>
#include <cstring>
#include <memory>
#include <mutex>
#include <new>

#include "src/base/convert.h"
#include "src/base/headroom.h"
#include "src/base/memory_account.h"
#include "src/base/thread_pool.h"

namespace frit {
namespace {

StatusOr<Buffer> AllocateStrings(size_t count) {
  struct Strings {
    Strings(Buffer memory, size_t count) : memory(std::move(memory)), count(count) {
      std::uninitialized_default_construct_n(first(), count);
    }
    Strings(const Strings&) = delete;
    ~Strings() { std::destroy_n(first(), count); }
    std::string* first() const { return static_cast<std::string*>(memory.get()); }

    Buffer memory;
    size_t count;
  };
  FRIT_ASSIGN(Buffer memory, AllocateHost(count * sizeof(std::string)));
  const auto strings = std::make_shared<Strings>(std::move(memory), count);
  return Buffer(strings, strings->first());
}

// A weight in a model's bytes may start anywhere.
void ConvertUnaligned(const Tensor& source, DataType dtype, void* target) {
  std::vector<std::byte> aligned;
  if (source.borrowed()) aligned.assign(source.data<std::byte>(), source.data<std::byte>() + source.bytes());
  ConvertElements(source.dtype(), source.borrowed() ? aligned.data() : source.data(), dtype, target, source.count());
}

}  // namespace

class Tensor::Loader {
 public:
  Loader(std::function<StatusOr<Buffer>(ThreadPool*)> load, std::string origin)
      : load_(std::move(load)), origin_(std::move(origin)) {}

  Status Load(ThreadPool* pool) {
    if (loaded_) return OkStatus();
    const std::scoped_lock lock(mutex_);
    if (loaded_) return OkStatus();
    FRIT_ASSIGN(buffer_, load_(pool));
    loaded_ = true;
    return OkStatus();
  }

  // Gives a copy that is not kept here.
  StatusOr<Buffer> LoadCopy() const { return load_(nullptr); }

  bool loaded() const { return loaded_; }
  const Buffer& buffer() const { return buffer_; }
  std::string_view origin() const { return origin_; }

 private:
  const std::function<StatusOr<Buffer>(ThreadPool*)> load_;
  const std::string origin_;
  std::mutex mutex_;
  std::atomic<bool> loaded_ = false;
  Buffer buffer_;
};

StatusOr<Tensor> Tensor::Allocate(DataType dtype, Shape shape) {
  FRIT_ASSIGN(const size_t bytes, CheckedByteSize(shape, ElementSize(dtype)));
  FRIT_ASSIGN(Buffer buffer, dtype == kString ? AllocateStrings(ElementCount(shape)) : AllocateHost(bytes));
  return Share(dtype, std::move(shape), std::move(buffer));
}

Tensor Tensor::AllocateSmall(DataType dtype, Shape shape) {
  StatusOr<Tensor> tensor = Allocate(dtype, std::move(shape));
  if (!tensor.ok()) throw std::bad_alloc();
  return *std::move(tensor);
}

Tensor Tensor::Share(DataType dtype, Shape shape, Buffer buffer) {
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.shape_ = std::move(shape);
  tensor.data_ = buffer.get();
  tensor.owner_ = std::move(buffer);
  return tensor;
}

Tensor Tensor::Borrow(DataType dtype, Shape shape, const void* data, Buffer lease) {
  Tensor tensor = Share(dtype, std::move(shape), std::move(lease));
  tensor.data_ = const_cast<void*>(data);
  tensor.borrowed_ = true;
  return tensor;
}

Tensor Tensor::Lazy(DataType dtype, Shape shape, std::function<StatusOr<Buffer>(ThreadPool*)> load,
                    std::string origin) {
  Tensor tensor =
      Borrow(dtype, std::move(shape), nullptr, std::make_shared<Loader>(std::move(load), std::move(origin)));
  tensor.lazy_ = true;
  return tensor;
}

std::string_view Tensor::origin() const { return lazy_ ? static_cast<const Loader*>(owner_.get())->origin() : ""; }

const void* Tensor::LoadedData() const {
  auto* loader = static_cast<Loader*>(owner_.get());
  if (!loader->Load(nullptr).ok()) throw std::bad_alloc();
  return loader->buffer().get();
}

Tensor Tensor::Scalar(double value, DataType dtype) {
  Tensor tensor = AllocateSmall(dtype, {});
  std::memset(tensor.data_, 0, tensor.bytes());
  ConvertElements(kFloat64, &value, dtype, tensor.data_, 1);
  return tensor;
}

Tensor Tensor::Reshaped(Shape shape) const {
  Tensor tensor = *this;
  tensor.shape_ = std::move(shape);
  return tensor;
}

StatusOr<Tensor> Tensor::Clone() const {
  if (const auto* loader = static_cast<const Loader*>(owner_.get()); lazy_ && !loader->loaded()) {
    FRIT_ASSIGN(Buffer buffer, MemoryAccount::Charge(Memory::kHost, bytes(), [&] { return loader->LoadCopy(); }));
    return Share(dtype_, shape_, std::move(buffer));
  }
  FRIT_ASSIGN(Tensor copy, Allocate(dtype_, shape_));
  CopyElements(dtype_, data(), copy.data_, count());
  return copy;
}

StatusOr<Tensor> Tensor::Owned(ThreadPool* pool) const {
  if (!borrowed_) return *this;
  if (lazy_) {
    auto* loader = static_cast<Loader*>(owner_.get());
    FRIT_ASSIGN(Buffer buffer, MemoryAccount::Charge(Memory::kHost, bytes(), [&]() -> StatusOr<Buffer> {
                  FRIT_TRY(loader->Load(pool));
                  return loader->buffer();
                }));
    return Share(dtype_, shape_, std::move(buffer));
  }
  if (pool == nullptr) return Clone();
  FRIT_ASSIGN(Tensor copy, Allocate(dtype_, shape_));
  const auto width = static_cast<int64_t>(ElementSize(dtype_));
  pool->ForRanges(count(), width, [&](int64_t begin, int64_t end, int /*worker*/) {
    CopyElements(dtype_, data<std::byte>() + begin * width, copy.mutable_data<std::byte>() + begin * width,
                 end - begin);
  });
  return copy;
}

StatusOr<Tensor> Tensor::To(DataType dtype) const {
  if (dtype == dtype_) return *this;
  if (!kConvertibleTypes.contains(dtype_) || !kConvertibleTypes.contains(dtype)) {
    return Unsupported("cannot convert ", dtype_, " to ", dtype);
  }
  FRIT_ASSIGN(const Tensor aligned, Owned());
  FRIT_ASSIGN(Tensor result, Allocate(dtype, shape_));
  ConvertElements(dtype_, aligned.data_, dtype, result.data_, count());
  return result;
}

std::vector<double> Tensor::ToDoubles() const {
  std::vector<double> values(count());
  ConvertUnaligned(*this, kFloat64, values.data());
  return values;
}

Shape Tensor::ToInts() const {
  Shape values(count());
  ConvertUnaligned(*this, kInt64, values.data());
  return values;
}

bool operator==(const Tensor& a, const Tensor& b) {
  if (a.dtype_ != b.dtype_ || a.shape_ != b.shape_) return false;
  if (a.count() == 0 || a.data() == b.data()) return true;
  if (a.dtype_ == kString) return a.values<std::string>() == b.values<std::string>();
  return std::memcmp(a.data(), b.data(), a.bytes()) == 0;
}

void CopyElements(DataType dtype, const void* source, void* target, int64_t count) {
  if (dtype == kString) {
    for (int64_t i = 0; i < count; ++i) {
      const std::string& text = static_cast<const std::string*>(source)[i];
      CheckHeadroomForText(text.size());
      static_cast<std::string*>(target)[i] = text;
    }
  } else if (count > 0) {
    std::memcpy(target, source, count * ElementSize(dtype));
  }
}

}  // namespace frit
