"""The switches of ONNX Runtime's offline fusions. Frit fuses when it loads a model, whatever they say."""

import enum
from argparse import Namespace
from typing import Any


class AttentionMaskFormat:
    MaskIndexEnd, MaskIndexEndAndStart, AttentionMask, NoMask = range(4)


class AttentionOpType(enum.Enum):
    Attention = "Attention"
    MultiHeadAttention = "MultiHeadAttention"
    GroupQueryAttention = "GroupQueryAttention"
    PagedAttention = "PagedAttention"


class FusionOptions:
    """Takes any `enable_...` switch. Those that are not set read as on, but for the one that changes results."""

    enable_gelu_approximation = False
    use_multi_head_attention = False
    attention_mask_format = AttentionMaskFormat.AttentionMask
    attention_op_type: AttentionOpType | None = None

    def __init__(self, model_type: str) -> None:
        self.model_type = model_type

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("enable_"):
            raise AttributeError(f"FusionOptions has no attribute '{name}'")
        return True

    def use_raw_attention_mask(self, use_raw_mask: bool = True) -> None:
        formats = AttentionMaskFormat
        self.attention_mask_format = formats.AttentionMask if use_raw_mask else formats.MaskIndexEnd

    def disable_attention_mask(self) -> None:
        self.attention_mask_format = AttentionMaskFormat.NoMask

    def set_attention_op_type(self, attn_op_type: AttentionOpType) -> None:
        self.attention_op_type = attn_op_type

    @staticmethod
    def parse(args: Namespace) -> "FusionOptions":
        options = FusionOptions(args.model_type)
        for name, is_set in vars(args).items():
            if name.startswith("disable_") and is_set:
                setattr(options, name.replace("disable_", "enable_", 1), False)
        return options
