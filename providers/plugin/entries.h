#pragma once

#include <onnxruntime_c_api.h>

namespace frit::plugin {

// ONNX Runtime's function tables, with the entries that only a plugin needs.
const OrtApiBase& ApiBase();
// The newest version that a plugin has asked for on this thread in vain, since the last call; zero if there is none.
uint32_t TakeRefusedVersion();

// Each fills in the entries of its file.
void AddDeviceEntries(OrtApi& api, OrtEpApi& ep);
void AddGraphEntries(OrtApi& api, OrtModelEditorApi& editor);
void AddKernelEntries(OrtEpApi& ep);
void AddClaimEntries(OrtEpApi& ep);

}  // namespace frit::plugin
