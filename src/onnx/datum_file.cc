#include "src/onnx/datum_file.h"

#include "onnx/onnx-data.upb.h"
#include "src/onnx/tensor_reader.h"

namespace frit {
namespace {

StatusOr<Datum> Read(const onnx_SequenceProto* proto);

StatusOr<Datum> Read(const onnx_TensorProto* proto) {
  FRIT_ASSIGN(const Tensor tensor, TensorReader().Read(proto));
  return Datum(tensor).Owned();
}

StatusOr<Datum> Read(const onnx_MapProto* proto) {
  const Span<const upb_StringView> texts = Repeated(onnx_MapProto_string_keys, proto);
  std::vector<std::string> names(texts.size());
  std::ranges::transform(texts, names.begin(), View);
  Tensor keys = onnx_MapProto_key_type(proto) == static_cast<int>(kString)
                    ? Tensor::Vector<std::string>(names)
                    : Tensor::Vector<int64_t>(Repeated(onnx_MapProto_keys, proto));
  FRIT_REQUIRE(onnx_MapProto_has_values(proto), "a map has no values");
  FRIT_ASSIGN(const Datum list, Read(onnx_MapProto_values(proto)));
  const std::vector<Datum>& items = list.items();
  FRIT_REQUIRE(items.size() == keys.count(), "a map has ", keys.count(), " keys but ", items.size(), " values");
  const DataType dtype = items.empty() ? kFloat32 : items[0].tensor().dtype();
  FRIT_ASSIGN(Tensor values, Tensor::Allocate(dtype, keys.shape()));
  for (size_t i = 0; i < items.size(); ++i) {
    const Tensor& item = items[i].tensor();
    FRIT_REQUIRE(item.defined() && item.dtype() == dtype && item.count() == 1,
                 "a map's values must be scalars of one type");
    CopyElements(dtype, item.data(), values.mutable_data<char>() + i * ElementSize(dtype), 1);
  }
  return Datum::Map(std::move(keys), std::move(values));
}

StatusOr<Datum> Read(const onnx_SequenceProto* proto) {
  std::vector<Datum> items;
  const auto append = [&](auto protos) -> Status {
    for (const auto* item : protos) {
      FRIT_ASSIGN(items.emplace_back(), Read(item));
    }
    return OkStatus();
  };
  FRIT_TRY(append(Repeated(onnx_SequenceProto_tensor_values, proto)));
  FRIT_TRY(append(Repeated(onnx_SequenceProto_sequence_values, proto)));
  FRIT_TRY(append(Repeated(onnx_SequenceProto_map_values, proto)));
  return Datum::Sequence(std::move(items));
}

StatusOr<Datum> Read(const onnx_OptionalProto* proto) {
  if (onnx_OptionalProto_has_tensor_value(proto)) return Read(onnx_OptionalProto_tensor_value(proto));
  if (onnx_OptionalProto_has_sequence_value(proto)) return Read(onnx_OptionalProto_sequence_value(proto));
  if (onnx_OptionalProto_has_map_value(proto)) return Read(onnx_OptionalProto_map_value(proto));
  return Datum();
}

template <class Message>
StatusOr<NamedDatum> ReadNamed(const Message* proto, upb_StringView (*name)(const Message*), std::string_view type) {
  FRIT_REQUIRE(proto != nullptr, "the bytes are not an ONNX ", type);
  FRIT_ASSIGN(Datum datum, Read(proto));
  return NamedDatum{std::string(View(name(proto))), std::move(datum)};
}

}  // namespace

StatusOr<NamedDatum> ParseDatum(std::string_view bytes, const Fact& expected) {
  const Arena arena = NewArena();
  if (expected.optional) {
    return ReadNamed(Parse(onnx_OptionalProto_parse_ex, bytes, arena), onnx_OptionalProto_name, "OptionalProto");
  }
  if (expected.kind == Kind::kSequence) {
    return ReadNamed(Parse(onnx_SequenceProto_parse_ex, bytes, arena), onnx_SequenceProto_name, "SequenceProto");
  }
  if (expected.kind == Kind::kMap) {
    return ReadNamed(Parse(onnx_MapProto_parse_ex, bytes, arena), onnx_MapProto_name, "MapProto");
  }
  return ReadNamed(Parse(onnx_TensorProto_parse_ex, bytes, arena), onnx_TensorProto_name, "TensorProto");
}

}  // namespace frit
