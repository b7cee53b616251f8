#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <numeric>

#include "absl/strings/numbers.h"
#include "providers/cpu/kernels/families.h"
#include "providers/cpu/ml/loaded_kernel.h"
#include "providers/cpu/ml/vocabulary.h"

namespace frit::cpu {
namespace {

void CopyElement(const Tensor& source, int64_t from, void* target, int64_t to) {
  const size_t width = ElementSize(source.dtype());
  CopyElements(source.dtype(), source.data<std::byte>() + from * width, static_cast<std::byte*>(target) + to * width,
               1);
}

// Zeros, or empty strings.
StatusOr<Tensor> BlankRow(DataType dtype, int64_t width) {
  FRIT_ASSIGN(Tensor row, Tensor::Allocate(dtype, {1, width}));
  if (dtype != kString) std::memset(row.mutable_data(), 0, row.bytes());
  return row;
}

class KeyedKernel : public Kernel {
 public:
  virtual Status Load(const Node& node) {
    FRIT_ASSIGN(keys_, Vocabulary::Of(EncoderKeys(node.attributes)));
    return OkStatus();
  }

 protected:
  // Looks up the elements of the input, in blocks and on all threads. `write` gets the index of a block's first and the
  // positions of all, and costs `cost` for each.
  void Lookup(const RunContext& run, DataType dtype, int64_t count, int64_t cost,
              absl::FunctionRef<void(int64_t first, Span<const int64_t> positions)> write) const {
    run.pool().ForRanges(count, keys_.cost() + cost, [&](int64_t begin, int64_t end, int /*worker*/) {
      std::array<int64_t, 512> positions;
      for (int64_t first = begin; first < end; first += positions.size()) {
        const size_t size = std::min<size_t>(positions.size(), end - first);
        keys_.Find(dtype, run.input<std::byte>(0) + first * ElementSize(dtype), size, positions.data());
        write(first, {positions.data(), size});
      }
    });
  }

  Vocabulary keys_;
};

class LabelEncoder final : public KeyedKernel {
 public:
  Status Load(const Node& node) override {
    const Attributes& attributes = node.attributes;
    FRIT_ASSIGN(const Tensor values, EncoderValues(attributes).ToTensor());
    const DataType dtype = values.dtype();
    FRIT_ASSIGN(const Tensor fallback, Fallback(attributes, dtype));
    FRIT_ASSIGN(table_, Tensor::Allocate(dtype, {1 + values.count()}));
    CopyElement(fallback, 0, table_.mutable_data(), 0);
    CopyElements(dtype, values.data(), table_.mutable_data<std::byte>() + ElementSize(dtype), values.count());
    return KeyedKernel::Load(node);
  }

  StatusOr<Step> Prepare(PrepareContext& context) const override {
    return [this, dtype = context.input(0).dtype, count = context.input(0).count()](const RunContext& run) {
      const size_t width = ElementSize(table_.dtype());
      Lookup(run, dtype, count, 4 * static_cast<int64_t>(width), [&](int64_t first, Span<const int64_t> positions) {
        std::byte* target = run.output<std::byte>(0) + first * width;
        if (width == sizeof(uint32_t)) return Translate<sizeof(uint32_t)>(positions, target);
        if (width == sizeof(uint64_t)) return Translate<sizeof(uint64_t)>(positions, target);
        for (int64_t i = 0; i < std::ssize(positions); ++i) CopyElement(table_, positions[i] + 1, target, i);
      });
      return OkStatus();
    };
  }

 private:
  static StatusOr<Tensor> Fallback(const Attributes& attributes, DataType dtype) {
    if (attributes.Has("default_tensor")) {
      FRIT_ASSIGN(const Tensor given, attributes.GetTensor("default_tensor").Owned());
      FRIT_REQUIRE(given.count() == 1, "default_tensor holds ", given.count(), " values, expected 1");
      return given.To(dtype);
    }
    if (dtype == kString) return Tensor::Vector<std::string>({attributes.GetString("default_string")});
    if (kIntegerTypes.contains(dtype)) return Tensor::Vector<int64_t>({attributes.GetInt("default_int64")}).To(dtype);
    return Tensor::Scalar(attributes.GetFloat("default_float"), kFloat32).To(dtype);
  }

  template <size_t kWidth>
  void Translate(Span<const int64_t> positions, std::byte* target) const {
    const auto* table = table_.data<std::byte>();
    for (size_t i = 0; i < positions.size(); ++i)
      std::memcpy(target + i * kWidth, table + (positions[i] + 1) * kWidth, kWidth);
  }

