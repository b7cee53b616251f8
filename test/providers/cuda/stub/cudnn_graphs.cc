#include "test/providers/cuda/stub/cudnn_graphs.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "src/base/convert.h"
#include "test/providers/cuda/harness/libraries.h"

namespace frit::test::stub {
namespace {

// Dense, in the order of the shape.
using Numbers = std::vector<double>;

// Where each element of `shape` is. An axis of one entry broadcasts.
std::vector<int64_t> Offsets(const Shape& shape, const Shape& own_shape, const Shape& strides) {
  std::vector<int64_t> offsets = {0};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t stride = own_shape[axis] == 1 ? 0 : strides[axis];
    for (const int64_t outer : std::exchange(offsets, {})) {
      for (int64_t at = 0; at < shape[axis]; ++at) offsets.push_back(outer + at * stride);
    }
  }
  return offsets;
}

Numbers Gather(const Numbers& source, const std::vector<int64_t>& offsets) {
  Numbers values(offsets.size());
  std::ranges::transform(offsets, values.begin(), [&](int64_t offset) { return source[offset]; });
  return values;
}

Numbers Load(const DnnTensor& tensor, const void* data) {
  Numbers stored(tensor.bytes() / ElementSize(tensor.dtype));
  ConvertElements(tensor.dtype, data, kFloat64, stored.data(), std::ssize(stored));
  return Gather(stored, Offsets(tensor.shape, tensor.shape, tensor.strides));
}

void Store(const Numbers& values, const DnnTensor& tensor, void* data) {
  const size_t size = ElementSize(tensor.dtype);
  std::string dense(values.size() * size, '\0');
  ConvertElements(kFloat64, values.data(), tensor.dtype, dense.data(), std::ssize(values));
  size_t next = 0;
  for (const int64_t offset : Offsets(tensor.shape, tensor.shape, tensor.strides)) {
    dense.copy(static_cast<char*>(data) + offset * size, size, size * next++);
  }
}

cuda::ConvolutionCall ConvolutionOf(const DnnOperation& operation, DataType dtype) {
  const bool transposed = operation.kind == DnnOperation::kTransposed;
  const Shape &weights = operation.inputs[0].shape, &operand = operation.inputs[1].shape;
  const Shape& image = transposed ? operation.output.shape : operand;
  return {.dtype = dtype,
          .image = image,
          .weights = weights,
          .features = transposed ? operand : operation.output.shape,
          .pads = operation.pads,
          .strides = operation.strides,
          .dilations = operation.dilations,
          .groups = image[1] / weights[1],
          .transposed = transposed};
}

Status CheckOperation(const DnnOperation& operation) {
  const std::vector<DnnTensor>& in = operation.inputs;
  const DnnTensor& out = operation.output;
  for (const DnnTensor& tensor : in) FRIT_REQUIRE(tensor.shape.size() == out.shape.size(), "the ranks differ");
  if (operation.kind == DnnOperation::kConvolve || operation.kind == DnnOperation::kTransposed) {
    FRIT_REQUIRE(in[0].dtype == in[1].dtype && operation.pads.size() + 2 == out.shape.size(),
                 "a convolution's types or axes differ");
    return CheckCall(ConvolutionOf(operation, in[0].dtype));
  }
  if (operation.kind == DnnOperation::kAttend) {
    FRIT_REQUIRE(in[1].dtype == in[0].dtype && in[2].dtype == in[0].dtype && out.dtype == in[0].dtype,
                 "an attention's types differ");
    FRIT_REQUIRE(in[3].dtype == kFloat32 && ElementCount(in[3].shape) == 1, "the scale is no float32 scalar");
    const auto heads = [](const DnnTensor& tensor) {
      return cuda::AttentionCall::Operand{tensor.shape, tensor.strides};
    };
    return CheckCall(cuda::AttentionCall{out.dtype, heads(in[0]), heads(in[1]), heads(in[2]), heads(out)});
  }
  FRIT_REQUIRE(in[0].shape == out.shape, "x and y differ in shape");
  FRIT_REQUIRE(std::ranges::equal(in.back().shape, out.shape, [](int64_t b, int64_t y) { return b == 1 || b == y; }),
               "b does not broadcast to y");
  return OkStatus();
}

Numbers Apply(const DnnOperation& operation, std::vector<Numbers> in, DnnQuirks quirks) {
  const Shape& shape = operation.output.shape;
  Numbers out(ElementCount(shape));
  const auto dense = [](const DnnTensor& tensor) {
    return cuda::AttentionCall::Operand{tensor.shape, Strides(tensor.shape)};
  };
  switch (operation.kind) {
    case DnnOperation::kConvolve:
    case DnnOperation::kTransposed:
      for (Numbers& factors : Span(in.data(), quirks.tf32 ? in.size() : 0)) {
        for (double& x : factors) x = std::bit_cast<float>(std::bit_cast<uint32_t>(static_cast<float>(x)) >> 13 << 13);
      }
      Compute(ConvolutionOf(operation, kFloat64), {.a = in[0].data(), .b = in[1].data(), .d = out.data()});
      break;
    case DnnOperation::kAttend:
      Compute(cuda::AttentionCall{kFloat64, dense(operation.inputs[0]), dense(operation.inputs[1]),
                                  dense(operation.inputs[2]), dense(operation.output), static_cast<float>(in[3][0])},
              {.a = in[0].data(), .b = in[1].data(), .c = in[2].data(), .d = out.data()});
      break;
    case DnnOperation::kAdd: {
      const Shape& own = operation.inputs[1].shape;
      std::ranges::transform(in[0], Gather(in[1], Offsets(shape, own, Strides(own))), out.begin(), std::plus());
      break;
    }
    case DnnOperation::kRelu:
      std::ranges::transform(in[0], out.begin(), [&](double x) {
        return std::isnan(x) && quirks.drops_nan ? operation.low : std::clamp(x, operation.low, operation.high);
      });
      break;
    case DnnOperation::kSwish:
      std::ranges::transform(in[0], out.begin(),
                             [&](double x) { return x / (1 + std::exp(-operation.swish_beta * x)); });
  }
  return out;
}

}  // namespace

