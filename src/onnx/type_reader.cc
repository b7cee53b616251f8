#include "src/onnx/type_reader.h"

namespace frit {

Dim TypeReader::ReadDim(const onnx_TensorShapeProto_Dimension* dimension) {
  const int64_t extent = onnx_TensorShapeProto_Dimension_dim_value(dimension);
  if (onnx_TensorShapeProto_Dimension_has_dim_value(dimension) && extent >= 0) return extent;
  const auto denoted = denoted_.find(View(onnx_TensorShapeProto_Dimension_denotation(dimension)));
  if (denoted != denoted_.end()) return denoted->second;
  const std::string name(View(onnx_TensorShapeProto_Dimension_dim_param(dimension)));
  // Exporters write these for "any size", without meaning the same size each time.
  if (name.empty() || name == "?" || name == "*" || name == "None" || name == "-1") return Dim::Unknown();
  names_.insert(name);
  if (distinct_dims_ && !dims_.contains(name)) return Dim::Symbol(name);
  return dims_.try_emplace(name, Dim::Symbol(name)).first->second;
}

Declaration TypeReader::Declare(const onnx_TypeProto* type) {
  if (type == nullptr) return {};
  Declaration declaration = {.denotation = std::string(View(onnx_TypeProto_denotation(type)))};
  const auto contain = [&](const onnx_TypeProto* inner) {
    return declaration.contents.emplace_back(Declare(inner)).fact;
  };
  Fact& fact = declaration.fact;
  if (const onnx_TypeProto_Tensor* tensor = onnx_TypeProto_tensor_type(type)) {
    fact.dtype = DataTypeFromCode(onnx_TypeProto_Tensor_elem_type(tensor)).value_or(kUndefined);
    if (const onnx_TensorShapeProto* shape = onnx_TypeProto_Tensor_shape(tensor)) {
      fact.shape.emplace();
      for (const auto* dimension : Repeated(onnx_TensorShapeProto_dim, shape))
        fact.shape->push_back(ReadDim(dimension));
    }
  } else if (const onnx_TypeProto_Optional* optional = onnx_TypeProto_optional_type(type)) {
    fact = contain(onnx_TypeProto_Optional_elem_type(optional));
    fact.optional = true;
    fact.shape.reset();
  } else if (const onnx_TypeProto_Sequence* sequence = onnx_TypeProto_sequence_type(type)) {
    const Fact item = contain(onnx_TypeProto_Sequence_elem_type(sequence));
    fact = {.kind = Kind::kSequence, .dtype = item.kind == Kind::kTensor ? item.dtype : kUndefined};
  } else if (const onnx_TypeProto_Map* map = onnx_TypeProto_map_type(type)) {
    fact = {.kind = Kind::kMap, .dtype = contain(onnx_TypeProto_Map_value_type(map)).dtype};
    declaration.key_dtype = DataTypeFromCode(onnx_TypeProto_Map_key_type(map)).value_or(kUndefined);
  }
  return declaration;
}

HashMap<std::string_view, DataType> DeclaredElementTypes(const onnx_GraphProto* graph) {
  HashMap<std::string_view, DataType> types;
  if (graph == nullptr) return types;
  for (const auto field : {onnx_GraphProto_value_info, onnx_GraphProto_output}) {
    for (const auto* value : Repeated(field, graph)) {
      const DataType dtype = TypeReader().Read(onnx_ValueInfoProto_type(value)).dtype;
      if (dtype != kUndefined) types[View(onnx_ValueInfoProto_name(value))] = dtype;
    }
  }
  return types;
}

}  // namespace frit
