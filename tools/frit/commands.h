#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "frit/frit.hpp"

namespace frit::cli {

struct Quantization {
  std::string weights = "int8";
  std::optional<int> block_size;
  std::string samples;  // A folder.
  bool calibrates = false;
  std::string ranges;
  std::optional<double> percentile;
};

// The command line, parsed. Each command reads the members that it has flags for.
struct Arguments {
  std::string model;
  std::vector<std::string> folders;
  std::vector<std::string> families;  // Parts of their names.
  std::vector<std::string> inputs;    // NAME=FILE
  std::string output;

  std::string provider = "cpu";
  std::map<std::string, std::string> provider_options;
  std::vector<std::string> listed_providers;
  frit_dtype precision = FRIT_FLOAT32;
  bool tf32 = false;
  std::vector<std::string> kept_in_float32;
  std::vector<std::string> operator_libraries;
  int threads = 0;
  std::map<std::string, int64_t> dims;
  bool strict = false;
  size_t memory_limit = 0;
  size_t kv_cache_limit = 0;
  bool skip_padding = false;
  bool max_autotune = false;
  bool flush_denormals = false;
  std::string weight_cache;
  bool no_fuse = false;
  std::vector<std::string> disabled_passes;
  bool json = false;

  bool dot = false;
  std::optional<int> runs;
  std::string profile;
  std::optional<double> tolerance;
  Quantization quantization;
  std::vector<std::string> prompts;
  std::map<std::string, std::string> settings;  // Of a generator.
};

// The command line is wrong, rather than the work.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

Options MakeOptions(const Arguments& arguments);
// The file's own nodes, one by one, on the CPU.
Options PlainOptions(const Arguments& arguments);
Session LoadSession(const std::string& model, const Options& options);

// Each returns whether the work succeeded, or throws.
bool Run(const Arguments& arguments);
bool Test(const Arguments& arguments);
bool Bench(const Arguments& arguments);
bool Explain(const Arguments& arguments);
bool Compare(const Arguments& arguments);
bool Check(const Arguments& arguments);
bool Generate(const Arguments& arguments);
bool Optimize(const Arguments& arguments);
bool Quantize(const Arguments& arguments);
bool Compile(const Arguments& arguments);
bool Providers(const Arguments& arguments);

}  // namespace frit::cli
