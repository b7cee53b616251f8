#include "ort_api/operators/shape_inference.h"

#include <list>

#include "ort_api/entry.h"
#include "ort_api/operators/attribute.h"
#include "ort_api/operators/entries.h"
#include "ort_api/table.h"
#include "ort_api/type_info.h"

struct OrtShapeInferContext {
  frit::Node node;
  // The entries take the context as constant.
  mutable std::vector<OrtTensorTypeAndShapeInfo> inputs, outputs;
  mutable std::list<OrtOpAttr> attributes;
};

namespace frit::ort {
namespace {

// What the library's own function says of each output, if it has one.
std::vector<OrtTensorTypeAndShapeInfo> AskLibrary(const Definition& definition, Node node) {
  OrtShapeInferContext context = {.node = node, .outputs = std::vector<OrtTensorTypeAndShapeInfo>(node.output_count())};
  if (definition.infer == nullptr) return context.outputs;
  bool has_ranks = true;
  for (size_t i = 0; i < node.input_count(); ++i) {
    const std::optional<Port> input = node.input(i);
    context.inputs.push_back(input ? OrtTypeInfo::Of(*input).tensor : OrtTensorTypeAndShapeInfo());
    has_ranks &= !input || input->rank() >= 0;
  }
  // ONNX Runtime goes on after a failure. To a library, an input of unknown rank looks like a scalar.
  OrtStatus* failure = definition.infer(definition.op, &context);
  for (OrtTensorTypeAndShapeInfo& output : context.outputs) output.has_shape &= has_ranks && failure == nullptr;
  Api().ReleaseStatus(failure);
  return context.outputs;
}

// An output of any type takes that of the last input of any type, as in ONNX Runtime.
frit_dtype GenericType(const Parameters& inputs, Node node) {
  frit_dtype dtype = FRIT_UNDEFINED;
  for (size_t i = 0; i < node.input_count(); ++i) {
    if (inputs.IsMixed(i)) return FRIT_UNDEFINED;
    if (node.input(i) && inputs.at(i).dtype == FRIT_UNDEFINED) dtype = node.input(i)->dtype();
  }
  return dtype;
}

}  // namespace

std::vector<OutputDescription> InferOutputs(const Definition& definition, Node node) {
  const std::vector<OrtTensorTypeAndShapeInfo> inferred = AskLibrary(definition, node);
  std::vector<OutputDescription> outputs(node.output_count());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!node.output(i)) continue;
    const frit_dtype declared = node.output(i)->dtype();
    frit_dtype dtype = definition.outputs.at(i).dtype;
    if (dtype == FRIT_UNDEFINED) {
      dtype = ToDtype(inferred[i].type);
      if (dtype == FRIT_UNDEFINED && !definition.outputs.IsMixed(i)) dtype = GenericType(definition.inputs, node);
      if (dtype == FRIT_UNDEFINED) dtype = declared;
      // The kernel may write either type, and one of them could overflow the tensor.
      if (declared != FRIT_UNDEFINED && declared != dtype) {
        Refuse("output " + std::to_string(i) + " is " + frit_dtype_name(dtype) + ", but the model declares it as " +
               frit_dtype_name(declared));
      }
    }
    outputs[i] = {dtype, inferred[i].has_shape ? std::optional(inferred[i].shape) : std::nullopt, inferred[i].names};
  }
  return outputs;
}

void AddShapeInference(OrtApi& api) {
  using Context = const OrtShapeInferContext&;
  using Info = OrtTensorTypeAndShapeInfo;
  Serve(api.ShapeInferContext_GetInputCount, [](Context context, size_t& out) { out = context.inputs.size(); });
  Serve(api.ShapeInferContext_GetInputTypeShape, [](Context context, size_t index, Info*& out) {
    Require(index < context.inputs.size(), "the input's index is out of range");
    out = &context.inputs[index];
  });
  Serve(api.ShapeInferContext_GetAttribute, [](Context context, const std::string& name, const OrtOpAttr*& out) {
    std::optional<OrtOpAttr> attribute = OrtOpAttr::Of(context.node, name);
    if (!attribute) Refuse("the node has no attribute '" + name + "'");
    out = &context.attributes.emplace_back(*std::move(attribute));
  });
  Serve(api.ShapeInferContext_SetOutputTypeShape, [](Context context, size_t index, const Info& info) {
    Require(index < context.outputs.size(), "the output's index is out of range");
    Info& output = context.outputs[index] = info;
    // The C++ header gives a named dimension an extent of its own invention.
    for (size_t axis = 0; axis < output.shape.size(); ++axis) {
      if (!output.names[axis].empty()) output.shape[axis] = -1;
    }
  });
}

}  // namespace frit::ort
