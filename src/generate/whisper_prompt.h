#pragma once

#include "absl/functional/function_ref.h"
#include "src/generate/settings.h"

namespace frit::generate {

// Gives for each row the likeliest of these tokens to follow the start token.
using LanguageDetector = absl::FunctionRef<StatusOr<Tokens>(const Tokens& languages)>;

// The prompts that transformers builds for Whisper: any earlier text, the start token, the language, the task, and
// whether timestamps are wanted. It calls `detect` if the model has languages and the settings name none.
StatusOr<std::vector<Tokens>> WhisperPrompts(const Settings& settings, int64_t start, size_t rows,
                                             LanguageDetector detect);

}  // namespace frit::generate
