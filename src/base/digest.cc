#include "src/base/digest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <vector>

#include "src/base/pages.h"
#include "src/base/shape.h"
#include "src/base/thread_pool.h"

namespace frit {

std::string DigestOf(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return StrCat(absl::Hex(hash.high64, absl::kZeroPad16), absl::Hex(hash.low64, absl::kZeroPad16));
}

std::string DigestOf(std::string_view bytes, ThreadPool& pool) {
  std::vector<XXH128_hash_t> pages(CeilDiv(std::ssize(bytes), kHugePage));
  pool.ForEach(std::ssize(pages), [&](int64_t index, int /*worker*/) {
    const std::string_view page = bytes.substr(index * kHugePage, kHugePage);
    pages[index] = XXH3_128bits(page.data(), page.size());
  });
  return DigestOf({reinterpret_cast<const char*>(pages.data()), pages.size() * sizeof(XXH128_hash_t)});
}

}  // namespace frit
