#include "src/onnx/import.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "src/graph/fixed_extents.h"
#include "src/onnx/graph_reader.h"
#include "src/onnx/notes.h"
#include "src/onnx/skeleton.h"
#include "src/onnx/transcript.h"
#include "src/onnx/type_reader.h"

namespace frit {
namespace {

// Says what a file is instead, when it is one of those that people mistake for a model.
Status NotAModel(std::string_view bytes) {
  if (bytes.empty()) return Invalid("the model is empty");
  // Its first eight bytes are a length, and so may look like any of the others.
  if (bytes.size() > 10 && bytes.substr(8, 2) == "{\"" && bytes[7] == '\0')
    return Invalid("this is a safetensors file; export the model to ONNX first");
  if (bytes.size() > 8 && bytes.substr(4, 4) == "ORTM")
    return Invalid("this is ONNX Runtime's own .ort format; give the .onnx file that it was converted from");
  if (bytes.starts_with("version https://git-lfs"))
    return Invalid("this is a Git LFS pointer; run `git lfs pull` to fetch the model");
  if (absl::StripLeadingAsciiWhitespace(bytes).starts_with('<'))
    return Invalid("this is a web page, not a model; download the raw file");
  if (bytes.starts_with("PK") || bytes.starts_with("\x80"))
    return Invalid("this is a zip archive or a PyTorch file; export it to ONNX first");
  if (bytes.size() > std::numeric_limits<int32_t>::max())
    return Invalid("a model over 2 GB must keep its weights as external data");
  return Invalid("this is not an ONNX model, or it is damaged or cut short");
}

Model::Metadata ReadMetadata(const onnx_ModelProto* proto) {
  Model::Metadata metadata{
      .producer_name = std::string(View(onnx_ModelProto_producer_name(proto))),
      .producer_version = std::string(View(onnx_ModelProto_producer_version(proto))),
      .graph_name = std::string(View(onnx_GraphProto_name(onnx_ModelProto_graph(proto)))),
      .domain = std::string(View(onnx_ModelProto_domain(proto))),
      .description = std::string(View(onnx_ModelProto_doc_string(proto))),
      .graph_description = std::string(View(onnx_GraphProto_doc_string(onnx_ModelProto_graph(proto)))),
      .version = onnx_ModelProto_model_version(proto),
  };
  for (const auto* entry : Repeated(onnx_ModelProto_metadata_props, proto)) {
    metadata.properties.emplace(View(onnx_StringStringEntryProto_key(entry)),
                                View(onnx_StringStringEntryProto_value(entry)));
  }
  return metadata;
}

Model::Source ReadSource(const onnx_ModelProto* proto, const Arena& arena) {
  Model::Source source;
  for (const auto* opset : Repeated(onnx_ModelProto_opset_import, proto)) {
    source.opsets.emplace(View(onnx_OperatorSetIdProto_domain(opset)), onnx_OperatorSetIdProto_version(opset));
  }
  for (const auto ports : {onnx_GraphProto_input, onnx_GraphProto_output}) {
    for (const auto* port : Repeated(ports, onnx_ModelProto_graph(proto))) {
      const onnx_TypeProto* type = onnx_ValueInfoProto_type(port);
      if (type == nullptr || onnx_TypeProto_has_tensor_type(type)) continue;
      upb_StringView bytes{};
      bytes.data = onnx_TypeProto_serialize(type, arena.get(), &bytes.size);
      if (bytes.size > 0) source.container_types.emplace(View(onnx_ValueInfoProto_name(port)), View(bytes));
    }
  }
  return source;
}

// Declares the inputs and outputs, and moves the initializers that are only defaults out of `constants`.
Status ReadSignature(const onnx_ModelProto* proto, const ImportOptions& options, GraphReader::Initializers& constants,
                     Model& model) {
  TypeReader types(options.loosening.distinct_dims);
  for (const auto& [name, extent] : options.named_overrides) types.Fix(name, extent);
  for (const auto& [denotation, extent] : options.denoted_overrides) types.FixDenoted(denotation, extent);
  const auto declare = [&](const onnx_ValueInfoProto* port) {
    Declaration& declaration = model.metadata.declarations[std::string(View(onnx_ValueInfoProto_name(port)))];
    declaration = types.Declare(onnx_ValueInfoProto_type(port));
    return declaration.fact;
  };
  for (const auto& [name, extent] : options.dims) {
    FRIT_REQUIRE(extent >= 0, "dimension '", name, "' cannot be ", extent);
    types.Fix(name, extent);
  }
  const HashMap<std::string_view, Tensor> stored(constants.begin(), constants.end());
  const onnx_GraphProto* graph = onnx_ModelProto_graph(proto);
  for (const auto* input : Repeated(onnx_GraphProto_input, graph)) {
    const std::string name(View(onnx_ValueInfoProto_name(input)));
    if (const auto initializer = stored.find(name); initializer != stored.end()) {
      // Before IR version 4 every weight had to be listed as an input.
      if (onnx_ModelProto_ir_version(proto) < 4) continue;
      FRIT_ASSIGN(model.defaults[name], initializer->second.Owned());
    }
    Fact fact = declare(input);
    if (const auto rank = options.loosening.ranks.find(name); rank != options.loosening.ranks.end()) {
      std::ranges::generate(fact.shape.emplace(rank->second), Dim::Unknown);
    }
    if (options.loosening.any_ranks && fact.shape && fact.shape->empty()) {
      fact.shape.reset();
      model.source.loosened_scalars.insert(name);
    }
    FRIT_REQUIRE(fact.kind != Kind::kTensor || fact.dtype != kUndefined, "input '", name, "' declares no element type");
    FRIT_TRY(Annotate(CheckFixedExtents(fact), StrCat("input '", name, "'")));
    model.graph->AddInput(name, fact);
  }
  std::erase_if(constants, [&](const auto& constant) { return model.defaults.contains(std::string(constant.first)); });
  for (const auto& [name, extent] : options.dims) {
    FRIT_REQUIRE(types.names().contains(name), "no input has a dimension named '", name,
                 "'; the model has: ", types.names().empty() ? "none" : absl::StrJoin(types.names(), ", "));
  }
  for (const auto* output : Repeated(onnx_GraphProto_output, graph)) model.declared_outputs.push_back(declare(output));
  return OkStatus();
}

void FinishTranscript(Transcript& transcript, const onnx_ModelProto* proto, const Model& model) {
  transcript.Close(*model.graph);
  ImportedModel& imported = transcript.model;
  imported.ir_version = onnx_ModelProto_ir_version(proto);
  for (const auto& [domain, version] : model.source.opsets)
    imported.opsets[domain == "ai.onnx" ? "" : domain] = version;
  imported.graph_name = model.metadata.graph_name;
  imported.producer_name = model.metadata.producer_name;
  imported.properties = model.metadata.properties;
}

// Strings and bytes in the result point into `bytes`.
StatusOr<const onnx_ModelProto*> ParseModel(std::string_view bytes, const Arena& arena) {
  // A body lies three messages below its graph, and a declared type a few below that.
  const int options = kUpb_DecodeOption_AliasString | upb_DecodeOptions_MaxDepth(3 * GraphReader::kMaxDepth + 16);
  onnx_ModelProto* proto = arena == nullptr ? nullptr : onnx_ModelProto_new(arena.get());
  const upb_DecodeStatus status = proto == nullptr
                                      ? kUpb_DecodeStatus_OutOfMemory
                                      : upb_Decode(bytes.data(), bytes.size(), reinterpret_cast<upb_Message*>(proto),
                                                   &onnx__ModelProto_msg_init, nullptr, options, arena.get());
  if (status == kUpb_DecodeStatus_OutOfMemory)
    return absl::ResourceExhaustedError("there is no memory to read the model");
  if (status == kUpb_DecodeStatus_MaxDepthExceeded)
    return Unsupported("bodies or types nest over ", GraphReader::kMaxDepth, " deep");
  if (status != kUpb_DecodeStatus_Ok || !onnx_ModelProto_has_graph(proto)) return NotAModel(bytes);
  return proto;
}

StatusOr<Model> Import(std::string_view bytes, TensorReader tensors, const ImportOptions& options) {
  const Arena arena = NewArena();
  FRIT_ASSIGN(const onnx_ModelProto* proto, ParseModel(bytes, arena));
  FRIT_REQUIRE(onnx_ModelProto_ir_version(proto) < 3 || !Repeated(onnx_ModelProto_opset_import, proto).empty(),
               "the model names no opset; is it cut short?");

  tensors.set_external_files(options.external_files);
  const auto transcript = options.transcribes ? std::make_shared<Transcript>() : nullptr;
  GraphReader reader(proto, *options.ops, tensors, transcript.get());
  FRIT_TRY(reader.CheckOperators());
  Model model{.graph = std::make_unique<Graph>(*options.ops), .metadata = ReadMetadata(proto)};
  model.source = ReadSource(proto, arena);
  FRIT_ASSIGN(GraphReader::Initializers constants,
              reader.ReadInitializers(onnx_ModelProto_graph(proto), options.initializers));
  FRIT_TRY(ReadSignature(proto, options, constants, model));
  FRIT_TRY(reader.ReadMainGraph(constants, *model.graph));
  ReadNotes(model);
  if (transcript != nullptr) FinishTranscript(*(model.transcript = transcript), proto, model);
  return model;
}

std::shared_ptr<InputFiles> FilesOf(const ImportOptions& options) {
  return options.files != nullptr ? options.files : std::make_shared<InputFiles>();
}

}  // namespace

StatusOr<Model> ImportFile(const std::string& path, const ImportOptions& options) {
  const std::shared_ptr<InputFiles> files = FilesOf(options);
  FRIT_ASSIGN(const std::shared_ptr<const InputFile> file, files->Open(path, [](const auto&) { return OkStatus(); }));
  FRIT_ASSIGN(const Buffer skeleton, ReadSkeleton(*file));
  const auto* start = static_cast<const char*>(skeleton.get());
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  const ExternalData external(*files, folder.empty() ? "." : folder.string(), file.get());
  StatusOr<Model> model = Import({start, file->size()}, TensorReader(external, file, start), options);
  FRIT_TRY(files->CheckUnchanged());
  if (!model.ok()) return Annotate(model.status(), path);
  model->source.files = files;
  if (model->transcript != nullptr) model->transcript->model.path = os::Absolute(path).string();
  return model;
}

StatusOr<Model> ImportBytes(std::string_view bytes, const std::string& folder, const ImportOptions& options) {
  const std::shared_ptr<InputFiles> files = FilesOf(options);
  FRIT_ASSIGN(Model model, Import(bytes, TensorReader(ExternalData(*files, folder, nullptr)), options));
  model.source.files = files;
  return model;
}

}  // namespace frit
