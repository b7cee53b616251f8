#include "src/api/handles.h"
#include "src/api/npy.h"
#include "src/base/atomic_file.h"
#include "src/base/paths.h"
#include "src/onnx/datum_file.h"
#include "src/onnx/serialize_datum.h"

using namespace frit;
using namespace frit::api;

namespace {

StatusOr<NamedDatum> Parse(std::string_view path, std::string_view bytes, const Fact& expected) {
  FRIT_REQUIRE(!bytes.starts_with("PK\3\4"), "this is a zip archive such as .npz; save each array as .npy");
  if (!path.ends_with(".npy") && !bytes.starts_with(kNpyMagic)) {
    StatusOr<NamedDatum> parsed = ParseDatum(bytes, expected);
    FRIT_REQUIRE(parsed.ok() || path.ends_with(".pb"), "this is neither a NumPy .npy file nor an ONNX .pb file");
    return parsed;
  }
  FRIT_ASSIGN(Tensor tensor, ParseNpy(bytes));
  return NamedDatum{"", std::move(tensor)};
}

StatusOr<std::string> Serialize(std::string_view path, const Datum& datum) {
  if (path.ends_with(".pb")) return SerializeDatum(datum);
  FRIT_REQUIRE(path.ends_with(".npy"), "the file's name must end in .npy or .pb");
  if (datum.kind() != Kind::kTensor) return Unsupported("a .npy file cannot hold a ", Name(datum.kind()), "; use .pb");
  return SerializeNpy(datum.tensor());
}

}  // namespace

frit_status* frit_value_load(const char* path, const frit_port* port, frit_value** value, char** name) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({path, value}));
    FRIT_REQUIRE(!IsFolder(path), "cannot read ", path, ": it is a folder");
    FRIT_ASSIGN(const std::string bytes, ReadWholeFile(path));
    const StatusOr<NamedDatum> parsed = Parse(path, bytes, port ? port->port.fact : Fact());
    FRIT_TRY(Annotate(parsed.status(), path));
    auto handle = std::make_unique<frit_value>(parsed->datum, frit_value::kWritable);
    if (name) FRIT_TRY(ReturnText(parsed->name, name));
    *value = handle.release();
    return OkStatus();
  });
}

frit_status* frit_value_save(const frit_value* value, const char* path) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({value, path}));
    FRIT_TRY(RequireHost(value));
    const StatusOr<std::string> bytes = Serialize(path, value->datum);
    FRIT_TRY(Annotate(bytes.status(), path));
    return WriteFile(path, *bytes);
  });
}