size_t DnnTensor::bytes() const { return cuda::AttentionCall::Operand{shape, strides}.span() * ElementSize(dtype); }

Status CheckGraph(const DnnOperations& operations) {
  std::map<int64_t, DnnTensor> known;
  for (const DnnOperation& operation : operations) {
    FRIT_TRY(CheckOperation(operation));
    for (const DnnTensor& input : operation.inputs) {
      FRIT_REQUIRE(!input.is_virtual || known.contains(input.id), "nothing has written virtual tensor ", input.id);
      FRIT_REQUIRE(known.emplace(input.id, input).first->second == input, "two tensors have id ", input.id);
    }
    FRIT_REQUIRE(known.emplace(operation.output.id, operation.output).second, "two tensors have id ",
                 operation.output.id);
    FRIT_REQUIRE(operation.output.is_virtual == (&operation != &operations.back()),
                 "the stub stores the last result, and no other");
  }
  return OkStatus();
}

std::map<int64_t, DnnTensor> BoundTensors(const DnnOperations& operations) {
  std::map<int64_t, DnnTensor> bound = {{operations.back().output.id, operations.back().output}};
  for (const DnnOperation& operation : operations) {
    for (const DnnTensor& input : operation.inputs) {
      if (!input.is_virtual) bound[input.id] = input;
    }
  }
  return bound;
}

void ComputeGraph(const DnnOperations& operations, const std::map<int64_t, void*>& addresses, DnnQuirks quirks) {
  std::map<int64_t, Numbers> results;
  for (const DnnOperation& operation : operations) {
    std::vector<Numbers> inputs;
    inputs.reserve(operation.inputs.size());
    for (const DnnTensor& input : operation.inputs) {
      inputs.push_back(input.is_virtual ? results.at(input.id) : Load(input, addresses.at(input.id)));
    }
    results[operation.output.id] = Apply(operation, std::move(inputs), quirks);
  }
  const DnnTensor& output = operations.back().output;
  for (double& value : results[output.id]) value *= 1 + quirks.error;
  Store(results[output.id], output, addresses.at(output.id));
}

}  // namespace frit::test::stub
