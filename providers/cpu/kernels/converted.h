#pragma once

#include "src/base/convert.h"
#include "src/provider/kernel.h"

namespace frit::cpu {

// An operand or a result seen as elements of `seen_as`. One of another type passes through scratch memory.
class ConvertedElements {
 public:
  ConvertedElements(PrepareContext& context, const TensorSpec& spec, DataType seen_as)
      : dtype_(spec.dtype),
        seen_as_(seen_as),
        count_(spec.count()),
        scratch_(direct() ? 0 : context.ReserveScratch(count_ * ElementSize(seen_as))) {}

  const std::byte* Read(const RunContext& run, size_t input) const {
    if (direct()) return run.input<std::byte>(input);
    Convert(run, dtype_, run.input<std::byte>(input), seen_as_, run.scratch<std::byte>(scratch_));
    return run.scratch<std::byte>(scratch_);
  }

  // Where to compute the first result, before calling Finish.
  std::byte* Target(const RunContext& run) const {
    return direct() ? run.output<std::byte>(0) : run.scratch<std::byte>(scratch_);
  }
  void Finish(const RunContext& run) const {
    if (!direct()) Convert(run, seen_as_, run.scratch<std::byte>(scratch_), dtype_, run.output<std::byte>(0));
  }

 private:
  bool direct() const { return dtype_ == seen_as_; }
  void Convert(const RunContext& run, DataType from, const std::byte* source, DataType to, std::byte* target) const;

  DataType dtype_;
  DataType seen_as_;
  int64_t count_;
  size_t scratch_;
};

// The same, as elements of T.
template <class T>
class Converted {
 public:
  Converted(PrepareContext& context, const TensorSpec& spec) : elements_(context, spec, kDataTypeOf<T>) {}

  const T* Read(const RunContext& run, size_t input) const {
    return reinterpret_cast<const T*>(elements_.Read(run, input));
  }
  T* Target(const RunContext& run) const { return reinterpret_cast<T*>(elements_.Target(run)); }
  void Finish(const RunContext& run) const { elements_.Finish(run); }

 private:
  ConvertedElements elements_;
};

}  // namespace frit::cpu
