#include "test/providers/cuda/harness/libraries.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "src/base/convert.h"

namespace frit::test {
namespace {

using cuda::MatrixLayout;
using cuda::Operation;

int64_t RowsUsed(const MatrixLayout& layout) { return layout.transposed ? layout.columns : layout.rows; }
int64_t ColumnsUsed(const MatrixLayout& layout) { return layout.transposed ? layout.rows : layout.columns; }

// One matrix of a batch, as the product uses it. Null data reads as zeros.
class Matrix {
 public:
  Matrix(DataType dtype, const void* data, const MatrixLayout& layout, int64_t index)
      : layout_(layout), values_(layout.rows * layout.columns) {
    if (data == nullptr) return;
    ConvertElements(dtype, static_cast<const std::byte*>(data) + index * layout.batch_stride * ElementSize(dtype),
                    kFloat64, values_.data(), std::ssize(values_));
  }

  double& at(int64_t row, int64_t column) {
    return values_[layout_.transposed ? row * layout_.rows + column : column * layout_.rows + row];
  }

  // TF32 lacks the last 13 bits of a float32.
  void RoundToTf32(bool ties_to_even) {
    constexpr uint32_t kUnit = 1 << 13;
    for (double& value : values_) {
      const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
      const uint32_t half = kUnit / 2 - (ties_to_even && (bits & kUnit) == 0 ? 1 : 0);
      if (std::isfinite(value)) value = std::bit_cast<float>((bits + half) & ~(kUnit - 1));
    }
  }

