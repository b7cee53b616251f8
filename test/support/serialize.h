#pragma once

#include <string>

namespace frit::test {

// The file of a model in ONNX's text syntax, with its header. Throws if that does not parse.
std::string SerializeWhole(const std::string& text);

}  // namespace frit::test
