#include <CLI/CLI.hpp>
#include <charconv>
#include <iostream>

#include "tools/frit/commands.h"
#include "tools/frit/progress.h"
#include "tools/frit/system/system.h"
#include "tools/frit/text.h"

namespace frit::cli {
namespace {

constexpr int kDone = 0;
constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;

std::map<std::string, int64_t> ParseDims(const std::vector<std::string>& settings) {
  std::map<std::string, int64_t> dims;
  for (const std::string& setting : settings) {
    const size_t equals = setting.rfind('=');
    const char* const end = setting.data() + setting.size();
    int64_t extent = -1;
    if (equals == 0 || equals == std::string::npos || std::from_chars(&setting[equals + 1], end, extent).ptr != end ||
        extent < 0) {
      throw CLI::ValidationError("--dim", "expected NAME=N with N zero or more, not '" + setting + "'");
    }
    dims[setting.substr(0, equals)] = extent;
  }
  return dims;
}

std::map<std::string, std::string> ParseProviderOptions(const std::vector<std::string>& settings) {
  std::map<std::string, std::string> options;
  for (const std::string& setting : settings) {
    const size_t equals = setting.find('=');
    if (equals == 0 || equals == std::string::npos)
      throw CLI::ValidationError("--provider-option", "expected KEY=VALUE, not '" + setting + "'");
    options[setting.substr(0, equals)] = setting.substr(equals + 1);
  }
  return options;
}

class Parser {
 public:
  using Command = bool (*)(const Arguments&);

  Parser() {
    app_.allow_windows_style_options(false);  // A path may start with a slash there too.
    app_.set_version_flag("--version", std::string("frit ") + frit_version());
    app_.require_subcommand(0, 1);
    app_.footer("Exit status: 0 done, 1 the work failed, 2 wrong usage.");

    CLI::App& run = AddRunning("run", Run, "Run a model once", "model.onnx -i input_ids=ids.npy -o results");
    run.add_option("-o,--output", arguments_.output, "Save the outputs as DIR/output_N.npy")->type_name("DIR");

    CLI::App& test = AddLoading("test", Test, "Check models against their expected outputs", "cases/*");
    test.add_option("DIR", arguments_.folders, "ONNX backend-test folders")->required();

    CLI::App& bench = AddRunning("bench", Bench, "Measure time and memory", "model.onnx --dim sequence=128");
    bench.add_option("--runs", arguments_.runs, "Timed runs (default: as many as fit in a second, at least 10)")
        ->check(CLI::Range(1, 100'000'000).description(""));
    bench.add_option("--profile", arguments_.profile, "Write a Chrome trace and print the slowest operators and nodes")
        ->type_name("FILE");

    CLI::App& explain = AddRunning("explain", Explain, "Show fusions, near misses, placement and memory", "model.onnx");
    explain.add_flag("--dot", arguments_.dot, "Print the graph that runs, for Graphviz")->excludes("--json");

    CLI::App& compare =
        AddRunning("compare", Compare, "Compare with the plain fp32 CPU run", "model.onnx --precision fp16");
    compare.add_option("--tolerance", arguments_.tolerance, "Largest relative error (default: by precision)")
        ->check(CLI::NonNegativeNumber.description(""));

    CLI::App& check = Add("check", Check, "Hold a provider's kernels to the plain fp32 CPU run", "--provider cuda");
    check.add_option("FAMILY", arguments_.families, "Only the families of kernels with this in their names");

    AddSaving("optimize", Optimize, "Save the fused model as standard ONNX", "model.onnx -o fused.onnx");
    AddQuantize();
    AddSaving("compile", Compile, "Save the model with a plugin's parts compiled",
              "model.onnx --provider openvino -o compiled.onnx");

    CLI::App& providers = AddBare("providers", Providers, "List the providers and their devices", "webgpu");
    providers.add_option("PROVIDER", arguments_.listed_providers, "Only these, by name or path (default: all present)");

    AddGenerate();
  }

