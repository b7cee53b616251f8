#include <bit>
#include <cstring>
#include <string>
#include <string_view>

#include "providers/cpu/kernels/families.h"

namespace frit::cpu {
namespace {

// Up to four bytes, little-endian.
uint32_t Scrambled(std::string_view bytes) {
  uint32_t word = 0;
  std::memcpy(&word, bytes.data(), bytes.size());
  return std::rotl(word * 0xCC9E2D51U, 15) * 0x1B873593U;
}

// MurmurHash3's 32-bit form.
uint32_t Hash(std::string_view key, uint32_t seed) {
  uint32_t hash = seed;
  std::string_view rest = key;
  for (; rest.size() >= 4; rest.remove_prefix(4)) {
    hash = std::rotl(hash ^ Scrambled(rest.substr(0, 4)), 13) * 5 + 0xE6546B64U;
  }
  hash ^= Scrambled(rest) ^ static_cast<uint32_t>(key.size());
  hash = (hash ^ (hash >> 16)) * 0x85EBCA6BU;
  hash = (hash ^ (hash >> 13)) * 0xC2B2AE35U;
  return hash ^ (hash >> 16);
}

// A number is hashed as the bytes that store it.
StatusOr<Step> PrepareMurmurHash(PrepareContext& context) {
  const DataType dtype = context.input(0).dtype;
  const size_t size = ElementSize(dtype);
  const auto seed = static_cast<uint32_t>(context.attributes().GetInt("seed"));
  return [=, count = context.input(0).count()](const RunContext& run) {
    for (int64_t i = 0; i < count; ++i) {
      const std::string_view key = dtype == kString ? std::string_view(run.input<std::string>(0)[i])
                                                    : std::string_view(run.input<char>(0) + i * size, size);
      run.output<uint32_t>(0)[i] = Hash(key, seed);
    }
    return OkStatus();
  };
}

}  // namespace

void AddMurmurHash(KernelTable& table) {
  table.Add("com.microsoft.MurmurHash3", kIndexTypes | kUint32 | kUint64 | kFloat32 | kFloat64 | kString,
            PrepareMurmurHash);
}

}  // namespace frit::cpu
