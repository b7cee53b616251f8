#pragma once

namespace frit::ort {

// Whether the operator library, a handle from OpenLibrary, has kept the function table of the real ONNX Runtime. It
// would hand each runtime the other's objects. That it is loaded says nothing, as a Python package may have done that.
bool HoldsForeignTable(void* library);

}  // namespace frit::ort
