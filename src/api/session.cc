#include <iterator>

#include "src/api/handles.h"

using namespace frit;
using namespace frit::api;

namespace {

std::vector<frit_port> Describe(const std::vector<Port>& ports, const Model::Metadata& metadata) {
  std::vector<frit_port> result;
  result.reserve(ports.size());
  for (const Port& port : ports) result.emplace_back(port, metadata.declarations.at(port.name));
  return result;
}

Status Open(ModelSource source, const frit_options& options, frit_session** session) {
  auto handle = std::make_unique<frit_session>();
  handle->ops = options.ops;
  std::unique_ptr<SessionProfile> profile;
  if (options.profile_prefix) profile = std::make_unique<SessionProfile>(*options.profile_prefix);
  FRIT_ASSIGN(handle->session, Session::Load(std::move(source), options.ForSession()));
  handle->inputs = Describe(handle->session->inputs(), handle->session->metadata());
  handle->outputs = Describe(handle->session->outputs(), handle->session->metadata());
  if (profile != nullptr) profile->Loaded();
  handle->profile = std::move(profile);
  *session = handle.release();
  return OkStatus();
}

}  // namespace

frit_port::frit_port(Port described, const Declaration& declared)
    : port(std::move(described)), type(port.fact.ToString()), declaration(&declared) {
  for (const Dim& dim : port.fact.shape.value_or(Dims())) {
    const std::string text = dim.ToString();
    dim_names.push_back(dim.is_constant() || text.find('?') != std::string::npos ? "" : text);
  }
  if (declared.fact.kind != port.fact.kind || declared.fact.optional != port.fact.optional) return;
  for (const Declaration& inner : declared.contents) contents.emplace_back(Port{port.name, inner.fact}, inner);
}

frit_status* frit_session_load(const char* path, const frit_options* options, frit_session** session) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({path, session}));
    const frit_options& chosen = OrDefaults(options);
    return Open(ModelSource::OfFile(path, chosen.ForImport()), chosen, session);
  });
}

frit_status* frit_session_load_bytes(const void* bytes, size_t size, const char* folder, const frit_options* options,
                                     frit_session** session) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({session}));
    FRIT_ASSIGN(ModelSource source, OrDefaults(options).SourceOf(bytes, size, folder));
    return Open(std::move(source), OrDefaults(options), session);
  });
}

void frit_session_free(frit_session* session) {
  if (session != nullptr && session->profile != nullptr)
    frit_status_free(Guard([&] { return session->profile->End().status(); }));
  delete session;
}

frit_status* frit_session_end_profiling(const frit_session* session, char** path) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({session, path}));
    FRIT_ASSIGN(const std::string written, session->profile != nullptr ? session->profile->End() : std::string());
    return ReturnText(written, path);
  });
}

uint64_t frit_session_profiling_start(const frit_session* session) {
  return session->profile != nullptr ? session->profile->start_nanoseconds() : 0;
}

size_t frit_session_host_bytes(const frit_session* session) { return session->session->account().used(Memory::kHost); }

size_t frit_session_device_bytes(const frit_session* session) {
  return session->session->account().used(Memory::kDevice);
}

frit_status* frit_session_trim(const frit_session* session) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({session}));
    Status status = session->session->Synchronize();
    session->session->account().Trim();
    return status;
  });
}

size_t frit_session_input_count(const frit_session* session) { return session->inputs.size(); }

size_t frit_session_output_count(const frit_session* session) { return session->outputs.size(); }

const frit_port* frit_session_input(const frit_session* session, size_t index) {
  return index < session->inputs.size() ? &session->inputs[index] : nullptr;
}

const frit_port* frit_session_output(const frit_session* session, size_t index) {
  return index < session->outputs.size() ? &session->outputs[index] : nullptr;
}

const char* frit_port_name(const frit_port* port) { return port->port.name.c_str(); }

const char* frit_port_type(const frit_port* port) { return port->type.c_str(); }

frit_kind frit_port_kind(const frit_port* port) { return static_cast<frit_kind>(port->port.fact.kind); }

frit_dtype frit_port_dtype(const frit_port* port) { return static_cast<frit_dtype>(port->port.fact.dtype); }

int frit_port_is_optional(const frit_port* port) { return port->port.fact.optional; }

int frit_port_has_default(const frit_port* port) { return port->port.default_value.defined(); }

const frit_port* frit_port_contents(const frit_port* port) {
  return port->contents.empty() ? nullptr : port->contents.data();
}

frit_dtype frit_port_key_dtype(const frit_port* port) { return static_cast<frit_dtype>(port->declaration->key_dtype); }

const char* frit_port_denotation(const frit_port* port) { return port->declaration->denotation.c_str(); }

int frit_port_rank(const frit_port* port) {
  return port->port.fact.shape ? static_cast<int>(port->dim_names.size()) : -1;
}

int64_t frit_port_extent(const frit_port* port, size_t axis) {
  if (axis >= port->dim_names.size()) return -1;
  const Dim& dim = (*port->port.fact.shape)[axis];
  return dim.is_constant() ? dim.value() : -1;
}

const char* frit_port_dim_name(const frit_port* port, size_t axis) {
  return axis < port->dim_names.size() ? port->dim_names[axis].c_str() : "";
}

const char* frit_session_field(const frit_session* session, frit_field field) {
  const Model::Metadata& metadata = session->session->metadata();
  switch (field) {
    case FRIT_PRODUCER_NAME:
      return metadata.producer_name.c_str();
    case FRIT_PRODUCER_VERSION:
      return metadata.producer_version.c_str();
    case FRIT_GRAPH_NAME:
      return metadata.graph_name.c_str();
    case FRIT_DOMAIN:
      return metadata.domain.c_str();
    case FRIT_DESCRIPTION:
      return metadata.description.c_str();
    case FRIT_GRAPH_DESCRIPTION:
      return metadata.graph_description.c_str();
  }
  return "";
}

int64_t frit_session_model_version(const frit_session* session) { return session->session->metadata().version; }

const char* frit_session_property_key(const frit_session* session, size_t index) {
  const auto& properties = session->session->metadata().properties;
  return index < properties.size() ? std::next(properties.begin(), index)->first.c_str() : nullptr;
}

const char* frit_session_property(const frit_session* session, const char* key) {
  // A scan, because a lookup would allocate, and an accessor cannot fail.
  for (const auto& [name, value] : session->session->metadata().properties) {
    if (key && name == key) return value.c_str();
  }
  return nullptr;
}
