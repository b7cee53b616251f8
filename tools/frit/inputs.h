#pragma once

#include <string>
#include <vector>

#include "tools/frit/commands.h"

namespace frit::cli {

struct BoundInputs {
  Inputs values;
  std::vector<std::string> generated;
};

// Loads the inputs that the command line names. Unless they have a default, the others are made up: the same in
// every run, and plausible for their names. Gives notice of what it converts.
BoundInputs BindInputs(const Session& session, const Arguments& arguments);

// A sample is a subfolder with a .npy or .pb file for each input or, if the model has one input, such a file.
std::vector<Inputs> LoadSamples(const Session& session, const std::string& folder);

void PrintGenerated(const BoundInputs& inputs);

}  // namespace frit::cli
