// Makes docs/operators.md from the registry and the providers' tables. Writes FILE, or checks that it is up to date.

#include <fstream>
#include <iostream>
#include <sstream>

#include "absl/strings/str_join.h"
#include "contrib_ops/contrib_ops.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cuda/supported.h"
#include "src/generate/search_kernel.h"
#include "src/runtime/runtime_kernels.h"

namespace frit {
namespace {

constexpr std::string_view kIntroduction = R"(# Operators

`./dev build operator_table` generates this page from the operator registry. Do not edit it.

Each operator is supported in every version up to opset 28. The types are those of its first input, or of its result
if it has no input. On CUDA, those of `Where` and `ConstantOfShape` are their result's. A node that CUDA does not
take runs on the CPU, which computes float16 and bfloat16 in float32.

| Entry | Meaning |
|---|---|
| a list of types | The provider has a kernel for them |
| decomposed | The node is rewritten into other operators, and runs wherever those do |
| planned | No kernel is needed: the result is a constant, a shape, or its input under another shape |
| runtime | Control flow, sequences and optionals run on the host for every provider. A body is placed node by node |
)";

struct TypeGroup {
  std::string_view name;
  TypeSet types;
};
constexpr TypeGroup kTypeGroups[] = {
    {"numbers", kNumberTypes},
    {"floats", kFloatTypes},
    {"integers", kIntegerTypes},
    {"signed", kSignedTypes},
    {"unsigned", kUnsignedTypes},
    {"tiny floats", kTinyFloatTypes},
    {"tiny integers", kTinyIntegerTypes},
    {"complex", kComplexTypes},
};

struct Section {
  std::string_view prefix;
  std::string_view title;
};
constexpr Section kSections[] = {
    {"", "ai.onnx"},
    {"ai.onnx.ml.", "ai.onnx.ml"},
    {"ai.onnx.preview.", "ai.onnx.preview"},
    {"com.microsoft.", "com.microsoft"},
    {"frit.", "Frit's own operators"},
};

std::string Spell(TypeSet types) {
  if (types == kAllTypes) return "all";
  std::vector<std::string> parts;
  for (const auto& [name, members] : kTypeGroups) {
    if ((types & members) != members) continue;
    parts.emplace_back(name);
    types = types - members;
  }
  if (types != TypeSet()) parts.push_back(types.ToString());
  return absl::StrJoin(parts, ", ");
}

TypeSet AllowedTypes(const OpDef& def) {
  return (def.inputs().empty() ? def.outputs()[0] : def.inputs()[0]).type.allowed;
}

TypeSet CpuTypes(const OpDef& def, const KernelTable& searches) {
  const KernelTable::Entry* entry = cpu::Kernels().Find(def.name());
  if (entry == nullptr) entry = searches.Find(def.name());
  if (entry == nullptr) return {};
  return (entry->types.contains(kFloat32) ? entry->types | kHalfTypes : entry->types) & AllowedTypes(def);
}

std::string Cell(const OpDef& def, TypeSet kernel_types, const KernelTable& runtime_kernels) {
  if (def.is(Trait::kView) || def.is(Trait::kShapeOnly) || def.name() == "Constant") return "planned";
  if (runtime_kernels.Find(def.name()) != nullptr || def.name().starts_with("frit.CopyTo")) return "runtime";
  if (def.decomposition() == nullptr) return Spell(kernel_types);
  if (kernel_types == TypeSet()) return "decomposed";
  const bool has_rest = AllowedTypes(def) - kernel_types != TypeSet();
  return StrCat(Spell(kernel_types), has_rest ? "; else decomposed" : "");
}

std::string MakePage() {
  std::string page = StrCat(kIntroduction, "\n| Types | Members |\n|---|---|\n");
  for (const auto& [name, members] : kTypeGroups) absl::StrAppend(&page, "| ", name, " | ", members.ToString(), " |\n");

  const Providers no_providers;
  RewriteLog log;
  const CompileContext context{no_providers, 1, log};
  const KernelTable runtime_kernels = RuntimeKernels(context);
  KernelTable searches;
  generate::AddSearchKernel(searches, no_providers);
  for (const auto& [prefix, title] : kSections) {
    absl::StrAppend(&page, "\n## ", title, "\n\n| Operator | Types | CPU | CUDA |\n|---|---|---|---|\n");
    for (const OpDef* def : contrib::AllOps().All()) {
      if (def->name() != StrCat(prefix, def->short_name())) continue;
      // One without parameters is only another name for the standard's operator.
      if (def->outputs().empty()) def = StandardOps().Find(def->short_name());
      absl::StrAppend(&page, "| ", def->short_name(), " | ", Spell(AllowedTypes(*def)), " | ",
                      Cell(*def, CpuTypes(*def, searches), runtime_kernels), " | ",
                      Cell(*def, cuda::SupportedTypes(def->name()), runtime_kernels), " |\n");
    }
  }
  return page;
}

bool Holds(const std::string& path, const std::string& page) {
  std::ostringstream stored;
  stored << std::ifstream(path).rdbuf();
  if (stored.str() != page) std::cerr << path << " is stale; run ./dev build operator_table\n";
  return stored.str() == page;
}

}  // namespace
}  // namespace frit

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() != 2 || (arguments[0] != "write" && arguments[0] != "check")) {
    std::cerr << "usage: frit_operator_table write|check FILE\n";
    return 2;
  }
  const std::string page = frit::MakePage();
  if (arguments[0] == "write") std::ofstream(arguments[1]) << page;
  return frit::Holds(arguments[1], page) ? 0 : 1;
}
