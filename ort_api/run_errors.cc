#include "ort_api/run_errors.h"

#include <algorithm>

#include "ort_api/status.h"

namespace frit::ort {
namespace {

constexpr const char* kTerminated = "Exiting due to terminate flag being set to true.";

// Each gives empty text if it finds no fault.
std::string FaultOf(Port port, const Value& input) {
  if (input.kind() != FRIT_TENSOR || port.kind() != FRIT_TENSOR) return "";
  if (input.dtype() != port.dtype()) return "Unexpected input data type. ";
  if (port.rank() <= 0) return "";
  const std::vector<int64_t> shape = input.shape();
  if (std::ssize(shape) != port.rank()) return "Invalid rank for input: " + port.name() + ". ";
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (port.extent(axis) >= 0 && port.extent(axis) != shape[axis])
      return "Got invalid dimensions for input: " + port.name() + ". ";
  }
  return "";
}

std::string FaultOf(const OrtSession& session, const Inputs& inputs) {
  const std::vector<Port> ports = session.session.inputs();
  for (const auto& [name, input] : inputs) {
    const auto port = std::ranges::find(ports, name, &Port::name);
    if (port == ports.end()) return "Invalid input name: " + name + ". ";
    if (std::string fault = FaultOf(*port, input); !fault.empty()) return fault;
  }
  for (const Port& port : session.inputs) {
    if (!port.is_optional() && !inputs.contains(port.name())) return "Missing Input: " + port.name() + ". ";
  }
  return "";
}

}  // namespace

void RefuseRun(const OrtSession& session, const Inputs& inputs, const Error& error) {
  if (error.code() == FRIT_STOPPED) Refuse(kTerminated, ORT_FAIL);
  if (error.code() != FRIT_INVALID) throw error;
  Refuse(FaultOf(session, inputs) + error.what());
}

void RequireNotTerminated(const OrtRunOptions* options) {
  if (options != nullptr && options->terminate) Refuse(kTerminated, ORT_FAIL);
}

}  // namespace frit::ort
