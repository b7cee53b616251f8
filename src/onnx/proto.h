#pragma once

#include <memory>
#include <new>
#include <string_view>

#include "onnx/onnx-ml.upb.h"
#include "src/base/shape.h"

// Small bridges from upb's C types.
namespace frit {

inline std::string_view View(upb_StringView text) { return {text.data, text.size}; }

// A repeated field: Repeated(onnx_GraphProto_node, graph).
template <class T, class Message>
Span<const T> Repeated(const T* (*field)(const Message*, size_t*), const Message* message) {
  size_t size = 0;
  const T* items = field(message, &size);
  return {items, size};
}

using Arena = std::unique_ptr<upb_Arena, decltype(&upb_Arena_Free)>;

inline Arena NewArena() { return {upb_Arena_New(), upb_Arena_Free}; }

// Strings and bytes in the result point into `bytes`. Null if the bytes are not such a message.
template <class Message>
const Message* Parse(Message* (*parse)(const char*, size_t, const upb_ExtensionRegistry*, int, upb_Arena*),
                     std::string_view bytes, const Arena& arena) {
  if (arena == nullptr) throw std::bad_alloc();
  return parse(bytes.data(), bytes.size(), nullptr, kUpb_DecodeOption_AliasString, arena.get());
}

}  // namespace frit
