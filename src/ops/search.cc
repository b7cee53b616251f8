#include "src/ops/search.h"

#include "src/ops/shape_context.h"

namespace frit::ops {
namespace {

Status SearchShapes(ShapeContext& context) {
  context.SetRank(0, 3);
  context.SetRank(1, 2);
  context.SetRank(2, 4);
  context.SetRank(3, 1);
  return context.RequireRank(kInputIds, context.dtype(kInputIds) == kInt32 ? 2 : 3);
}

}  // namespace

OpDef& AddLoopAttributes(OpDef& def) {
  return def.RequiredAttr("decoder", AttributeType::kGraph)
      .OptionalAttr("init_decoder", AttributeType::kGraph)
      .OptionalAttr("encoder", AttributeType::kGraph)
      .Attr("captures", 0)
      .RequiredAttr("eos_token_id", AttributeType::kInt)
      .RequiredAttr("pad_token_id", AttributeType::kInt)
      .Attr("decoder_start_token_id", -1)
      .Attr("no_repeat_ngram_size", 0)
      .Attr("vocab_size", -1);
}

OpDef& AddWhisperAttributes(OpDef& def) {
  for (const char* name : {"translate_token_id", "transcribe_token_id", "start_of_lm_token_id", "no_speech_token_id",
                           "no_timestamps_token_id", "beginning_timestamp_token_id"}) {
    def.Attr(name, -1);
  }
  return def;
}

void DefineSearch(OpRegistry& ops) {
  AddWhisperAttributes(AddLoopAttributes(ops.Define("frit.Search")))
      .Input("input_ids", kFloatTypes | kInt32)
      .Input("max_length", kInt32)
      .Input("min_length?", kInt32)
      .Input("num_beams?", kInt32)
      .Input("num_return_sequences?", kInt32)
      .Input("length_penalty?", kFloatTypes)
      .Input("repetition_penalty?", kFloatTypes)
      .Input("vocab_mask?", kInt32)
      .Input("prefix_vocab_mask?", kInt32)
      .Input("attention_mask?", kInt32)
      .Input("decoder_input_ids?", kInt32)
      .Input("presence_mask?", kInt32)
      .Input("seed?", kInt32)
      .Input("logits_processor?", kInt32)
      .Input("extra_decoding_ids?", kInt32)
      .Input("temperature?", kFloatTypes)
      .Output("sequences", kInt32)
      .Output("sequences_scores?", kFloat32)
      .Output("scores?", kFloat32)
      .Output("non_speech_probs?", kFloat32)
      .Attr("early_stopping", 0)
      .Attr("do_sample", 0)
      .Attr("temperature", 1.0)
      .Attr("top_p", 0.0)
      .Attr("min_tokens_to_keep", 0)
      .Attr("presence_penalty", 0.0)
      .Is(Trait::kSelfSized)
      // The bodies' inputs are as they declare.
      .BodyInputs([](const NodeDraft& /*draft*/, int /*version*/, Span<Fact> /*inputs*/) { return OkStatus(); })
      .Shapes(SearchShapes)
      .Internal();
}

}  // namespace frit::ops
