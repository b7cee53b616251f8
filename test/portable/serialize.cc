// Without libonnx, serve_models.py parses a model's text on the host.

#include <iostream>
#include <stdexcept>

#include "absl/strings/escaping.h"
#include "test/support/serialize.h"

namespace frit::test {

std::string SerializeWhole(const std::string& text) {
  std::cout << "\nPARSE " << absl::Base64Escape(text) << '\n' << std::flush;
  std::string verdict, reply, bytes;
  if (!(std::cin >> verdict >> reply) || !absl::Base64Unescape(reply, &bytes)) {
    throw std::runtime_error("run this program through test/portable/serve_models.py");
  }
  if (verdict != "MODEL") throw std::runtime_error(bytes);
  return bytes;
}

}  // namespace frit::test
