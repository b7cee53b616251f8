// An application's DLL whose session, and so whose workers, end in a static destructor.

#include "frit/frit.hpp"

// The model takes x of float[256, 256].
extern "C" __declspec(dllexport) void RunAndKeep(const char* model) {
  static const frit::Session session(model, frit::Options().SetThreads(4));
  const std::vector<float> x(256 * 256);
  session.Run({{"x", frit::Value::Borrow(x.data(), {256, 256})}});
}