  int Execute(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? kDone : kWrongUsage;
    }
    if (!chosen_) {
      std::cerr << app_.help();
      return kWrongUsage;
    }
    const bool succeeded = chosen_(arguments_);
    if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
    return succeeded ? kDone : kFailed;
  }

 private:
  CLI::App& AddBare(const std::string& name, Command command, const std::string& summary, const std::string& example) {
    CLI::App& app = *app_.add_subcommand(name, summary);
    app.footer("Example: frit " + name + " " + example);
    app.callback([this, command] { chosen_ = command; });
    app.add_flag("--json", arguments_.json, "Print the result as JSON");
    return app;
  }

  // A command that works on a provider.
  CLI::App& Add(const std::string& name, Command command, const std::string& summary, const std::string& example) {
    CLI::App& app = AddBare(name, command, summary, example);
    app.add_option("--provider", arguments_.provider,
                   "Where to run: cpu (the default), cuda, cuda:N, or a plugin's name or path")
        ->type_name("DEVICE");
    const auto set_options = [this](const std::vector<std::string>& settings) {
      arguments_.provider_options = ParseProviderOptions(settings);
    };
    app.add_option_function<std::vector<std::string>>("--provider-option", set_options, "An option of the provider")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
    AddThreads(app);
    return app;
  }

  void AddThreads(CLI::App& app) {
    app.add_option("--threads", arguments_.threads, "CPU threads (default: all available)")
        ->check(CLI::Range(0, 1024).description(""));
  }

  void AddOperatorLibraries(CLI::App& app) {
    app.add_option("--operator-library", arguments_.operator_libraries, "Load custom operators made for ONNX Runtime")
        ->type_name("FILE")
        ->allow_extra_args(false);
  }

  // A command that loads the user's models.
  CLI::App& AddLoading(const std::string& name, Command command, const std::string& summary,
                       const std::string& example) {
    CLI::App& app = Add(name, command, summary, example);
    app.add_flag("--strict", arguments_.strict, "Fail rather than let a node fall back to the CPU");
    const auto set_precision = [this](const std::string& precision) {
      arguments_.precision = precision == "fp16" ? FRIT_FLOAT16 : precision == "bf16" ? FRIT_BFLOAT16 : FRIT_FLOAT32;
      arguments_.tf32 = precision == "tf32";
    };
    app.add_option_function<std::string>("--precision", set_precision, "Arithmetic (default: fp32)")
        ->check(CLI::IsMember({"fp32", "tf32", "fp16", "bf16"}));
    app.add_option("--keep-fp32", arguments_.kept_in_float32, "Exempt an operator or a node from --precision")
        ->type_name("NAME")
        ->allow_extra_args(false);
    AddOperatorLibraries(app);
    const auto set_dims = [this](const std::vector<std::string>& settings) { arguments_.dims = ParseDims(settings); };
    app.add_option_function<std::vector<std::string>>("--dim", set_dims, "Fix a named input dimension")
        ->type_name("NAME=N")
        ->allow_extra_args(false);
    app.add_option("--memory-limit", arguments_.memory_limit,
                   "The most to take on the host and on the GPU, such as 2GiB")
        ->transform(CLI::AsSizeValue(true).description(""))
        ->type_name("SIZE");
    app.add_flag("--skip-padding", arguments_.skip_padding, "Write zeros in place of computing the rows of padding");
    app.add_flag("--max-autotune", arguments_.max_autotune, "On a GPU, also try kernels that cuDNN must compile");
    app.add_flag("--flush-denormals", arguments_.flush_denormals, "On the CPU, treat denormal numbers as zero");
    app.add_option("--weight-cache", arguments_.weight_cache, "Keep packed weights in this folder, for a faster start")
        ->type_name("DIR");
    app.add_flag("--no-fuse", arguments_.no_fuse, "Switch off every fusion");
    app.add_option("--disable-pass", arguments_.disabled_passes, "Switch off a pass: " + Join(PassNames(), ", "))
        ->check(CLI::IsMember(PassNames()).description(""))
        ->type_name("NAME")
        ->allow_extra_args(false);
    return app;
  }

