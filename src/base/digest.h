#pragma once

#include <string>
#include <string_view>

namespace frit {

class ThreadPool;

// 32 hexadecimal digits of XXH3-128. Other bytes do not give the same by accident, but the hash is not cryptographic.
std::string DigestOf(std::string_view bytes);
// For bytes that may be many. It differs from the other, and does not depend on the pool.
std::string DigestOf(std::string_view bytes, ThreadPool& pool);

}  // namespace frit
