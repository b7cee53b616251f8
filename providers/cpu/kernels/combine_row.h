#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace frit::cpu {

// to[i] = Combine()(to[i], from[i]), for rows that do not overlap.
template <class T, class Combine>
void CombineRow(const T* from, T* to, int64_t count) {
  int64_t i = 0;
  if constexpr (std::is_floating_point_v<T>) {
    // The fixed length and the copy let the compiler use vectors.
    for (std::array<T, 16 / sizeof(T)> block; i + std::ssize(block) <= count; i += std::ssize(block)) {
      for (size_t j = 0; j < block.size(); ++j) block[j] = Combine()(to[i + j], from[i + j]);
      std::memcpy(to + i, &block, sizeof(block));
    }
  }
  for (; i < count; ++i) to[i] = static_cast<T>(Combine()(to[i], from[i]));
}

}  // namespace frit::cpu
