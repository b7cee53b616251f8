#pragma once

#include <onnxruntime_c_api.h>

#include <array>

namespace frit::ort {

// The tables only grow, so one of each serves every version.
inline constexpr uint32_t kNewestVersion = 32;

using Entry = OrtStatus* (*)() noexcept;
using SpareEntries = std::array<Entry, 128>;

// A binding that is newer than the header reads, and may call, entries past the end of the header's table. So every
// table that is given out is the start of one of these.
template <class Known>
struct Table {
  static Table Around(const Known& api) { return reinterpret_cast<const Table&>(api); }

  Known api;
  SpareEntries spare;
};

const OrtApiBase& ApiBase();
const OrtApi& Api();

}  // namespace frit::ort
