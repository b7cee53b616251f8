// Part of frit.hpp: turns the statuses of frit.h into exceptions.
#pragma once

#include <memory>
#include <stdexcept>
#include <string>

#include "frit/frit.h"

namespace frit {
// Keeps these names apart from the library's own at link time.
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(frit_code code, const std::string& message) : std::runtime_error(message), code_(code) {}
  frit_code code() const { return code_; }

 private:
  frit_code code_;
};

namespace detail {

inline void Check(frit_status* status) {
  if (!status) return;
  const std::unique_ptr<frit_status, void (*)(frit_status*)> owner(status, frit_status_free);
  throw Error(frit_status_code(status), frit_status_message(status));
}

// Calls a C function whose last parameter receives its result.
template <class Result, class Function, class... Arguments>
Result* Receive(Function function, Arguments... arguments) {
  Result* result = nullptr;
  Check(function(arguments..., &result));
  return result;
}

inline std::string TakeText(char* text) {
  const std::unique_ptr<char, void (*)(char*)> owner(text, frit_text_free);
  return text;
}

}  // namespace detail
}  // namespace v1
}  // namespace frit
