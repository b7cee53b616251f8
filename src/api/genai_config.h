#pragma once

#include <nlohmann/json_fwd.hpp>

#include "src/generate/files.h"

// Reads genai_config.json, with which onnxruntime-genai describes a folder. Members that Frit has no use for are passed
// over. Nothing that the file says about sessions, providers or libraries is acted on.
namespace frit::api {

// Sets the graphs' files and aliases from `files.genai_config`.
Status ReadGenaiLayout(generate::Files& files);

// Its settings, under the names and with the meanings that Hugging Face's two files would give them.
StatusOr<nlohmann::json> ReadGenaiSettings(const generate::Files& files);

}  // namespace frit::api
