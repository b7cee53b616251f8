#include "test/support/models.h"

#include <algorithm>
#include <deque>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "contrib_ops/contrib_ops.h"
#include "providers/cpu/provider.h"
#include "src/onnx/import.h"
#include "test/support/serialize.h"

namespace frit::test {

void Check(const Status& status) {
  if (!status.ok()) throw std::runtime_error(std::string(status.message()));
}

std::string Serialize(std::string_view text) {
  constexpr std::string_view kHeader =
      R"(<ir_version: 10, opset_import: ["": 27, "ai.onnx.ml": 5, "ai.onnx.preview": 1, "frit": 1, "com.microsoft": 1]>)";
  return SerializeWhole(StrCat(absl::StripLeadingAsciiWhitespace(text).starts_with('<') ? "" : kHeader, text));
}

StatusOr<Model> Import(std::string_view text) {
  // A model borrows its large weights from these bytes.
  thread_local std::deque<std::string> files;
  return ImportBytes(files.emplace_back(Serialize(text)), "", {.ops = &contrib::AllOps()});
}

StatusOr<std::unique_ptr<Session>> Load(Model model, SessionOptions options) {
  if (options.providers.empty()) options.providers = {cpu::CreateProvider()};
  if (options.threads == 0) options.threads = 2;
  return Session::Create(std::move(model), std::move(options));
}

StatusOr<std::unique_ptr<Session>> Load(std::string_view text, SessionOptions options) {
  FRIT_ASSIGN(Model model, Import(text));
  return Load(std::move(model), std::move(options));
}

StatusOr<std::vector<Datum>> Evaluate(const Session& session, const Inputs& inputs) {
  std::vector<Feed> feeds;
  for (const auto& [name, datum] : inputs) feeds.push_back({name, &datum});
  return session.Run(feeds);
}

StatusOr<std::vector<Datum>> Evaluate(std::string_view text, const Inputs& inputs, SessionOptions options) {
  FRIT_ASSIGN(const std::unique_ptr<Session> session, Load(text, std::move(options)));
  return Evaluate(*session, inputs);
}

std::vector<Tensor> Outputs(const Session& session, const Inputs& inputs) {
  std::vector<Tensor> tensors;
  for (const Datum& datum : Check(Evaluate(session, inputs))) tensors.push_back(datum.tensor());
  return tensors;
}

std::vector<Tensor> Outputs(std::string_view text, const Inputs& inputs, SessionOptions options) {
  return Outputs(*Check(Load(text, std::move(options))), inputs);
}

std::string Failure(std::string_view text, const Inputs& inputs) {
  return std::string(Evaluate(text, inputs).status().message());
}

SessionOptions Unfused() { return {.passes = {.fuse = false}}; }

int Count(const Graph& graph, std::string_view op) {
  int count = 0;
  for (const Node* node : graph.nodes()) {
    count += static_cast<int>(node->is(op)) + static_cast<int>(std::ranges::count(node->absorbed, op));
    if (!node->def().is(Trait::kSelfSized)) continue;
    for (const Graph* body : Subgraphs(*node)) count += Count(*body, op);
  }
  return count;
}

}  // namespace frit::test
