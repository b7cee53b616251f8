#pragma once

#include <memory>
#include <string_view>

#include "ort_api/memory_info.h"

namespace frit::ort {

// Frit's own. It lasts as long as the process, so that tensors may outlive the handle that made them.
OrtAllocator& AllocatorOf(const OrtMemoryInfo& memory = {});

// Gives its memory back to the allocator, unless it is released to the caller first.
struct Deallocate {
  void operator()(void* memory) const { allocator->Free(allocator, memory); }

  OrtAllocator* allocator;
};
template <class T>
using Allocated = std::unique_ptr<T, Deallocate>;

// Null for no bytes.
void* AllocateBytes(OrtAllocator& allocator, size_t bytes);

template <class T>
Allocated<T> Allocate(OrtAllocator& allocator, size_t count) {
  return {static_cast<T*>(AllocateBytes(allocator, count * sizeof(T))),
          {&allocator}};  // NOLINT(bugprone-sizeof-expression)
}

Allocated<char> CopyText(OrtAllocator& allocator, std::string_view text);

}  // namespace frit::ort
