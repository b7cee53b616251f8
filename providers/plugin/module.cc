// libfrit_plugins.so. To the rest of Frit, a plugin is one more provider.

#include "providers/plugin/catalog.h"
#include "src/provider/region.h"

namespace frit::plugin {
namespace {

// Sessions may share it, as each model that loads gets an instance of the plugin's own.
class PluginProvider final : public RegionProvider {
 public:
  explicit PluginProvider(Choice choice) : choice_(std::move(choice)) {}

  std::string_view name() const override { return choice_.first_device.provider; }

  StatusOr<std::shared_ptr<Claimant>> OpenClaimant(const ImportedModel& model) const override {
    StatusOr<std::shared_ptr<Claimant>> claimant = choice_.OpenClaimant(model);
    return claimant.ok() ? claimant : Annotate(claimant.status(), name());
  }

  Facts facts() const override {
    const DeviceListing& device = choice_.first_device;
    const auto version = device.metadata.find("version");
    return {{std::string(name()), StrCat(version != device.metadata.end() ? version->second + " " : "", "on ",
                                         device.hardware_vendor, " ", device.type, ", from ", device.name)}};
  }

 private:
  Choice choice_;
};

class Host final : public PluginHost {
 public:
  Status Register(const std::string& name, const std::string& path) override { return plugin::Register(name, path); }
  Status Unregister(const std::string& name) override { return plugin::Unregister(name); }
  std::vector<ProviderListing> List() override { return plugin::List(); }
  StatusOr<ProviderListing> Describe(std::string_view name) override { return plugin::Describe(name); }

  StatusOr<std::shared_ptr<const Provider>> Open(std::string_view name, const ProviderOptions& options) override {
    FRIT_ASSIGN(Choice choice, Choose(name, options));
    return std::make_shared<PluginProvider>(std::move(choice));
  }
};

}  // namespace
}  // namespace frit::plugin

frit::PluginHost* frit_plugin_host() {
  static frit::plugin::Host host;
  return &host;
}
