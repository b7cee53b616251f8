#pragma once

#include <set>
#include <string_view>

#include "src/generate/files.h"

namespace frit::api {

// A model's settings, as its config.json and generation_config.json give them.
class DefaultSettings {
 public:
  // Members that transformers does not know either are passed over.
  static StatusOr<DefaultSettings> Read(const generate::Files& files);

  // The settings of a run, given a JSON object whose members must all be known. null restores Frit's own default.
  // Fails if the result asks for something that would change the text and that Frit lacks.
  StatusOr<generate::Settings> With(std::string_view json) const;

  // The defaults that a layer above the loop acts on, as a JSON object: eos_token_id and stop_strings, which are lists;
  // max_length, max_new_tokens and positions, which may be null; num_beams, num_return_sequences, do_sample,
  // is_whisper and has_encoder.
  std::string Describe() const;

 private:
  generate::Settings settings_;
  std::string file_;
  std::vector<std::string> stop_strings_;
  bool has_encoder_ = false;
  std::set<std::string_view> lacking_;  // What the file asks for and Frit lacks. A run may still switch it off.
};

}  // namespace frit::api