  // A command that runs one model.
  CLI::App& AddRunning(const std::string& name, Command command, const std::string& summary,
                       const std::string& example) {
    CLI::App& app = AddLoading(name, command, summary, example);
    app.add_option("MODEL", arguments_.model, "An ONNX file")->required();
    app.add_option("-i,--input", arguments_.inputs, "An input, as .npy or .pb; the others are generated")
        ->type_name("NAME=FILE")
        ->check([](const std::string& text) {
          return text.find('=') == std::string::npos ? "expected NAME=FILE, not '" + text + "'" : "";
        })
        ->allow_extra_args(false);
    return app;
  }

  // A command that saves one model.
  void AddSaving(const std::string& name, Command command, const std::string& summary, const std::string& example) {
    AddModelAndOutput(AddLoading(name, command, summary, example));
  }

  void AddModelAndOutput(CLI::App& app) {
    app.add_option("MODEL", arguments_.model, "An ONNX file")->required();
    app.add_option("-o,--output", arguments_.output, "Where to save; past 2 GB the weights go into FILE.data")
        ->type_name("FILE")
        ->required();
  }

  void AddQuantize() {
    CLI::App& app = AddBare("quantize", Quantize, "Save the model in int8 or int4, and measure the error",
                            "model.onnx -o int8.onnx --samples inputs --tolerance 0.05");
    AddModelAndOutput(app);
    Quantization& wanted = arguments_.quantization;
    app.add_option("--weights", wanted.weights, "int8 (the default), or int4 in blocks")
        ->check(CLI::IsMember({"int8", "int4"}));
    app.add_option("--block-size", wanted.block_size, "int4 weights that share a scale (default: 32)")
        ->check(CLI::IsMember({16, 32, 64, 128, 256}));
    const auto calibrate = [&wanted](const std::string& folder) {
      wanted.samples = folder;
      wanted.calibrates = true;
    };
    app.add_option("--samples", wanted.samples, "Measure the error on these inputs: a folder of NAME.npy for each run")
        ->type_name("DIR");
    app.add_option_function<std::string>("--calibrate", calibrate, "As --samples, and fix int8 activations' ranges")
        ->type_name("DIR")
        ->excludes("--samples");
    app.add_option("--ranges", wanted.ranges, "How to calibrate (default: percentile for convolutions, else minmax)")
        ->check(CLI::IsMember({"minmax", "percentile", "entropy"}));
    app.add_option("--percentile", wanted.percentile, "The share of values that a range covers (default: 99.999)")
        ->check(CLI::Range(50.0, 100.0).description(""));
    app.add_option("--tolerance", arguments_.tolerance, "Keep nodes in float until the relative error is within this")
        ->check(CLI::Range(0.0, 1e30).description(""));
    app.add_option("--keep-fp32", arguments_.kept_in_float32, "Leave an operator or a node as it is")
        ->type_name("NAME")
        ->allow_extra_args(false);
    AddOperatorLibraries(app);
    AddThreads(app);
  }

