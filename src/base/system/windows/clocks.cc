// Time on Windows.

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "src/base/system/windows/win32.h"

// mingw-w64's libstdc++ reads the date for its steady clock, so setting the date would stop runs that have a time
// limit. One object of that library holds both clocks, so both are replaced.

std::chrono::steady_clock::time_point std::chrono::steady_clock::now() noexcept {
  LARGE_INTEGER ticks, per_second;
  QueryPerformanceCounter(&ticks);
  QueryPerformanceFrequency(&per_second);
  const auto [whole, rest] = std::lldiv(ticks.QuadPart, per_second.QuadPart);
  return time_point(seconds(whole) + nanoseconds(rest * std::nano::den / per_second.QuadPart));
}

std::chrono::system_clock::time_point std::chrono::system_clock::now() noexcept {
  FILETIME time;
  GetSystemTimePreciseAsFileTime(&time);
  return time_point(frit::os::DateOf(std::bit_cast<LARGE_INTEGER>(time)));
}

namespace frit::os {

// Windows counts hundreds of nanoseconds since 1601. A file system that lacks a date gives zero.
std::chrono::nanoseconds DateOf(LARGE_INTEGER time) {
  constexpr int64_t k1970 = 116'444'736'000'000'000;
  return std::chrono::nanoseconds(std::clamp<int64_t>(time.QuadPart - k1970, 0, INT64_MAX / 100) * 100);
}

// The date of the start, to ten seconds. If it seems to change, that costs a check.
std::string BootFingerprint() {
  using namespace std::chrono_literals;
  return StrCat((std::chrono::system_clock::now().time_since_epoch() - std::chrono::milliseconds(GetTickCount64())) /
                10s);
}

}  // namespace frit::os
