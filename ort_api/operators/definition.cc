#include "ort_api/operators/definition.h"

#include <algorithm>

#include "ort_api/element_type.h"
#include "ort_api/status.h"

namespace frit::ort {
namespace {

// The versions of the API from which an OrtCustomOp has these members.
constexpr uint32_t kWithOptional = 8;
constexpr uint32_t kWithVariadic = 14;
constexpr uint32_t kWithStatus = 16;
constexpr uint32_t kWithShapesAndVersions = 17;

// The members that describe the inputs, or the outputs.
struct Getters {
  decltype(&OrtCustomOp::GetInputTypeCount) count;
  decltype(&OrtCustomOp::GetInputType) type;
  decltype(&OrtCustomOp::GetInputCharacteristic) characteristic;
  decltype(&OrtCustomOp::GetVariadicInputMinArity) min_arity, homogeneity;
};
constexpr Getters kInputs = {&OrtCustomOp::GetInputTypeCount, &OrtCustomOp::GetInputType,
                             &OrtCustomOp::GetInputCharacteristic, &OrtCustomOp::GetVariadicInputMinArity,
                             &OrtCustomOp::GetVariadicInputHomogeneity};
constexpr Getters kOutputs = {&OrtCustomOp::GetOutputTypeCount, &OrtCustomOp::GetOutputType,
                              &OrtCustomOp::GetOutputCharacteristic, &OrtCustomOp::GetVariadicOutputMinArity,
                              &OrtCustomOp::GetVariadicOutputHomogeneity};

Parameters Read(const OrtCustomOp& op, const Getters& get) {
  Parameters parameters;
  const size_t count = (op.*get.count)(&op);
  for (size_t i = 0; i < count; ++i) {
    const auto characteristic = op.version >= kWithOptional ? (op.*get.characteristic)(&op, i) : INPUT_OUTPUT_REQUIRED;
    parameters.list.push_back({ToDtype((op.*get.type)(&op, i)), characteristic == INPUT_OUTPUT_OPTIONAL});
    if (op.version < kWithVariadic || characteristic != INPUT_OUTPUT_VARIADIC) continue;
    if (i + 1 < count) Refuse(std::string("only the last input or output of ") + op.GetName(&op) + " may be variadic");
    parameters.is_variadic = true;
    parameters.is_homogeneous = (op.*get.homogeneity)(&op) != 0;
    parameters.min_arity = std::max(0, (op.*get.min_arity)(&op));
  }
  return parameters;
}

// `what` is "input" or "output".
std::string CheckArity(const Parameters& parameters, const std::string& what, size_t count,
                       const std::function<bool(size_t)>& is_present) {
  const size_t single = parameters.list.size() - (parameters.is_variadic ? 1 : 0);
  const std::string has = "it has " + std::to_string(count) + " " + what + "s, expected ";
  if (!parameters.is_variadic && count > single) return has + "at most " + std::to_string(single);
  if (parameters.is_variadic && parameters.min_arity > 0 && count < single + parameters.min_arity)
    return has + "at least " + std::to_string(single + parameters.min_arity);
  for (size_t i = 0; i < single; ++i) {
    if (!parameters.list[i].is_optional && !is_present(i)) return what + " " + std::to_string(i) + " is missing";
  }
  return "";
}

std::string CheckTypes(const Parameters& parameters, Node node) {
  frit_dtype shared = FRIT_UNDEFINED;  // Of a homogeneous variadic input.
  for (size_t i = 0; i < node.input_count(); ++i) {
    const std::optional<Port> input = node.input(i);
    if (!input) continue;
    const std::string is = "input " + std::to_string(i) + " is " + input->type() + ", expected ";
    if (input->kind() != FRIT_TENSOR || input->is_optional()) return is + "a tensor";
    const frit_dtype expected = shared != FRIT_UNDEFINED ? shared : parameters.at(i).dtype;
    if (expected != FRIT_UNDEFINED && input->dtype() != expected) return is + frit_dtype_name(expected);
    if (i + 1 >= parameters.list.size() && !parameters.IsMixed(i)) shared = input->dtype();
  }
  return "";
}

}  // namespace

Definition::Definition(const OrtCustomOp& op) : op(&op), inputs(Read(op, kInputs)), outputs(Read(op, kOutputs)) {
  if (op.version >= kWithStatus) {
    create = op.CreateKernelV2;
    compute = op.KernelComputeV2;
  }
  if (op.version >= kWithShapesAndVersions) {
    infer = op.InferOutputShapeFn;
    if (op.GetStartVersion != nullptr) first_version = op.GetStartVersion(&op);
    if (op.GetEndVersion != nullptr) last_version = op.GetEndVersion(&op);
  }
}

std::string Definition::Mismatch(Node node) const {
  if (node.version() < first_version || node.version() > last_version) {
    return "the model imports version " + std::to_string(node.version()) + " of the domain, expected " +
           (node.version() < first_version ? std::to_string(first_version) + " or later"
                                           : std::to_string(last_version) + " or earlier");
  }
  std::string reason = CheckArity(inputs, "input", node.input_count(), [&](size_t i) { return !!node.input(i); });
  if (reason.empty())
    reason = CheckArity(outputs, "output", node.output_count(), [&](size_t i) { return !!node.output(i); });
  return reason.empty() ? CheckTypes(inputs, node) : reason;
}

const Definition& CustomOperator::Select(Node node) const {
  std::string reasons;
  for (const Definition& definition : definitions) {
    const std::string reason = definition.Mismatch(node);
    if (reason.empty()) return definition;
    if (reasons.find(reason) == std::string::npos) reasons += (reasons.empty() ? "" : "; or ") + reason;
  }
  Refuse("the operator's library has no kernel for it: " + reasons);
}

}  // namespace frit::ort
