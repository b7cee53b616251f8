#pragma once

#include <iostream>
#include <nlohmann/json.hpp>

namespace frit::cli {

using Json = nlohmann::ordered_json;

// Names come from the model, and may not be UTF-8.
inline void PrintJson(const Json& json) {
  std::cout << json.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
}

// The members of these names in a session's explanation. Each prints nothing if it is empty.
void PrintDevice(const Json& device);
void PrintCounters(const Json& counters);

}  // namespace frit::cli
