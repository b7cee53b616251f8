#pragma once

#include <memory>
#include <string_view>

#include "src/provider/provider.h"

namespace frit {

// Creates the provider of libfrit_NAME.so, which lies beside libfrit. A failure names what is missing.
// `ordinal` chooses among its devices.
StatusOr<std::shared_ptr<const Provider>> LoadProviderModule(std::string_view name, int ordinal = 0);
// The same for a module that another loads, whose failure the first one's name will explain.
StatusOr<std::shared_ptr<const Provider>> OpenProviderModule(std::string_view name, int ordinal);

}  // namespace frit

// The one symbol that a module exports. It sets `provider`, or says why the provider cannot work on this machine.
extern "C" [[gnu::visibility("default")]] void frit_create_provider(
    int ordinal, frit::StatusOr<std::shared_ptr<const frit::Provider>>* provider);
