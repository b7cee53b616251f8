// The C++ headers are standard C++17, even among all the macros of windows.h.

#undef WIN32_LEAN_AND_MEAN
#include <windows.h>

// libstdc++ takes these two away. With MSVC's library they stay, so it comes first and they come back.
#include <algorithm>
#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>
#undef min
#undef max
#define min(a, b) is a macro of windows.h
#define max(a, b) is a macro of windows.h

#include "frit/frit.hpp"
