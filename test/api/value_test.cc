#include "test/api/support.h"

namespace frit::test {
namespace {

using testing::ElementsAre;

constexpr float kSamples[] = {1.5, -2, 3};

Value SavedAndLoaded(const Value& value, const std::string& name) {
  const std::string path = testing::TempDir() + "frit_" + std::to_string(getpid()) + name;
  value.Save(path);
  Value loaded = Value::Load(path);
  std::remove(path.c_str());
  return loaded;
}

TEST(ApiValue, BorrowSharesAndCopyDoesNot) {
  EXPECT_EQ(Value::Borrow(kSamples, {3}).data(), kSamples);
  const Value copy = Value::Copy(kSamples, {3, 1});
  EXPECT_NE(copy.data(), kSamples);
  EXPECT_THAT(copy.shape(), ElementsAre(3, 1));
  EXPECT_THAT(Elements(copy), ElementsAre(1.5, -2, 3));
}

TEST(ApiValue, IsSharedWhileAnythingElseHoldsItsElements) {
  EXPECT_TRUE(Value::Borrow(kSamples, {3}).is_shared());
  const Value copy = Value::Copy(kSamples, {3});
  EXPECT_FALSE(copy.is_shared());
  const Value sequence = Value::Sequence({copy});
  EXPECT_TRUE(copy.is_shared());
}

TEST(ApiValue, WrapKeepsItsOwnerWhileAnythingHoldsTheElements) {
  const auto owner = std::make_shared<std::vector<float>>(3, 2);
  EXPECT_FAILS(Value::Wrap(FRIT_FLOAT32, nullptr, {3}, /*read_only=*/false, owner), FRIT_INVALID, "NULL");
  {
    const Value sequence = Value::Sequence({Value::Wrap(FRIT_FLOAT32, owner->data(), {3}, /*read_only=*/false, owner)});
    EXPECT_EQ(owner.use_count(), 2);
    sequence.item(0).Assign(Value::Borrow(kSamples, {3}));
  }
  EXPECT_EQ(owner.use_count(), 1);
  EXPECT_THAT(*owner, ElementsAre(1.5, -2, 3));
}

TEST(ApiValue, ReadOnlyStaysReadOnlyThroughSequencesAndMaps) {
  const Value constant = Value::Wrap(FRIT_FLOAT32, kSamples, {3}, /*read_only=*/true, nullptr);
  const Value keys = constant.To(FRIT_INT64);
  for (const Value& value :
       {constant, Value::Sequence({constant}).item(0), Value::Map(keys, constant).entries().second}) {
    EXPECT_FAILS(value.Assign(constant), FRIT_INVALID, "read-only");
  }
  EXPECT_FALSE(constant.To(FRIT_FLOAT32).is_read_only());
}

TEST(ApiValue, HoldsScalarsAndEmptyTensors) {
  EXPECT_EQ(Value::Borrow(kSamples, {}).count(), 1);
  EXPECT_EQ(Value::Borrow<float>(nullptr, {2, 0}).count(), 0);
  EXPECT_EQ(Value().kind(), FRIT_NONE);
}

TEST(ApiValue, RejectsImpossibleTensors) {
  const int64_t shape[] = {4};
  frit_value* handle = nullptr;
  EXPECT_FAILS(detail::Check(frit_value_borrow(FRIT_FLOAT32, shape, 1, kSamples, 12, &handle)), FRIT_INVALID,
               "takes 16 bytes");
  EXPECT_FAILS(Value::Borrow(kSamples, {-3}), FRIT_INVALID, "-3");
  EXPECT_FAILS(Value::Borrow<float>(nullptr, {3}), FRIT_INVALID, "NULL");
  EXPECT_FAILS(Value::Borrow(FRIT_FLOAT32, reinterpret_cast<const char*>(kSamples) + 1, {2}), FRIT_INVALID, "aligned");
  EXPECT_FAILS(Value::Strings({"one"}, {2}), FRIT_INVALID, "2 strings");
  EXPECT_THROW(Value::Copy(kSamples, {int64_t{1} << 40, int64_t{1} << 40}), Error);
}

TEST(ApiValue, ChecksTheTypeThatIsRead) {
  const Value value = Value::Borrow(kSamples, {3});
  EXPECT_FAILS(value.data<double>(), FRIT_INVALID, "holds float32, not float64");
  EXPECT_FAILS(value.item(0), FRIT_INVALID, "not a sequence");
  EXPECT_FAILS(Value::Sequence({value}).item(1), FRIT_INVALID, "no item 1");
  EXPECT_THAT(Elements<int64_t>(value.To(FRIT_INT64)), ElementsAre(1, -2, 3));
}

TEST(ApiValue, StringsMayHoldZeroBytes) {
  const std::string text("a\0b", 3);
  EXPECT_EQ(Value::Strings({text}, {}).string(0), text);
}

TEST(ApiValue, OneLongStringDoesNotMakeAGiantFile) {
  std::vector<std::string> strings(20'000);
  strings[0].assign(20'000, 'x');
  EXPECT_FAILS(SavedAndLoaded(Value::Strings(strings, {20'000}), "value.npy"), FRIT_UNSUPPORTED, "use .pb");
}

TEST(ApiValue, SurvivesBothFileFormats) {
  for (const char* name : {"value.npy", "value.pb"}) {
    const Value numbers = SavedAndLoaded(Value::Borrow(kSamples, {1, 3}), name);
    EXPECT_THAT(numbers.shape(), ElementsAre(1, 3));
    EXPECT_THAT(Elements(numbers), ElementsAre(1.5, -2, 3));
    EXPECT_EQ(SavedAndLoaded(Value::Strings({"", "Zürich"}, {2}), name).string(1), "Zürich");
  }
  const Value narrow = Value::Borrow(kSamples, {3}).To(FRIT_BFLOAT16);
  EXPECT_THAT(Elements(SavedAndLoaded(narrow, "value.pb").To(FRIT_FLOAT32)), ElementsAre(1.5, -2, 3));
  EXPECT_FAILS(SavedAndLoaded(narrow, "value.npy"), FRIT_UNSUPPORTED, "use .pb");
}

}  // namespace
}  // namespace frit::test
