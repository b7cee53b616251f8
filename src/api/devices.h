#pragma once

#include <memory>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "src/provider/provider.h"

// The providers that have been loaded as modules. There is one for each device, and it lasts as long as the process,
// so that a tensor can pass from one session to another and outlive both.
namespace frit::api {

// The providers that a release has, in order of priority, whether or not this build has them all.
Span<const std::string_view> BuiltInProviders();
// Whether the name, with an optional ordinal, is one of those or that of another module. Any other is a plugin's.
bool IsBuiltIn(std::string_view name);

// `name` is a module's, with an optional ordinal: "cuda", "cuda:1". The result is null for "cpu".
StatusOr<std::shared_ptr<const Provider>> FindProvider(std::string_view name);
// The same as a memory: null for the host.
StatusOr<const Provider*> FindDevice(std::string_view name);

const char* DeviceName(const Provider* device);
int DeviceOrdinal(const Provider* device);
// The loaded device of this ordinal that DLPack has no code for, or null.
const Provider* FindExtensionDevice(int ordinal);

// Between any two memories, outside a run. It waits for the copy.
Status Transfer(const Tensor& source, const Tensor& target);
// Lends the stream that those copies use.
Status WithTransferStream(const Provider& device, absl::FunctionRef<Status(Stream&)> use);

}  // namespace frit::api
