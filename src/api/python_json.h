#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "src/base/status.h"

namespace frit::api {

// Parses a JSON object as Python writes it, which may hold Infinity and NaN. The first becomes a number too large for
// a float, and the second a string, so that nothing takes it for a number. A failure gives the line and the cause.
// The result is no ordered_json, which copies its members as it grows, recursing as deep as they nest.
StatusOr<nlohmann::json> ParseJsonObject(std::string text);

// The same from a file. An empty path gives an empty object.
StatusOr<nlohmann::json> ReadJsonObject(const std::string& path);

}  // namespace frit::api
