#include <filesystem>

#include "tools/frit/commands.h"
#include "tools/frit/json.h"
#include "tools/frit/progress.h"
#include "tools/frit/text.h"

namespace frit::cli {
namespace {

bool ReportSaved(const Arguments& arguments) {
  const uintmax_t bytes = std::filesystem::file_size(arguments.output);
  if (arguments.json) {
    PrintJson({{"file", arguments.output}, {"bytes", bytes}});
  } else {
    Print({{"Saved " + arguments.output + ", " + Bytes(static_cast<double>(bytes))}});
  }
  return true;
}

}  // namespace

bool Optimize(const Arguments& arguments) {
  WithProgress("Optimising", [&] { frit::Optimize(arguments.model, arguments.output, MakeOptions(arguments)); });
  return ReportSaved(arguments);
}

bool Compile(const Arguments& arguments) {
  WithProgress("Compiling", [&] { Precompile(arguments.model, arguments.output, MakeOptions(arguments)); });
  return ReportSaved(arguments);
}

}  // namespace frit::cli
