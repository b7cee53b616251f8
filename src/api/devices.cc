#include "src/api/devices.h"

#include <algorithm>
#include <list>
#include <mutex>

#include "absl/base/no_destructor.h"
#include "absl/strings/numbers.h"
#include "src/base/modules.h"
#include "src/provider/module.h"
#include "src/runtime/device_set.h"

namespace frit::api {
namespace {

constexpr std::string_view kHost = "cpu";
constexpr std::string_view kBuiltIn[] = {"cuda", kHost};

struct Loaded {
  std::string name;
  int ordinal;
  std::shared_ptr<const Provider> provider;
};

struct Registry {
  const Loaded& Of(const Provider* device) {
    const std::scoped_lock lock(mutex);
    return *std::ranges::find(loaded, device, [](const Loaded& each) { return each.provider.get(); });
  }

  std::mutex mutex;
  std::list<Loaded> loaded;
  std::mutex transfer_mutex;
  DeviceSet transfers;
};

// Never destroyed: at exit a device's driver may be gone already.
Registry& TheRegistry() {
  static absl::NoDestructor<Registry> registry;
  return *registry;
}

}  // namespace

Span<const std::string_view> BuiltInProviders() { return kBuiltIn; }

bool IsBuiltIn(std::string_view name) {
  const std::string_view module = name.substr(0, name.find(':'));
  return std::ranges::count(kBuiltIn, module) > 0 || HasModule(module);
}

StatusOr<std::shared_ptr<const Provider>> FindProvider(std::string_view name) {
  const std::string_view module = name.substr(0, name.find(':'));
  int ordinal = 0;
  FRIT_REQUIRE(module == name || (absl::SimpleAtoi(name.substr(module.size() + 1), &ordinal) && ordinal >= 0), "'",
               name, "' is not a device; expected cpu, cuda or cuda:N");
  if (module == kHost) {
    FRIT_REQUIRE(ordinal == 0, "'", name, "' is not a device; there is only one ", kHost);
    return nullptr;
  }
  Registry& registry = TheRegistry();
  const std::scoped_lock lock(registry.mutex);
  std::string full_name = StrCat(module, ":", ordinal);
  const auto known = std::ranges::find(registry.loaded, full_name, &Loaded::name);
  if (known != registry.loaded.end()) return known->provider;
  auto provider = LoadProviderModule(module, ordinal);
  FRIT_REQUIRE(provider.ok() || IsBuiltIn(module), "expected cpu or cuda; ", provider.status().message());
  if (provider.ok()) registry.loaded.push_back({std::move(full_name), ordinal, *provider});
  return provider;
}

StatusOr<const Provider*> FindDevice(std::string_view name) {
  FRIT_ASSIGN(const std::shared_ptr<const Provider> provider, FindProvider(name));
  return provider != nullptr && provider->has_own_memory() ? provider.get() : nullptr;
}

const char* DeviceName(const Provider* device) {
  return device == nullptr ? "cpu" : TheRegistry().Of(device).name.c_str();
}

int DeviceOrdinal(const Provider* device) { return device == nullptr ? 0 : TheRegistry().Of(device).ordinal; }

const Provider* FindExtensionDevice(int ordinal) {
  Registry& registry = TheRegistry();
  const std::scoped_lock lock(registry.mutex);
  const auto found = std::ranges::find_if(registry.loaded, [&](const Loaded& each) {
    return each.ordinal == ordinal && each.provider->has_own_memory() &&
           each.provider->capabilities().dlpack_device == 0;
  });
  return found != registry.loaded.end() ? found->provider.get() : nullptr;
}

Status Transfer(const Tensor& source, const Tensor& target) {
  Registry& registry = TheRegistry();
  const std::scoped_lock lock(registry.transfer_mutex);
  Status status = registry.transfers.Copy(source, target);
  status.Update(registry.transfers.Synchronize());
  return status;
}

Status WithTransferStream(const Provider& device, absl::FunctionRef<Status(Stream&)> use) {
  Registry& registry = TheRegistry();
  const std::scoped_lock lock(registry.transfer_mutex);
  FRIT_ASSIGN(Stream* const stream, registry.transfers.StreamOf(device));
  return use(*stream);
}

}  // namespace frit::api
