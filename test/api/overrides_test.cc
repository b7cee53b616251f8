#include <onnx/onnx_pb.h>

#include "test/api/support.h"

namespace frit::test {
namespace {

using testing::ElementsAre;

constexpr float kSamples[] = {1, 2, 10, 20};
constexpr const char* kShift = "g (float[n, 2] x) => (float[n, columns] y) <float[2] w = {0, 0}> { y = Add(x, w) }";

std::vector<float> Shifted(const std::string& model, const Options& options) {
  return Elements(Session::FromBytes(model, options).Run({{"x", Value::Borrow(kSamples, {1, 2})}})[0]);
}

// The model with `w` at this offset of a file that does not exist.
std::string WithExternalWeight(int offset) {
  onnx::ModelProto model;
  EXPECT_TRUE(model.ParseFromString(Serialize(kShift)));
  onnx::TensorProto& weight = *model.mutable_graph()->mutable_initializer(0);
  weight.clear_float_data();
  weight.set_data_location(onnx::TensorProto::EXTERNAL);
  for (const auto& [key, value] :
       {std::pair<std::string, std::string>{"location", "./w.bin"}, {"offset", std::to_string(offset)}}) {
    onnx::StringStringEntryProto& entry = *weight.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
  return model.SerializeAsString();
}

TEST(ApiOverrides, AnInitializerIsReplacedWithoutBeingRead) {
  const Value tens = Value::Borrow(kSamples + 2, {2});
  EXPECT_THAT(Shifted(Serialize(kShift), Options().SetInitializer("w", tens)), ElementsAre(11, 22));
  EXPECT_THAT(Shifted(WithExternalWeight(0), Options().SetInitializer("w", tens)), ElementsAre(11, 22));
  EXPECT_THAT(Shifted(Serialize(kShift), Options().SetInitializer("v", tens, false)), ElementsAre(1, 2));
  EXPECT_FAILS(Shifted(Serialize(kShift), Options().SetInitializer("v", tens)), FRIT_INVALID, "no initializer 'v'");
  EXPECT_FAILS(Shifted(Serialize(kShift), Options().SetInitializer("w", Value::Borrow(kSamples, {3}))), FRIT_INVALID,
               "its replacement is float32[3]");
}

TEST(ApiOverrides, ExternalDataMayComeFromMemory) {
  const Value bytes = Value::Borrow(kSamples, {4});
  EXPECT_THAT(Shifted(WithExternalWeight(8), Options().SetExternalFile("w.bin", bytes)), ElementsAre(11, 22));
  EXPECT_FAILS(Shifted(WithExternalWeight(12), Options().SetExternalFile("w.bin", bytes)), FRIT_INVALID, "has only 16");
}

TEST(ApiOverrides, DimensionsAreFixedByNameOrDenotationWhereTheyExist) {
  onnx::ModelProto model;
  EXPECT_TRUE(model.ParseFromString(Serialize(kShift)));
  auto& type = *model.mutable_graph()->mutable_input(0)->mutable_type();
  type.set_denotation("IMAGE");
  type.mutable_tensor_type()->mutable_shape()->mutable_dim(0)->set_denotation("DATA_BATCH");
  const auto rows = [&](const Options& options) {
    return Session::FromBytes(model.SerializeAsString(), options).inputs()[0].extent(0);
  };
  EXPECT_EQ(rows(Options().OverrideDims("n", false, 4)), 4);
  EXPECT_EQ(rows(Options().OverrideDims("DATA_BATCH", true, 5)), 5);
  EXPECT_EQ(rows(Options().OverrideDims("other", false, 4).OverrideDims("n", true, 4)), -1);
  EXPECT_EQ(Session::FromBytes(model.SerializeAsString()).inputs()[0].denotation(), "IMAGE");
}

TEST(ApiPorts, AnOutputHasTheExtentsThatInferenceKnows) {
  const Session session = Session::FromBytes(Serialize(kShift));
  EXPECT_EQ(session.outputs()[0].dim_name(0), "n");
  EXPECT_EQ(session.outputs()[0].extent(1), 2);
}

TEST(ApiPorts, ContainersAreDescribedToTheirLeaves) {
  const Session session = Session::FromBytes(Serialize(R"(g (float[n, 2] x) => (seq(map(int64, float)) y) {
      y = ai.onnx.ml.ZipMap<classlabels_int64s = [3, 4]>(x) })"));
  const Port map = session.outputs()[0].contents().value_or(session.inputs()[0]);
  EXPECT_EQ(map.kind(), FRIT_MAP);
  EXPECT_EQ(map.key_dtype(), FRIT_INT64);
  EXPECT_EQ(map.dtype(), FRIT_FLOAT32);
  EXPECT_FALSE(session.inputs()[0].contents());
}

}  // namespace
}  // namespace frit::test
