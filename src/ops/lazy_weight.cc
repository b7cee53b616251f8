#include "src/ops/lazy_weight.h"

#include "src/base/memory_account.h"

namespace frit::ops {

Tensor LazyWeight(const Tensor& source, DataType dtype, const Shape& shape, std::string_view recipe,
                  std::function<Status(const Tensor& source, std::byte* target)> fill) {
  const uint64_t bytes = ElementCount(shape) * ElementSize(dtype);
  auto load = [source, bytes, fill = std::move(fill)](ThreadPool* /*pool*/) -> StatusOr<Buffer> {
    const MemoryAccount::Scope uncharged(nullptr);  // As with a weight in a file, whoever keeps it pays.
    FRIT_ASSIGN(const size_t size, CheckedBlockSize(bytes));
    FRIT_ASSIGN(Buffer buffer, AllocateHost(size));
    FRIT_TRY(fill(source, static_cast<std::byte*>(buffer.get())));
    return buffer;
  };
  std::string origin;
  if (!source.origin().empty()) {
    origin = StrCat(recipe, "(", source.dtype(), ToString(source.shape()), source.origin(), ")");
  }
  return Tensor::Lazy(dtype, shape, std::move(load), std::move(origin));
}

}  // namespace frit::ops
