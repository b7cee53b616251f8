#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "src/runtime/session.h"

// Models are written in ONNX's text syntax. Without a <...> header, the text gets the newest opset of every domain,
// "frit" and "com.microsoft" included. Output types may be left out:
//   g (float[N, 3] x) => (y) <float two = {2}> { y = Mul(x, two) }
namespace frit::test {

using Inputs = std::map<std::string, Datum>;

// The bytes of a model file.
std::string Serialize(std::string_view text);
StatusOr<Model> Import(std::string_view text);

// Options without providers get the CPU, and two threads unless they say otherwise.
StatusOr<std::unique_ptr<Session>> Load(Model model, SessionOptions options = {});
StatusOr<std::unique_ptr<Session>> Load(std::string_view text, SessionOptions options = {});

StatusOr<std::vector<Datum>> Evaluate(const Session& session, const Inputs& inputs);
StatusOr<std::vector<Datum>> Evaluate(std::string_view text, const Inputs& inputs, SessionOptions options = {});

// The outputs as tensors. A failure throws, which fails the test with the message.
std::vector<Tensor> Outputs(const Session& session, const Inputs& inputs);
std::vector<Tensor> Outputs(std::string_view text, const Inputs& inputs, SessionOptions options = {});

// The message with which loading or running fails; empty if neither does.
std::string Failure(std::string_view text, const Inputs& inputs = {});

SessionOptions Unfused();

// How many nodes of the graph, and of the bodies in it, are or have absorbed this operator.
int Count(const Graph& graph, std::string_view op);

// Unwraps a result. A failure throws.
void Check(const Status& status);
template <class T>
T Check(StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

}  // namespace frit::test
