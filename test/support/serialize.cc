#include <onnx/defs/parser.h>

#include <stdexcept>

#include "test/support/serialize.h"

namespace frit::test {

std::string SerializeWhole(const std::string& text) {
  onnx::ModelProto model;
  const onnx::Common::Status status = onnx::OnnxParser::Parse(model, text.c_str());
  if (!status.IsOK()) throw std::runtime_error(status.ErrorMessage());
  return model.SerializeAsString();
}

}  // namespace frit::test
