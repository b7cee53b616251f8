#include "tools/frit/check/sketch.h"

#include <cmath>
#include <functional>
#include <numeric>

namespace frit::cli {
namespace {

// Protobuf's wire format, in which a message is its fields one after another. The fields' numbers are onnx.proto's.
std::string Varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

std::string Integer(int field, int64_t value) { return Varint(field << 3) + Varint(value); }

std::string Float(int field, float value) {
  return Varint(field << 3 | 5).append(reinterpret_cast<const char*>(&value), sizeof(value));
}

// Or a message.
std::string Text(int field, std::string_view bytes) {
  return (Varint(field << 3 | 2) + Varint(bytes.size())).append(bytes);
}

std::string Integers(int field, const Ints& values) {
  std::string bytes;
  for (const int64_t value : values) bytes += Integer(field, value);
  return bytes;
}

std::string AttributeProto(const Attribute& attribute) {
  constexpr int kType = 20;
  const std::string name = Text(1, attribute.name);
  if (const auto* f = std::get_if<float>(&attribute.value)) return name + Float(2, *f) + Integer(kType, 1);
  if (const auto* i = std::get_if<int64_t>(&attribute.value)) return name + Integer(3, *i) + Integer(kType, 2);
  if (const auto* s = std::get_if<std::string>(&attribute.value)) return name + Text(4, *s) + Integer(kType, 3);
  return name + Integers(8, std::get<Ints>(attribute.value)) + Integer(kType, 7);
}

std::string TensorProto(const std::string& name, const Value& tensor) {
  const size_t bytes = tensor.count() * frit_dtype_size(tensor.dtype());
  return Integers(1, tensor.shape()) + Integer(2, tensor.dtype()) + Text(8, name) +
         Text(9, {static_cast<const char*>(tensor.data()), bytes});
}

std::string ValueInfoProto(const std::string& name, frit_dtype dtype, const Ints& shape) {
  std::string dims;
  for (const int64_t extent : shape) {
    dims += Text(1, extent < 0 ? Text(2, "n" + std::to_string(-extent)) : Integer(1, extent));
  }
  return Text(1, name) + Text(2, Text(1, Integer(1, dtype) + Text(2, dims)));
}

std::string OperatorSetIdProto(std::string_view domain, int version) { return Text(1, domain) + Integer(2, version); }

// Of a GraphProto, and of a ModelProto.
constexpr int kNode = 1, kInitializer = 5, kInput = 11, kOutput = 12;
constexpr int kIrVersion = 1, kGraph = 7, kOpsetImport = 8;

}  // namespace

Sketch::Name Sketch::Input(const Ints& shape, double scale) { return AddInput({shape, FRIT_UNDEFINED, -scale, scale}); }

Sketch::Name Sketch::IntegerInput(frit_dtype dtype, const Ints& shape, int limit) {
  return AddInput({shape, dtype, 0, 1.0 * limit});
}

Sketch::Name Sketch::Weight(const Ints& shape, double scale) {
  return AddConstant(Draw({shape, FRIT_UNDEFINED, -scale, scale}, random_));
}

Sketch::Name Sketch::IntegerWeight(frit_dtype dtype, const Ints& shape, int least, int limit) {
  return AddConstant(Draw({shape, dtype, 1.0 * least, 1.0 * limit}, random_));
}

Sketch::Name Sketch::OpenInput(const Name& name, const Ints& shape, frit_dtype dtype) {
  graph_ += Text(kInput, ValueInfoProto(name, dtype == FRIT_UNDEFINED ? stored_ : dtype, shape));
  return name;
}

Sketch::Name Sketch::Constant(const Ints& shape, const std::vector<double>& elements, frit_dtype dtype) {
  return AddConstant(Tensor(shape, elements, dtype));
}

Sketch::Name Sketch::List(const Ints& elements) {
  return AddConstant(Value::Borrow(elements.data(), {std::ssize(elements)}));
}

Sketch::Name Sketch::Op(const std::string& op, const Names& inputs, const Attributes& attributes) {
  return Op(op, inputs, attributes, {NewName()})[0];
}

Sketch::Names Sketch::Op(const std::string& op, const Names& inputs, const Attributes& attributes,
                         const Names& results) {
  std::string node;
  for (const Name& input : inputs) {
    node += Text(1, input);
    std::erase(unread_, input);
  }
  for (const Name& result : results) {
    node += Text(2, result);
    unread_.push_back(result);
  }
  const size_t dot = op.rfind('.');
  node += dot == std::string::npos ? Text(4, op) : Text(4, op.substr(dot + 1)) + Text(7, op.substr(0, dot));
  for (const Attribute& attribute : attributes) node += Text(5, AttributeProto(attribute));
  graph_ += Text(kNode, node);
  return results;
}

std::string Sketch::Serialize() const {
  std::string graph = graph_;
  for (const Name& name : unread_) graph += Text(kOutput, Text(1, name));
  return Integer(kIrVersion, 10) + Text(kGraph, graph) + Text(kOpsetImport, OperatorSetIdProto("", 24)) +
         Text(kOpsetImport, OperatorSetIdProto("com.microsoft", 1));
}

Inputs Sketch::Feeds(uint32_t seed) const {
  std::mt19937 random(seed);
  Inputs feeds;
  for (const auto& [name, distribution] : inputs_) feeds.emplace(name, Draw(distribution, random));
  return feeds;
}

Sketch::Name Sketch::AddInput(const Distribution& distribution) {
  inputs_.emplace_back(OpenInput(NewName(), distribution.shape, distribution.dtype), distribution);
  return inputs_.back().first;
}

Sketch::Name Sketch::AddConstant(const Value& tensor) {
  Name name = NewName();
  graph_ += Text(kInitializer, TensorProto(name, tensor));
  return name;
}

Value Sketch::Tensor(const Ints& shape, const std::vector<double>& elements, frit_dtype dtype) const {
  const Value wide = Value::Copy(elements.data(), shape);
  return dtype == FRIT_UNDEFINED ? wide.To(rounded_).To(stored_) : wide.To(dtype);
}

Value Sketch::Draw(const Distribution& distribution, std::mt19937& random) const {
  const auto& [shape, dtype, least, limit] = distribution;
  std::vector<double> elements(std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies()));
  for (double& element : elements) {
    // The standard's own distributions differ from one library to the next.
    element = least + (limit - least) * 0x1p-32 * static_cast<double>(random());
    if (dtype != FRIT_UNDEFINED) element = std::floor(element);
  }
  return Tensor(shape, elements, dtype);
}

}  // namespace frit::cli
