#include "ort_api/operators/domain.h"

#include <map>

#include "ort_api/entry.h"
#include "ort_api/operators/entries.h"
#include "ort_api/operators/foreign_table.h"
#include "ort_api/operators/kernel.h"
#include "ort_api/operators/shape_inference.h"
#include "ort_api/session_options.h"
#include "ort_api/system/system.h"
#include "ort_api/table.h"

namespace frit::ort {
namespace {

// Frit runs custom operators on the CPU alone.
bool IsForCpu(const OrtCustomOp& op) {
  const char* provider = op.GetExecutionProviderType(&op);
  return provider == nullptr || std::string_view(provider) == "CPUExecutionProvider";
}

void Register(OrtSessionOptions& options, void* library, const std::string& function, const std::string& where) {
  void* address = FindFunction(library, function);
  if (address == nullptr) Refuse("there is no function " + function + " in " + where, ORT_FAIL);
  Check(reinterpret_cast<RegisterCustomOpsFn>(address)(&options, &ApiBase()));
}

void AddDomains(OrtApi& api) {
  using Domain = OrtCustomOpDomain;
  Serve(api.CreateCustomOpDomain, [](const std::string& name, Domain*& out) {
    out = new Domain{name, std::make_shared<std::vector<const OrtCustomOp*>>()};
  });
  Serve(api.CustomOpDomain_Add, [](Domain& domain, const OrtCustomOp& op) { domain.operators->push_back(&op); });
  ServeRelease(api.ReleaseCustomOpDomain);
  Serve(api.AddCustomOpDomain,
        [](OrtSessionOptions& options, const Domain& domain) { options.domains.push_back(domain); });

  Serve(api.RegisterCustomOpsLibrary, [](OrtSessionOptions& options, const std::string& path, void*& handle) {
    handle = nullptr;
    handle = RegisterLibrary(options, path);
  });
  // The library stays loaded, as it may have threads or thread-local objects of its own.
  Serve(api.RegisterCustomOpsLibrary_V2,
        [](OrtSessionOptions& options, const std::string& path) { RegisterLibrary(options, path); });
  Serve(api.RegisterCustomOpsUsingFunction, [](OrtSessionOptions& options, const std::string& function) {
    Register(options, /*library=*/nullptr, function, "the program or its libraries");
  });
}

}  // namespace

void AddCustomOperators(const OrtSessionOptions& source, Options& target) {
  std::map<std::pair<std::string, std::string>, std::vector<Definition>> overloads;
  for (const OrtCustomOpDomain& domain : source.domains) {
    for (const OrtCustomOp* op : *domain.operators) {
      if (IsForCpu(*op)) overloads[{domain.name, Required(op->GetName(op))}].emplace_back(*op);
    }
  }
  for (auto& [key, definitions] : overloads) {
    const auto op = std::make_shared<const CustomOperator>(key.first, key.second, std::move(definitions),
                                                           source.Logger(), source.config);
    const auto infer = [op](Node node) { return ForFrit([&] { return InferOutputs(op->Select(node), node); }); };
    const auto compile = [op](Node node) { return ForFrit([&] { return MakeKernel(op, node); }); };
    target.AddOperatorFactory(op->domain, op->name, {infer, compile});
  }
}

void* RegisterLibrary(OrtSessionOptions& options, const std::string& path) {
  Require(!path.empty(), "the operator library's path is empty");
  void* library = OpenLibrary(path);
  if (library == nullptr) {
    const std::string reason = LoaderError();
    Refuse("Failed to load library " + path + " with error: " + reason, ORT_FAIL);
  }
  if (HoldsForeignTable(library)) {
    Refuse(path +
               " is already in use by ONNX Runtime in this process, and can serve only one runtime; give Frit a copy "
               "of the file under another name, or use another process",
           ORT_FAIL);
  }
  Register(options, library, "RegisterCustomOps", path);
  return library;
}

void AddOperators(OrtApi& api) {
  for (const auto add :
       {AddDomains, AddAttributes, AddKernelContext, AddKernelInfo, AddShapeInference, AddStandaloneOperators}) {
    add(api);
  }
}

}  // namespace frit::ort
