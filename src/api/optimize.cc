#include "src/api/handles.h"
#include "src/onnx/export.h"
#include "src/onnx/rounding_note.h"

using namespace frit;
using namespace frit::api;

frit_status* frit_optimize(const char* path, const frit_options* options, const char* output) {
  return Guard([&] {
    FRIT_TRY(RequirePointers({path, output}));
    const frit_options& chosen = OrDefaults(options);
    const SessionOptions session = chosen.ForSession();
    const MemoryAccount::Scope scope(session.account.get());
    FRIT_ASSIGN(Model model, ImportFile(path, chosen.ForImport()));
    RewriteLog log;
    FRIT_TRY(Optimize(*model.graph, session, log));
    WriteRoundingNote(model);
    return ExportFile(model, output);
  });
}