  static_assert(Vocabulary::kAbsent == -1);
  Tensor table_;  // The default, then the values.
};

class OneHotEncoder final : public KeyedKernel {
 public:
  StatusOr<Step> Prepare(PrepareContext& context) const override {
    const DataType dtype = context.input(0).dtype;
    const int64_t count = context.input(0).count(), width = keys_.entries().count();
    const bool allow_unknown = context.attributes().GetBool("zeros");
    return [=, this](const RunContext& run) -> Status {
      std::atomic<int64_t> first_unknown = count;
      Lookup(run, dtype, count, 4 * width, [&](int64_t first, Span<const int64_t> positions) {
        float* rows = run.output<float>(0) + first * width;
        std::fill_n(rows, positions.size() * width, 0.0F);
        for (int64_t i = 0; i < std::ssize(positions); ++i) {
          if (positions[i] != Vocabulary::kAbsent) {
            rows[i * width + positions[i]] = 1;
          } else if (!allow_unknown) {
            int64_t seen = first_unknown;
            while (first + i < seen && !first_unknown.compare_exchange_weak(seen, first + i)) continue;
          }
        }
      });
      FRIT_REQUIRE(first_unknown == count, "element ", first_unknown.load(),
                   " of the input is not one of the model's categories");
      return OkStatus();
    };
  }
};

class DictVectorizer final : public KeyedKernel {
 public:
  StatusOr<std::vector<Datum>> Compute(Span<const Datum> inputs, ThreadPool& /*pool*/) const override {
    const Tensor& keys = inputs[0].map_keys();
    const Tensor& values = inputs[0].map_values();
    FRIT_REQUIRE(keys.count() == 0 || keys.dtype() == keys_.entries().dtype(), "the map's keys are ", keys.dtype(),
                 ", but the vocabulary holds ", keys_.entries().dtype());
    std::vector<int64_t> positions(keys.count());
    keys_.Find(keys.dtype(), keys.data(), keys.count(), positions.data());
    FRIT_ASSIGN(Tensor row, BlankRow(values.dtype(), keys_.entries().count()));
    for (size_t i = 0; i < positions.size(); ++i) {
      if (positions[i] != Vocabulary::kAbsent) CopyElement(values, i, row.mutable_data(), positions[i]);
    }
    return std::vector<Datum>{row};
  }
};

// Between float32, int64 and strings.
StatusOr<Tensor> CastMapValues(const Tensor& values, DataType dtype) {
  if ((values.dtype() == kString) == (dtype == kString)) return values.To(dtype);
  FRIT_ASSIGN(Tensor result, Tensor::Allocate(dtype, values.shape()));
  for (int64_t i = 0; i < values.count(); ++i) {
    if (dtype == kString) {
      result.mutable_data<std::string>()[i] = std::to_string(values.data<float>()[i]);
      continue;
    }
    const std::string& text = values.data<std::string>()[i];
    FRIT_REQUIRE(dtype == kInt64 ? absl::SimpleAtoi(text, result.mutable_data<int64_t>() + i)
                                 : absl::SimpleAtof(text, result.mutable_data<float>() + i),
                 "cannot read '", text, "' as ", dtype);
  }
  return result;
}

StatusOr<std::vector<Datum>> CastMap(const Node& node, Span<const Datum> inputs, ThreadPool& /*pool*/) {
  FRIT_REQUIRE(inputs[0].map_keys().dtype() == kInt64, "the map's keys are ", inputs[0].map_keys().dtype(),
               ", expected int64");
  const Span<const int64_t> keys = inputs[0].map_keys().values<int64_t>();
  FRIT_ASSIGN(const Tensor values, CastMapValues(inputs[0].map_values(), node.output()->dtype()));
  const bool sparse = node.attributes.GetString("map_form") == "SPARSE";
  FRIT_ASSIGN(Tensor row, BlankRow(values.dtype(), sparse ? node.attributes.GetInt("max_map") : values.count()));
  if (row.dtype() == kString) std::fill_n(row.mutable_data<std::string>(), row.count(), "0.f");

  std::vector<int64_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return keys[a] < keys[b]; });
  for (size_t i = 0; i < order.size(); ++i) {
    const int64_t position = sparse ? keys[order[i]] : static_cast<int64_t>(i);
    FRIT_REQUIRE(position >= 0 && position < row.count(), "key ", position, " is outside a row of ", row.count());
    CopyElement(values, order[i], row.mutable_data(), position);
  }
  return std::vector<Datum>{row};
}

// All the maps share one tensor of keys and one block of values.
class ZipMap final : public Kernel {
 public:
  Status Load(const Node& node) {
    FRIT_ASSIGN(labels_, ClassLabels(node.attributes).ToTensor());
    return OkStatus();
  }

  StatusOr<std::vector<Datum>> Compute(Span<const Datum> inputs, ThreadPool& /*pool*/) const override {
    FRIT_ASSIGN(Tensor owned, inputs[0].tensor().Owned());
    const auto scores = std::make_shared<Tensor>(std::move(owned));
    const int64_t width = labels_.count();
    std::vector<Datum> maps;
    maps.reserve(scores->count() / width);
    for (int64_t first = 0; first < scores->count(); first += width) {
      Buffer row(scores, scores->mutable_data<float>() + first);
      maps.push_back(Datum::Map(labels_, Tensor::Share(kFloat32, {width}, std::move(row))));
    }
    return std::vector<Datum>{Datum::Sequence(std::move(maps))};
  }

 private:
  Tensor labels_;
};

}  // namespace

void AddEncoders(KernelTable& table) {
  constexpr TypeSet kTypes = kString | kInt64 | kFloat32 | kFloat64;
  table.AddFactory("ai.onnx.ml.LabelEncoder", kTypes | kInt16 | kInt32, LoadKernel<LabelEncoder>);
  table.AddFactory("ai.onnx.ml.OneHotEncoder", kTypes | kInt32, LoadKernel<OneHotEncoder>);
  table.AddFactory("ai.onnx.ml.DictVectorizer", kTypes, LoadKernel<DictVectorizer>);
  table.AddSelfSized("ai.onnx.ml.CastMap", kString | kFloat32, CastMap);
  table.AddFactory("ai.onnx.ml.ZipMap", kFloat32, LoadKernel<ZipMap>);
}

}  // namespace frit::cpu