  void AddGenerate() {
    CLI::App& app = AddLoading("generate", Generate, "Continue prompts with a language model",
                               "gpt2 --tokens 5,17,3 --max-new-tokens 12");
    app.add_option("MODEL", arguments_.model, "A decoder's ONNX file, or a model's folder")->required();
    app.add_option("--kv-cache-limit", arguments_.kv_cache_limit, "The most for the KV cache, such as 512MiB")
        ->transform(CLI::AsSizeValue(true).description(""))
        ->type_name("SIZE");
    app.add_option("--tokens", arguments_.prompts, "A prompt's token ids; repeat it for a batch")
        ->type_name("1,2,3")
        ->allow_extra_args(false);
    app.add_option("-i,--input", arguments_.inputs, "Another input, as .npy or .pb")
        ->type_name("NAME=FILE")
        ->allow_extra_args(false);
    const auto add_setting = [&](std::string name, const std::string& type, const std::string& help) {
      const auto set = [this, name](const std::string& text) { arguments_.settings[name] = text; };
      std::ranges::replace(name, '_', '-');
      return app.add_option_function<std::string>("--" + name, set, help)->type_name(type);
    };
    const auto add_number = [&](const std::string& name, const std::string& type, const std::string& help) {
      add_setting(name, type, help)->check(CLI::Number.description(""));
    };
    add_number("max_new_tokens", "N", "The most tokens to add (default: the model's, or 20)");
    add_number("min_new_tokens", "N", "Ban the end tokens before this many");
    add_setting("eos_token_id", "1,2", "The end tokens (default: the model's, or none)");
    add_number("decoder_start_token_id", "N", "An encoder-decoder's first token");
    add_number("repetition_penalty", "X", "Above 1, discourage tokens that have occurred");
    add_number("no_repeat_ngram_size", "N", "Let no run of this many tokens occur twice");
    add_setting("do_sample", "BOOL", "Sample; the next four imply it")->check(CLI::IsMember({"true", "false"}));
    add_number("temperature", "X", "Divide the logits by this");
    add_number("top_k", "N", "Sample from this many of the likeliest tokens (default: the model's, or 50)");
    add_number("top_p", "X", "Sample from the likeliest tokens that make up this share");
    add_number("min_p", "X", "Sample from the tokens that are at least this share as likely as the best");
    add_number("seed", "N", "Make sampling repeatable");
    add_number("num_beams", "N", "Search with this many beams");
    add_number("length_penalty", "X", "Divide a beam's score by its length to this power");
    add_number("num_return_sequences", "N", "Results for each prompt");
    add_setting("language", "NAME", "Whisper: the spoken language, such as de (default: detected)");
    add_setting("task", "NAME", "Whisper: transcribe or translate");
    const auto set_any = [this](const std::vector<std::string>& texts) {
      for (const std::string& text : texts) {
        const size_t equals = text.find('=');
        if (equals == std::string::npos) throw CLI::ValidationError("--set", "expected NAME=JSON, not '" + text + "'");
        arguments_.settings[text.substr(0, equals)] = text.substr(equals + 1);
      }
    };
    app.add_option_function<std::vector<std::string>>("--set", set_any, "Any member of generation_config.json")
        ->type_name("NAME=JSON")
        ->allow_extra_args(false);
  }

  CLI::App app_{"Frit runs ONNX models.", "frit"};
  Arguments arguments_;
  Command chosen_ = nullptr;
};

}  // namespace

Options MakeOptions(const Arguments& arguments) {
  Options options;
  options.SetStrict(arguments.strict).SetPrecision(arguments.precision).SetThreads(arguments.threads);
  options.SetMemoryLimit(arguments.memory_limit, arguments.memory_limit).SetMaxAutotune(arguments.max_autotune);
  options.SetTf32(arguments.tf32).SetFusion(!arguments.no_fuse).SetSkipPadding(arguments.skip_padding);
  options.SetFlushDenormals(arguments.flush_denormals).SetWeightCache(arguments.weight_cache);
  options.SetKvCacheLimit(arguments.kv_cache_limit);
  for (const auto& [name, extent] : arguments.dims) options.SetDim(name, extent);
  for (const std::string& name : arguments.kept_in_float32) options.KeepFloat32(name);
  for (const std::string& path : arguments.operator_libraries) options.AddOperatorLibrary(path);
  for (const std::string& pass : arguments.disabled_passes) options.DisablePass(pass);
  // Last, as its options are more particular than those above.
  try {
    options.AddProvider(arguments.provider, arguments.provider_options);
  } catch (const Error& error) {
    if (error.code() != FRIT_INVALID) throw;
    throw UsageError(std::string("--provider: ") + error.what());
  }
  return options;
}

Options PlainOptions(const Arguments& arguments) {
  return MakeOptions(
      {.threads = arguments.threads, .dims = arguments.dims, .no_fuse = true, .disabled_passes = PassNames()});
}

Session LoadSession(const std::string& model, const Options& options) {
  return WithProgress("Loading", [&] { return Session(model, options); });
}

int Main(int argc, char** argv) {
  try {
    return Parser().Execute(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "frit: " << Printable(error.what()) << '\n';
    return dynamic_cast<const UsageError*>(&error) ? kWrongUsage : kFailed;
  }
}

}  // namespace frit::cli
