#pragma once

#include <string_view>

namespace frit {

// A Conv that has this attribute must add up its products as they are, so that sums of whole numbers are exact.
inline constexpr std::string_view kExactSums = "frit.exact_sums";

}  // namespace frit
