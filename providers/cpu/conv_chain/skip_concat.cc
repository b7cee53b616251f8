#include "providers/cpu/conv_chain/skip_concat.h"

#include <cstring>

#include "providers/cpu/conv_chain/links.h"
#include "src/ops/builder.h"
#include "src/ops/window.h"
#include "src/provider/channels_last.h"

namespace frit::cpu {
namespace {

constexpr std::string_view kRule = "skip_concat";
// Fewer would make the sums too short.
constexpr int64_t kFewestChannels = 16;

bool Pays(const Node& convolution, const Node& concat) {
  double shrinkage = static_cast<double>(ChannelsOf(concat.output())) / ChannelsOf(convolution.output());
  for (const int64_t stride : IntsOr(convolution.attributes, "strides", 0, 1)) shrinkage *= stride;
  return concat.output()->only_user() != nullptr && concat.inputs().size() == 2 && shrinkage > 4 &&
         std::min(ChannelsOf(concat.input(0)), ChannelsOf(concat.input(1))) >= kFewestChannels;
}

StatusOr<Tensor> WeightsFor(const Tensor& weights, ChannelRange channels) {
  Shape shape = weights.shape();
  const int64_t all = std::exchange(shape[1], channels.count);
  const size_t bytes = ElementCount(Spatial(shape)) * sizeof(float);
  FRIT_ASSIGN(Tensor part, Tensor::Allocate(kFloat32, shape));
  for (int64_t filter = 0; filter < shape[0]; ++filter) {
    std::memcpy(part.mutable_data<std::byte>() + filter * channels.count * bytes,
                weights.data<std::byte>() + (filter * all + channels.first) * bytes, channels.count * bytes);
  }
  return part;
}

}  // namespace

Status SkipConcat(Graph& graph, Node* convolution, RewriteLog& log) {
  const Tensor* weights = ConstantWeights(convolution);
  const Node* concat = convolution->input(0)->producer();
  if (weights == nullptr || convolution->attributes.GetInt("group") != 1 ||
      convolution->input(kResidualInput) != nullptr || !JoinsChannels(*concat) || !Pays(*convolution, *concat))
    return OkStatus();
  Value* a = concat->input(0);
  Value* b = concat->input(1);
  // Images that differ are an error, which only the Concat would report.
  if (!std::equal(a->shape().begin(), a->shape().end() - 1, b->shape().begin())) return OkStatus();
  FRIT_ASSIGN(Tensor for_a, WeightsFor(*weights, {0, ChannelsOf(a)}));
  FRIT_ASSIGN(Tensor for_b, WeightsFor(*weights, {ChannelsOf(a), ChannelsOf(b)}));

  Builder builder(graph, convolution, kRule);
  Attributes plain = convolution->attributes;
  SetActivation(plain, {});
  Value* partial = builder.MultiOp(convolution->def(), {a, builder.Constant(std::move(for_a))}, 1, plain)[0];
  Attributes adding = convolution->attributes;
  adding.Set("residual_first", 1);
  const Values results = builder.MultiOp(
      convolution->def(), {b, builder.Constant(std::move(for_b)), convolution->input(2), partial}, 1, adding);
  FRIT_TRY(builder.status());
  results[0]->producer()->absorbed = convolution->absorbed;
  log.Applied(kRule, *concat);
  Replace(graph, convolution, results);
  return OkStatus();
}

}  // namespace frit::cpu
