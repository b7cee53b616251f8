#include "src/onnx/export.h"

#include <filesystem>

#include "src/base/atomic_file.h"
#include "src/base/input_file.h"
#include "src/base/paths.h"
#include "src/onnx/graph_writer.h"

namespace frit {
namespace {

namespace fs = std::filesystem;

// Smaller tensors may be shapes, which shape inference reads only from the model itself.
constexpr size_t kMinExternalBytes = 1024;
// So that a reader can map each weight.
constexpr size_t kPageBytes = 4096;

Status RefuseToReplaceSource(const InputFiles& sources, const std::string& path) {
  for (const std::string& file : sources.paths()) {
    FRIT_REQUIRE(!AreSameFile(file, path), "cannot write ", path,
                 ": the model is read from that file; choose another name");
  }
  return OkStatus();
}

void SetEntry(ProtoWriter& writer, onnx_StringStringEntryProto* entry, std::string_view key, std::string_view value) {
  onnx_StringStringEntryProto_set_key(ProtoWriter::Must(entry), writer.Text(key));
  onnx_StringStringEntryProto_set_value(entry, writer.Text(value));
}

void SetMetadata(ProtoWriter& writer, onnx_ModelProto* proto, const Model::Metadata& metadata) {
  onnx_ModelProto_set_producer_name(proto, writer.Text(metadata.producer_name));
  onnx_ModelProto_set_producer_version(proto, writer.Text(metadata.producer_version));
  onnx_ModelProto_set_domain(proto, writer.Text(metadata.domain));
  onnx_ModelProto_set_doc_string(proto, writer.Text(metadata.description));
  onnx_ModelProto_set_model_version(proto, metadata.version);
  for (const auto& [key, value] : metadata.properties) {
    SetEntry(writer, onnx_ModelProto_add_metadata_props(proto, writer.arena()), key, value);
  }
}

Status StoreOutside(ProtoWriter& writer, const GraphWriter::Weight& weight, const std::string& location,
                    AtomicFile& file) {
  // A weight that is still in its file passes through, so that the model need not fit in memory.
  FRIT_ASSIGN(const Tensor tensor, weight.tensor.borrowed() ? weight.tensor.Clone() : weight.tensor);
  const std::string_view bytes = writer.StoredBytes(tensor);
  FRIT_TRY(file.Append(std::string(RoundUp(file.size(), kPageBytes) - file.size(), '\0')));
  writer.SetTypeAndShape(weight.proto, weight.tensor);
  onnx_TensorProto_set_data_location(weight.proto, onnx_TensorProto_EXTERNAL);
  SetEntry(writer, onnx_TensorProto_add_external_data(weight.proto, writer.arena()), "location", location);
  SetEntry(writer, onnx_TensorProto_add_external_data(weight.proto, writer.arena()), "offset", StrCat(file.size()));
  SetEntry(writer, onnx_TensorProto_add_external_data(weight.proto, writer.arena()), "length", StrCat(bytes.size()));
  return file.Append(bytes);
}

// What precedes a field of this many bytes in protobuf's encoding.
std::string FieldHeader(int number, size_t size) {
  constexpr int kLengthDelimited = 2;
  std::string header(1, static_cast<char>(number << 3 | kLengthDelimited));
  for (; size >= 0x80; size >>= 7) header += static_cast<char>(size | 0x80);
  return header + static_cast<char>(size);
}

// Encoding a message takes over three times its size. So the weights are taken out of it, and their elements go to the
// file from where they lie.
Status WriteModel(GraphWriter& writer, onnx_ModelProto* proto, AtomicFile& file) {
  constexpr int kGraph = 7, kInitializer = 5, kRawData = 9;
  std::vector<std::pair<std::string, std::string_view>> initializers;  // What precedes the elements, and those.
  size_t initializer_bytes = 0;
  for (const auto& [field, tensor] : writer.weights()) {
    const bool is_raw = onnx_TensorProto_has_raw_data(field);
    const std::string_view elements = View(onnx_TensorProto_raw_data(field));
    onnx_TensorProto_clear_raw_data(field);
    FRIT_ASSIGN(const std::string_view rest, writer.Encode(onnx_TensorProto_serialize, field));
    std::string head = StrCat(rest, is_raw ? FieldHeader(kRawData, elements.size()) : "");
    head.insert(0, FieldHeader(kInitializer, head.size() + elements.size()));
    initializer_bytes += head.size() + elements.size();
    initializers.emplace_back(std::move(head), elements);
  }
  onnx_GraphProto* graph = onnx_ModelProto_mutable_graph(proto, writer.arena());
  onnx_GraphProto_clear_initializer(graph);
  onnx_ModelProto_clear_graph(proto);
  FRIT_ASSIGN(const std::string_view nodes, writer.Encode(onnx_GraphProto_serialize, graph));
  FRIT_ASSIGN(const std::string_view rest, writer.Encode(onnx_ModelProto_serialize, proto));
  FRIT_TRY(file.Append(StrCat(rest, FieldHeader(kGraph, nodes.size() + initializer_bytes), nodes)));
  if (file.size() + initializer_bytes > kMaxProtoBytes)
    return Unsupported("the data is too large for one protobuf message");
  for (const auto& [head, elements] : initializers) {
    FRIT_TRY(file.Append(head));
    FRIT_TRY(file.Append(elements));
  }
  return OkStatus();
}

}  // namespace

Status CheckExportPath(const Model& model, const std::string& path) {
  if (model.source.files != nullptr) FRIT_TRY(RefuseToReplaceSource(*model.source.files, path));
  return AtomicFile(path).Append("");
}

Status ExportFile(Model& model, const std::string& path, const ExportOptions& options) {
  const InputFiles none;
  const InputFiles& sources = model.source.files != nullptr ? *model.source.files : none;
  FRIT_TRY(RefuseToReplaceSource(sources, path));
  GraphWriter writer(model, options.keeps_contrib_ops);
  FRIT_ASSIGN(onnx_ModelProto * proto, writer.Write(options.guards_inputs));
  SetMetadata(writer, proto, model.metadata);

  size_t total = 0;
  for (const auto& [field, tensor] : writer.weights()) total += CeilDiv(tensor.count() * StoredBits(tensor.dtype()), 8);
  const bool is_external = total > options.max_embedded_bytes;
  const std::string data_path = path + ".data";
  if (is_external) FRIT_TRY(RefuseToReplaceSource(sources, data_path));
  AtomicFile data(data_path, /*sibling=*/path);
  for (const GraphWriter::Weight& weight : writer.weights()) {
    if (is_external && weight.tensor.dtype() != kString && weight.tensor.bytes() >= kMinExternalBytes) {
      FRIT_TRY(StoreOutside(writer, weight, fs::path(data_path).filename().string(), data));
    } else {
      writer.SetTensor(weight.proto, weight.tensor);
    }
  }

  AtomicFile file(path);
  FRIT_TRY(WriteModel(writer, proto, file));
  FRIT_TRY(sources.CheckUnchanged());
  if (options.bytes_written != nullptr) *options.bytes_written = file.size() + data.size();
  if (is_external) {
    // Two renames are not one, and an older model must never be left pointing into the new weights.
    os::Remove(path);
    FRIT_TRY(data.Commit());
  }
  return file.Commit();
}

}  // namespace frit
