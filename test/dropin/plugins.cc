// The plugin of examples/provider/, which so runs under both hosts.

#include "test/dropin/client.h"

namespace frit::test {
namespace {

using namespace testing;

constexpr const char* kProvider = "ExampleExecutionProvider";
constexpr const char* kModel = R"(g (float[N, 2] x) => (float[N, 2] y) <float[2] w = {10, -20}> {
  a = Add(x, w)  r = Relu(a)  n = Neg(r)  y = Mul(n, x) })";

class Plugin : public Client {
 protected:
  Plugin() { env.RegisterExecutionProviderLibrary("example", EXAMPLE_PLUGIN); }
  ~Plugin() override { EXPECT_EQ(Ort::GetApi().UnregisterExecutionProviderLibrary(env, "example"), nullptr); }

  std::vector<Ort::ConstEpDevice> Devices() const {
    std::vector<Ort::ConstEpDevice> devices = env.GetEpDevices();
    std::erase_if(devices, [](Ort::ConstEpDevice device) { return std::string_view(device.EpName()) != kProvider; });
    return devices;
  }

  void Add(const std::unordered_map<std::string, std::string>& settings = {}) {
    options.AppendExecutionProvider_V2(env, Devices(), settings);
  }

  static void Check(Ort::Session session) {
    EXPECT_THAT(Elements(Fetch(session, "y", Row({1, 2}))), ElementsAre(-11, 0));
  }
};

TEST_F(Plugin, ListsItsDevice) {
  ASSERT_THAT(Devices(), SizeIs(1));
  EXPECT_STREQ(Devices()[0].EpVendor(), "Example");
  EXPECT_STREQ(Devices()[0].EpMetadata().GetValue("version"), "1.0.0");
  EXPECT_EQ(Devices()[0].Device().Type(), OrtHardwareDeviceType_CPU);
  EXPECT_THROW(env.RegisterExecutionProviderLibrary("example", EXAMPLE_PLUGIN), Ort::Exception);
  EXPECT_THROW(env.RegisterExecutionProviderLibrary("absent", "/no/such/plugin.so"), Ort::Exception);
}

TEST_F(Plugin, SharesAModelWithTheCpu) {
  Add();
  Check(Load(kModel));
}

TEST_F(Plugin, TakesOptions) {
  options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  Add({{"skip", "Relu"}});
  Ort::Session session = Load("g (float[N, 2] x) => (float[N, 2] y) { y = Add(x, x) }");
  EXPECT_THAT(Elements(Fetch(session, "y", Row({1, 2}))), ElementsAre(2, 4));
  EXPECT_THROW(Load("g (float[N, 2] x) => (float[N, 2] y) { y = Relu(x) }"), Ort::Exception);
}

TEST_F(Plugin, SavesAndLoadsAContextModel) {
  const std::string source = Write("model.onnx", ModelBytes(kModel)), saved = folder / "model_ctx.onnx";
  Add();
  Ort::SessionOptions saving = options.Clone();
  saving.AddConfigEntry("ep.context_enable", "1");
  Check(Ort::Session(env, source.c_str(), saving));
  Check(Ort::Session(env, saved.c_str(), options));
  EXPECT_THROW(Ort::Session(env, saved.c_str(), Ort::SessionOptions()), Ort::Exception);
}

}  // namespace
}  // namespace frit::test
