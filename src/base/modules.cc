#include "src/base/modules.h"

#include <utility>

#include "src/base/system/system.h"

namespace frit {
namespace {

constinit const LinkedModule* first_linked = nullptr;

const LinkedModule* FindLinked(std::string_view name) {
  const LinkedModule* module = first_linked;
  while (module != nullptr && module->name != name) module = module->next;
  return module;
}

std::string PathOf(std::string_view module) {
  return StrCat(os::LibraryFolder(), "/", os::LibraryFile(StrCat("frit_", module)));
}

}  // namespace

LinkedModule::LinkedModule(std::string_view name, void* entry_point)
    : name(name), entry_point(entry_point), next(std::exchange(first_linked, this)) {}

bool HasModule(std::string_view name) { return FindLinked(name) != nullptr || os::Describe(PathOf(name)).has_value(); }

StatusOr<void*> FindEntryPoint(std::string_view module, const char* symbol) {
  if (const LinkedModule* linked = FindLinked(module)) return linked->entry_point;
  if (!HasModule(module)) return absl::NotFoundError(StrCat(PathOf(module), " does not exist"));
  return os::LoadSymbol(PathOf(module), symbol);
}

}  // namespace frit
