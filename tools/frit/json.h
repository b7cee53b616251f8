#pragma once

#include <iostream>
#include <nlohmann/json.hpp>

namespace frit::cli {

using Json = nlohmann::ordered_json;

// Names come from the model, and may not be UTF-8.
inline void PrintJson(const Json& json) {
  std::cout << json.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
}

// The member of that name in a session's explanation. Prints nothing if it is empty.
void PrintCounters(const Json& counters);

}  // namespace frit::cli