 private:
  MatrixLayout layout_;
  std::vector<double> values_;
};

double Epilogue(Operation activation, double x) {
  if (activation == Operation::kNone) return x;
  return 0.5 * x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

void MultiplyOne(const cuda::ProductCall& call, const cuda::ProductOperands& operands, Arithmetic arithmetic,
                 int64_t n) {
  const DataType dtype = call.result_dtype;
  Matrix a(call.dtype, operands.a, call.a, n);
  Matrix b(call.dtype, operands.b, call.b, n);
  if (call.tf32 && call.dtype == kFloat32) {
    a.RoundToTf32(arithmetic.ties_to_even);
    b.RoundToTf32(arithmetic.ties_to_even);
  }
  Matrix d(dtype, call.has_c ? operands.c : nullptr, call.d, n);
  Matrix bias(dtype, call.has_bias ? operands.bias : nullptr, {.rows = call.d.rows, .columns = 1}, 0);
  for (int64_t column = 0; column < call.d.columns; ++column) {
    for (int64_t row = 0; row < call.d.rows; ++row) {
      double sum = 0;
      for (int64_t k = 0; k < RowsUsed(call.b); ++k) {
        sum += a.at(row, k) * b.at(k, column);
        if (arithmetic.sums_in_float) sum = static_cast<float>(sum);
      }
      d.at(row, column) = Epilogue(call.activation, call.alpha * sum + d.at(row, column) + bias.at(row, 0));
    }
  }
  ConvertElements(kFloat64, &d.at(0, 0), dtype,
                  static_cast<std::byte*>(operands.d) + n * call.d.batch_stride * ElementSize(dtype),
                  call.d.rows * call.d.columns);
}

// Where the call stores element `index` of a channels-first tensor.
int64_t PlaceOf(const cuda::ConvolutionCall& call, int64_t index, int64_t channels, int64_t pixels) {
  return call.channels_last
             ? (index / (channels * pixels) * pixels + index % pixels) * channels + index / pixels % channels
             : index;
}

std::vector<double> Read(const cuda::ConvolutionCall& call, const void* data, const Shape& shape) {
  std::vector<double> stored(ElementCount(shape)), values(stored.size());
  if (data != nullptr) ConvertElements(call.dtype, data, kFloat64, stored.data(), std::ssize(stored));
  const int64_t pixels = Strides(shape)[1];
  for (int64_t i = 0; i < values.size(); ++i) values[i] = stored[PlaceOf(call, i, shape[1], pixels)];
  return values;
}

void Write(const cuda::ConvolutionCall& call, const std::vector<double>& values, const Shape& shape, void* data) {
  std::vector<double> stored(values.size());
  const int64_t pixels = Strides(shape)[1];
  for (int64_t i = 0; i < values.size(); ++i) stored[PlaceOf(call, i, shape[1], pixels)] = values[i];
  ConvertElements(kFloat64, stored.data(), call.dtype, data, std::ssize(stored));
}

std::vector<double> Read(const cuda::AttentionCall& call, const void* data,
                         const cuda::AttentionCall::Operand& operand) {
  std::vector<double> values(operand.span());
  ConvertElements(call.dtype, data, kFloat64, values.data(), std::ssize(values));
  return values;
}

double Activate(const cuda::ConvolutionCall& call, double x) {
  if (call.activation == Operation::kSilu) return x / (1 + std::exp(-call.alpha * x));
  if (call.activation == Operation::kClamp) return std::min<double>(std::max<double>(x, call.alpha), call.beta);
  return call.activation == Operation::kRelu ? std::max(x, 0.0) : x;
}

// For each position of the features and each tap, the position in the image that it reads; -1 in the padding.
std::vector<int64_t> TapPositions(const cuda::ConvolutionCall& call, int64_t positions, int64_t taps) {
  std::vector<int64_t> table;
  for (int64_t pair = 0; pair < positions * taps; ++pair) {
    int64_t position = pair / taps, tap = pair % taps, read = 0, stride = 1;
    for (size_t axis = call.image.size() - 1; axis >= 2 && read >= 0; --axis) {
      const int64_t at = position % call.features[axis] * call.strides[axis - 2] +
                         tap % call.weights[axis] * call.dilations[axis - 2] - call.pads[axis - 2];
      read = at >= 0 && at < call.image[axis] ? read + at * stride : -1;
      position /= call.features[axis];
      tap /= call.weights[axis];
      stride *= call.image[axis];
    }
    table.push_back(read);
  }
  return table;
}

}  // namespace

Status CheckCall(const cuda::ProductCall& call) {
  FRIT_REQUIRE(RowsUsed(call.a) == call.d.rows && ColumnsUsed(call.a) == RowsUsed(call.b) &&
                   ColumnsUsed(call.b) == call.d.columns && call.d.rows * call.d.columns * RowsUsed(call.b) > 0,
               "the matrices do not fit together");
  FRIT_REQUIRE(call.activation == Operation::kNone || call.activation == Operation::kGeluTanh,
               "the library is not trusted with this activation");
  FRIT_REQUIRE(!call.has_bias || call.dtype == call.result_dtype, "the library is not trusted with this bias");
  return OkStatus();
}

Status CheckCall(const cuda::ConvolutionCall& call) {
  bool fits = (call.image.size() == 4 || call.image.size() == 5) && call.image[0] == call.features[0] &&
              call.image[1] == call.weights[1] * call.groups && call.features[1] == call.weights[0];
  for (size_t n = 0; n + 2 < call.image.size(); ++n) {
    const int64_t room = call.image[n + 2] + 2 * call.pads[n] - ((call.weights[n + 2] - 1) * call.dilations[n] + 1);
    fits &= call.pads[n] >= 0 && room >= 0 && call.features[n + 2] == 1 + room / call.strides[n];
  }
  FRIT_REQUIRE(fits, "the tensors of a convolution do not fit together");
  FRIT_REQUIRE(
      call.has_bias ? call.channels_last && !call.transposed : !call.has_c && call.activation == Operation::kNone,
      "this convolution can have no epilogue");
  return OkStatus();
}

Status CheckCall(const cuda::AttentionCall& call) {
  for (const auto* operand : {&call.q, &call.k, &call.v, &call.output}) {
    const Shape& strides = operand->strides;
    FRIT_REQUIRE(operand->shape.size() == 4 && strides[3] == 1 && std::ranges::min(strides) > 0 &&
                     (strides[0] | strides[1] | strides[2] | operand->shape[3]) % 8 == 0,
                 "heads must be rows of whole vectors");
  }
  const Shape &q = call.q.shape, &k = call.k.shape, &v = call.v.shape;
  FRIT_REQUIRE(k == (Shape{q[0], v[1], v[2], q[3]}) && v[0] == q[0] && q[1] % k[1] == 0 &&
                   call.output.shape == (Shape{q[0], q[1], q[2], v[3]}),
               "the tensors of an attention do not fit together");
  FRIT_REQUIRE(call.dtype == kFloat16 || call.dtype == kBFloat16, "the library's attention takes half types");
  return OkStatus();
}

void Compute(const cuda::ProductCall& call, const cuda::ProductOperands& operands, Arithmetic arithmetic) {
  for (int64_t n = 0; n < call.batch; ++n) MultiplyOne(call, operands, arithmetic, n);
}

void Compute(const cuda::ConvolutionCall& call, const cuda::ProductOperands& operands) {
  const std::vector<double> weights = Read(call, operands.a, call.weights);
  std::vector<double> image = Read(call, call.transposed ? nullptr : operands.b, call.image);
  std::vector<double> features = Read(call, call.transposed ? operands.b : nullptr, call.features);
  const int64_t pixels = Strides(call.image)[1], positions = Strides(call.features)[1], taps = Strides(call.weights)[1];
  const int64_t filters = call.weights[0], depth = call.weights[1];
  const std::vector<int64_t> reads = TapPositions(call, positions, taps);
  for (int64_t plane = 0; plane < call.features[0] * filters; ++plane) {
    const int64_t first_channel = plane / (filters / call.groups) * depth;
    for (int64_t channel = 0; channel < depth; ++channel) {
      double* x = &image[(first_channel + channel) * pixels];
      const double* w = &weights[(plane % filters * depth + channel) * taps];
      for (int64_t position = 0; position < positions; ++position) {
        double& y = features[plane * positions + position];
        for (int64_t tap = 0; tap < taps; ++tap) {
          const int64_t at = reads[position * taps + tap];
          if (at >= 0) call.transposed ? x[at] += w[tap]* y : y += w[tap] * x[at];
        }
      }
    }
  }
  if (call.has_bias) {
    const std::vector<double> bias = Read(call, operands.bias, {1, filters}),
                              residual = Read(call, call.has_c ? operands.c : nullptr, call.features);
    for (int64_t i = 0; i < features.size(); ++i) {
      features[i] = Activate(call, features[i] + residual[i] + bias[i / positions % filters]);
    }
  }
  Write(call, call.transposed ? image : features, call.transposed ? call.image : call.features, operands.d);
}

void Compute(const cuda::AttentionCall& call, const cuda::ProductOperands& operands) {
  const std::vector<double> q = Read(call, operands.a, call.q), k = Read(call, operands.b, call.k),
                            v = Read(call, operands.c, call.v);
  const int64_t heads = call.q.shape[1], queries = call.q.shape[2], keys = call.k.shape[2];
  std::vector<double> weights(keys), row(call.v.shape[3]);
  for (int64_t n = 0; n < call.q.shape[0] * heads * queries; ++n) {
    const auto start = [&](const cuda::AttentionCall::Operand& operand, int64_t position) {
      const int64_t head = n / queries % heads / (heads / operand.shape[1]);
      return n / queries / heads * operand.strides[0] + head * operand.strides[1] + position * operand.strides[2];
    };
    const double* query = &q[start(call.q, n % queries)];
    for (int64_t key = 0; key < keys; ++key) {
      weights[key] = call.scale * std::inner_product(query, query + call.q.shape[3], &k[start(call.k, key)], 0.0);
    }
    const double largest = std::ranges::max(weights);
    for (double& weight : weights) weight = std::exp(weight - largest);
    const double sum = std::reduce(weights.begin(), weights.end());
    std::ranges::fill(row, 0);
    for (int64_t key = 0; key < keys; ++key) {
      const double* value = &v[start(call.v, key)];
      for (size_t c = 0; c < row.size(); ++c) row[c] += weights[key] / sum * value[c];
    }
    auto* output = static_cast<std::byte*>(operands.d) + start(call.output, n % queries) * ElementSize(call.dtype);
    ConvertElements(kFloat64, row.data(), call.dtype, output, std::ssize(row));
  }
}

}  // namespace frit::test
