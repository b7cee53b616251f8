#include <algorithm>

#include "contrib_ops/families.h"
#include "src/ops/search.h"

// BeamSearch, WhisperBeamSearch, GreedySearch and Sampling. Each has some of frit.Search's inputs and attributes, under
// the same names.
namespace frit::contrib {
namespace {

enum ModelType : uint8_t { kGpt, kEncoderDecoder, kWhisper };

Status CheckBodies(const Node& node) {
  const int64_t model_type = node.attributes.GetInt("model_type");
  if (model_type < kGpt || model_type > kWhisper) {
    return Unsupported("model_type ", model_type,
                       " is not supported, only 0 (GPT), 1 (encoder-decoder) and 2 (Whisper)");
  }
  FRIT_REQUIRE(node.attributes.Has("encoder") == (model_type != kGpt),
               "an encoder goes with model_type 1 or 2, and only with those");
  FRIT_REQUIRE((node.input(0)->dtype() == kInt32) == (model_type != kWhisper),
               "input_ids must be Whisper's spectrogram with model_type 2, and int32 otherwise");
  if (node.attributes.GetInt("captures") > 0) return Unsupported("a body may read only constants of the outer graph");
  // To such a decoder with a free length, ONNX Runtime feeds the whole sequence as well as its past.
  const Values& step_inputs = node.attributes.GetGraph("decoder").inputs();
  if (model_type != kGpt && !step_inputs.empty() && KnownExtent(step_inputs[0], 1) != 1) {
    return Unsupported("with an encoder, the decoder's input_ids must be declared as [batch, 1]");
  }
  if (std::ranges::count(step_inputs, "past_sequence_length", &Value::name) > 0) {
    return Unsupported("the decoder has KV caches of fixed capacity, as exports for a GPU do; export it for the CPU");
  }
  return OkStatus();
}

StatusOr<Values> LowerSearch(Builder& b, const Node& node) {
  FRIT_TRY(CheckBodies(node));

  const OpDef& search = *b.graph().ops().Find("frit.Search");
  Values inputs(search.inputs().size());
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    const std::string& name = node.def().input(i)->name;
    const size_t slot = std::ranges::find(search.inputs(), name, &Parameter::name) - search.inputs().begin();
    if (node.input(i) == nullptr) continue;
    if (slot == inputs.size()) return Unsupported("input '", name, "' is not supported");
    inputs[slot] = node.input(i);
  }
  Attributes attributes = {{"do_sample", node.is("com.microsoft.Sampling")}};
  for (const AttributeDef& def : search.attributes()) {
    if (const Attribute* value = node.attributes.Find(def.name)) attributes.Set(def.name, *value);
  }
  if (inputs[ops::kNumBeams] == nullptr) {
    return Values{b.Op("Squeeze", {b.MultiOp(search, inputs, 1, attributes)[0], b.Ints({1})})};
  }
  if (node.output(4) == nullptr) return b.MultiOp(search, inputs, node.output(2) != nullptr ? 3 : 2, attributes);
  const Values results = b.MultiOp(search, inputs, 4, attributes);
  return Values{results[0], results[1], results[2], /*cross_qk*/ nullptr, results[3]};
}

OpDef& DefineSearchOp(OpRegistry& ops, std::string_view name, ModelType model_type = kGpt) {
  return ops::AddLoopAttributes(ops.Define(name))
      .Input("input_ids", kFloatTypes | kInt32)
      .Input("max_length", kInt32)
      .Input("min_length?", kInt32)
      .Output("sequences", kInt32)
      .Attr("model_type", int{model_type})
      .Decompose(LowerSearch);
}

OpDef& WithTokenRules(OpDef& def) {
  return def.Input("repetition_penalty?", kFloatTypes)
      .Input("vocab_mask?", kInt32)
      .Input("prefix_vocab_mask?", kInt32)
      .Input("attention_mask?", kInt32);
}

OpDef& WithBeams(OpDef& def) {
  def.Input("num_beams", kInt32).Input("num_return_sequences", kInt32).Input("length_penalty?", kFloatTypes);
  return WithTokenRules(def)
      .Input("decoder_input_ids?", kInt32)
      .Input("logits_processor?", kInt32)
      .Output("sequences_scores?", kFloat32)
      .Output("scores?", kFloat32)
      .Attr("early_stopping", 0);
}

}  // namespace

void DefineSearches(OpRegistry& ops) {
  DefineSearch(ops);
  WithBeams(DefineSearchOp(ops, "com.microsoft.BeamSearch"));

  ops::AddWhisperAttributes(WithBeams(DefineSearchOp(ops, "com.microsoft.WhisperBeamSearch", kWhisper)))
      .Input("cross_qk_layer_head?", kInt32)
      .Input("extra_decoding_ids?", kInt32)
      .Input("temperature?", kFloatTypes)
      .Output("cross_qk?", kFloat32)
      .Output("non_speech_probs?", kFloat32)
      .Attr("decoder_output_cross_qk", 0);

  WithTokenRules(DefineSearchOp(ops, "com.microsoft.GreedySearch"));

  // Both ways of applying top_p, between which `custom` chooses, keep the same tokens.
  WithTokenRules(DefineSearchOp(ops, "com.microsoft.Sampling"))
      .Input("presence_mask?", kInt32)
      .Input("seed?", kInt32)
      .Output("filtered_logits?", kFloat32)
      .Attr("temperature", 1.0)
      .Attr("top_p", 0.0)
      .Attr("filter_value", -1e20)
      .Attr("min_tokens_to_keep", 0)
      .Attr("presence_penalty", 0.0)
      .Attr("custom", 0);
}

}  // namespace frit::contrib
