#include "src/provider/module.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "src/base/modules.h"

namespace frit {
namespace {

Status ExplainLoadFailure(const Status& failure) {
  const std::string_view reason = failure.message();
  if (absl::IsNotFound(failure)) {
    return Unsupported("its module was not built or installed (", reason, ")");
  }
  // The symbol version of cmake/frit.map.in, which the dynamic loader holds every module to.
  if (absl::StrContains(reason, "FRIT_PRIVATE_")) {
    return Unsupported("its module was built from another release of Frit; rebuild it (", reason, ")");
  }
  if (absl::StrContains(reason, "cannot open shared object")) {
    return Unsupported("a library that it needs is missing; install it or add its folder to LD_LIBRARY_PATH (", reason,
                       ")");
  }
  return Unsupported("its module does not load (", reason, ")");
}

}  // namespace

StatusOr<std::shared_ptr<const Provider>> OpenProviderModule(std::string_view name, int ordinal) {
  const StatusOr<void*> entry = FindEntryPoint(name, "frit_create_provider");
  if (!entry.ok()) return ExplainLoadFailure(entry.status());
  StatusOr<std::shared_ptr<const Provider>> provider;
  reinterpret_cast<decltype(&frit_create_provider)>(*entry)(ordinal, &provider);
  return provider;
}

StatusOr<std::shared_ptr<const Provider>> LoadProviderModule(std::string_view name, int ordinal) {
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  FRIT_REQUIRE(!name.empty() && std::all_of(name.begin(), name.end(), allowed), "'", name,
               "' is not a provider's name; expected letters, digits and underscores, such as cpu or cuda");
  auto provider = OpenProviderModule(name, ordinal);
  if (!provider.ok()) return Annotate(provider.status(), StrCat("provider '", name, "' is not available"));
  return provider;
}

}  // namespace frit
