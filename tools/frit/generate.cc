#include <algorithm>
#include <charconv>
#include <sstream>

#include "tools/frit/commands.h"
#include "tools/frit/json.h"
#include "tools/frit/progress.h"
#include "tools/frit/stopwatch.h"
#include "tools/frit/text.h"

namespace frit::cli {
namespace {

using Tokens = std::vector<int64_t>;

Tokens ParseTokens(const std::string& list) {
  Tokens tokens;
  std::istringstream items(list + ",");
  for (std::string item; std::getline(items, item, ',');) {
    item.erase(0, item.find_first_not_of(' '));
    const char* const end = item.data() + item.size();
    const auto [rest, error] = std::from_chars(item.data(), end, tokens.emplace_back());
    if (error != std::errc() || rest != end) throw UsageError("expected token ids such as 5,17,3, not '" + list + "'");
  }
  return tokens;
}

// Prompts of different lengths are padded on the left.
void AddPrompts(const std::vector<std::string>& lists, Inputs& inputs) {
  std::vector<Tokens> prompts(lists.size());
  std::ranges::transform(lists, prompts.begin(), ParseTokens);
  const size_t length = std::ranges::max_element(prompts, {}, &Tokens::size)->size();
  Tokens ids;
  Tokens mask;
  for (const Tokens& prompt : prompts) {
    ids.insert(ids.end(), length - prompt.size(), 0);
    mask.resize(ids.size(), 0);
    ids.insert(ids.end(), prompt.begin(), prompt.end());
    mask.resize(ids.size(), 1);
  }
  const std::vector<int64_t> shape = {std::ssize(prompts), static_cast<int64_t>(length)};
  inputs.emplace("input_ids", Value::Copy(ids.data(), shape));
  inputs.emplace("attention_mask", Value::Copy(mask.data(), shape));
}

Inputs ReadInputs(const Arguments& arguments) {
  Inputs inputs;
  if (!arguments.prompts.empty()) AddPrompts(arguments.prompts, inputs);
  for (const std::string& binding : arguments.inputs) {
    const size_t equals = binding.find('=');
    if (equals == std::string::npos) throw UsageError("expected -i NAME=FILE, not '" + binding + "'");
    const std::string name = binding.substr(0, equals);
    if (!inputs.emplace(name, Value::Load(binding.substr(equals + 1))).second) {
      throw UsageError("the input '" + name + "' is given twice");
    }
  }
  if (inputs.empty()) throw UsageError("give a prompt with --tokens, or an encoder's input with -i");
  return inputs;
}

std::string Quoted(const std::string& text) { return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace); }

// A list may lack its brackets, and a word its quotes. The library reads what has brackets, and explains its faults.
std::string AsJson(const std::string& text) {
  if (text.starts_with('[') || text.starts_with('{') || Json::accept(text)) return text;
  return Json::accept("[" + text + "]") ? "[" + text + "]" : Quoted(text);
}

std::string SettingsText(std::map<std::string, std::string> flags) {
  // These mean nothing to a greedy search, so they ask for sampling.
  for (const char* name : {"temperature", "top_k", "top_p", "min_p"}) {
    if (flags.contains(name)) flags.emplace("do_sample", "true");
  }
  std::vector<std::string> members;
  members.reserve(flags.size());
  for (const auto& [name, text] : flags) members.push_back(Quoted(name) + ": " + AsJson(text));
  return "{" + Join(members, ", ") + "}";
}

}  // namespace

bool Generate(const Arguments& arguments) {
  const Inputs inputs = ReadInputs(arguments);
  const Stopwatch loading;
  const Generator generator =
      WithProgress("Loading", [&] { return Generator(arguments.model, MakeOptions(arguments)); });
  const double load_ms = loading.Milliseconds();

  const Stopwatch running;
  std::optional<double> first_ms;
  int64_t later_tokens = 0;
  std::optional<Progress> progress(std::in_place, "Generating");
  const Generated generated = generator.Run(inputs, SettingsText(arguments.settings), [&](const Tokens& tokens) {
    if (first_ms) later_tokens += std::ranges::count_if(tokens, [](int64_t token) { return token >= 0; });
    if (!first_ms) first_ms = running.Milliseconds();
    return true;
  });
  progress.reset();
  const double first_token_ms = first_ms.value_or(0);
  const double rate = later_tokens == 0 ? 0 : 1000.0 * later_tokens / (running.Milliseconds() - first_token_ms);

  if (arguments.json) {
    Json result = {{"sequences", generated.sequences}};
    if (!generated.scores.empty()) result["scores"] = generated.scores;
    result.update({{"load_ms", load_ms}, {"first_token_ms", first_token_ms}, {"tokens_per_second", rate}});
    PrintJson(result);
    return true;
  }
  for (const Tokens& sequence : generated.sequences) {
    std::vector<std::string> ids(sequence.size());
    std::ranges::transform(sequence, ids.begin(), [](int64_t token) { return std::to_string(token); });
    std::cout << Join(ids, ",") << '\n';
  }
  std::cout << "Loaded in " << Duration(load_ms) << ", first token in " << Duration(first_token_ms)
            << (later_tokens > 0 ? ", then " + Significant(rate, rate < 999 ? 3 : 6) + " tokens per second" : "")
            << '\n';
  return true;
}

}  // namespace frit::cli
