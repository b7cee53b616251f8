// CreateOp and InvokeOp, by which a custom kernel calls a standard operator. Each is a model of one node.

#include <map>
#include <mutex>

#include "ort_api/entry.h"
#include "ort_api/operators/attribute.h"
#include "ort_api/operators/entries.h"

using namespace frit;
using namespace frit::ort;

struct OrtOp {
  std::string node;   // A NodeProto without its inputs and outputs.
  std::string opset;  // An OperatorSetIdProto.
  size_t input_count, output_count;
  // By the inputs' element types, which only a call tells.
  mutable std::map<std::vector<frit_dtype>, Session> sessions;
  mutable std::mutex mutex;
};

namespace {

// Protobuf's wire format, in which a message is its fields one after another. The numbers are those of onnx.proto.
std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes += static_cast<char>(value);
}
std::string Number(int field, int64_t value) { return Varint(field << 3) + Varint(value); }
std::string Bytes(int field, std::string_view bytes) {
  return (Varint(field << 3 | 2) + Varint(bytes.size())).append(bytes);
}
std::string Float(int field, const float& value) {
  return Varint(field << 3 | 5).append(reinterpret_cast<const char*>(&value), sizeof(value));
}

std::string AttributeProto(const OrtOpAttr& attribute) {
  Require(attribute.type != ORT_OP_ATTR_TENSOR, "CreateOp takes no tensor as an attribute");
  const Value& value = attribute.value;
  // ONNX's code for the type: float, int, string, and five more for a list. Its field's number is one more.
  const int type = (value.dtype() == FRIT_FLOAT32 ? 1
                    : value.dtype() == FRIT_INT64 ? 2
                                                  : 3) +
                   (value.shape().empty() ? 0 : 5);
  std::string proto = Bytes(1, attribute.name) + Number(20, type);
  for (size_t i = 0; i < value.count(); ++i) {
    proto += value.dtype() == FRIT_FLOAT32 ? Float(type + 1, value.data<float>()[i])
             : value.dtype() == FRIT_INT64 ? Number(type + 1, value.data<int64_t>()[i])
                                           : Bytes(type + 1, value.string(i));
  }
  return proto;
}

std::string InputName(size_t index) { return "input " + std::to_string(index); }

// An input of undefined type is left out.
std::string ModelProto(const OrtOp& op, const std::vector<frit_dtype>& inputs) {
  std::string node = op.node;
  std::string ports;
  for (size_t i = 0; i < inputs.size(); ++i) {
    node += Bytes(1, inputs[i] != FRIT_UNDEFINED ? InputName(i) : "");
    if (inputs[i] != FRIT_UNDEFINED)
      ports += Bytes(11, Bytes(1, InputName(i)) + Bytes(2, Bytes(1, Number(1, inputs[i]))));
  }
  for (size_t i = 0; i < op.output_count; ++i) {
    const std::string name = "output " + std::to_string(i);
    node += Bytes(2, name);
    ports += Bytes(12, Bytes(1, name));
  }
  constexpr int kIrVersion = 10;
  return Number(1, kIrVersion) + Bytes(7, Bytes(1, node) + ports) + Bytes(8, op.opset);
}

Session SessionFor(const OrtOp& op, const std::vector<frit_dtype>& inputs) {
  const std::scoped_lock lock(op.mutex);
  if (const auto known = op.sessions.find(inputs); known != op.sessions.end()) return known->second;
  const Session session = Session::FromBytes(ModelProto(op, inputs), Options().SetThreads(1));
  return op.sessions.emplace(inputs, session).first->second;
}

void Invoke(const OrtOp& op, std::span<const OrtValue* const> inputs, std::span<OrtValue* const> outputs) {
  Require(inputs.size() == op.input_count && outputs.size() == op.output_count,
          "the operator was created for another number of inputs or outputs");
  std::vector<frit_dtype> types(inputs.size(), FRIT_UNDEFINED);
  Inputs feeds;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == nullptr) continue;
    types[i] = inputs[i]->AsTensor().dtype;
    feeds.emplace(InputName(i), inputs[i]->ToFrit());
  }
  const std::vector<Value> results = SessionFor(op, types).Run(feeds);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] != nullptr) outputs[i]->AsTensor().Assign(OrtValue::From(results[i]).AsTensor());
  }
}

}  // namespace

void frit::ort::AddStandaloneOperators(OrtApi& api) {
  Serve(api.CreateOp,
        [](const OrtKernelInfo* /*info*/, const std::string& name, const std::string& domain, int version,
           const char** /*type_names*/, const ElementType* /*types*/, int /*type_count*/,
           const OrtOpAttr* const* attributes, int attribute_count, int input_count, int output_count, OrtOp*& out) {
          Require(attribute_count >= 0 && input_count >= 0 && output_count >= 0, "a count is negative");
          std::string node = Bytes(4, name) + Bytes(7, domain);
          for (const OrtOpAttr* attribute : Items(attributes, attribute_count))
            node += Bytes(5, AttributeProto(*Required(attribute)));
          out = new OrtOp{node, Bytes(1, domain) + Number(2, version), static_cast<size_t>(input_count),
                          static_cast<size_t>(output_count)};
        });
  Serve(api.InvokeOp, [](const OrtKernelContext* /*context*/, const OrtOp& op, const OrtValue* const* inputs,
                         int input_count, OrtValue* const* outputs,
                         int output_count) { Invoke(op, Items(inputs, input_count), Items(outputs, output_count)); });
  ServeRelease(api.ReleaseOp);
}
