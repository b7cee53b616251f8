#pragma once

#include <nlohmann/json.hpp>

#include "src/api/handles.h"

namespace frit::api {

using Json = nlohmann::ordered_json;

// Names come from the model, and may not be UTF-8.
inline std::string ToText(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

inline Status ReturnJson(const Json& json, char** result) { return ReturnText(ToText(json), result); }

}  // namespace frit::api
