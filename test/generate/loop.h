#pragma once

#include "providers/cpu/provider.h"
#include "src/generate/generator.h"
#include "test/support/models.h"
#include "test/support/tensors.h"

namespace frit::test {

using Sequences = std::vector<generate::Tokens>;

// A generator around a decoder that is written as text.
class TextLoop {
 public:
  explicit TextLoop(std::string_view text, Providers devices = {}, const generate::CacheOptions& cache = {},
                    const generate::DisabledPasses& disabled = {})
      : providers_(std::move(devices)) {
    providers_.push_back(cpu::CreateProvider());
    Model model = Check(Import(text));
    RewriteLog log;
    SessionOptions options = {providers_, 1};
    options.passes.disabled = disabled;
    Check(Optimize(*model.graph, options, log));
    generator_ = generate::Generator::Compile({.decoder = std::move(model.graph), .disabled_passes = disabled},
                                              {providers_, pool_.threads(), log}, cache);
  }

  StatusOr<generate::Results> Try(const generate::Tensors& inputs, const generate::Settings& settings,
                                  const generate::TokenCallback& on_tokens = nullptr) {
    FRIT_TRY(generator_.status());
    return generator_->Run(inputs, settings, on_tokens, pool_);
  }
  Sequences Run(const generate::Tokens& prompt, const generate::Settings& settings,
                const generate::TokenCallback& on_tokens = nullptr) {
    return Check(Try({{"input_ids", Ints({1, std::ssize(prompt)}, prompt)}}, settings, on_tokens)).sequences;
  }
  std::string Failure(const generate::Tensors& inputs, const generate::Settings& settings = {}) {
    return std::string(Try(inputs, settings).status().message());
  }
  const generate::Decoder& decoder() const { return generator_->decoder(); }

 private:
  Providers providers_;
  ThreadPool pool_{2};
  StatusOr<generate::Generator> generator_;
};

}  // namespace frit::test
