#pragma once

#include <string_view>

#include "src/base/status.h"

// A module is a part of Frit with one entry point, which only those who use it need carry. It is the shared library
// frit_NAME beside libfrit, or is linked in.
namespace frit {

bool HasModule(std::string_view name);

// The address of `symbol`, its entry point. A library stays for the rest of the process's life. Fails with kNotFound if
// there is no such module, and otherwise in the dynamic loader's words.
StatusOr<void*> FindEntryPoint(std::string_view module, const char* symbol);

// The build gives each module that it links in one of these, at namespace scope.
struct LinkedModule {
  LinkedModule(std::string_view name, void* entry_point);

  std::string_view name;
  void* entry_point;
  const LinkedModule* next;
};

}  // namespace frit
