"""Exports SAM 2 for sam2.py: an encoder that runs once for a picture, and a decoder that runs for each prompt."""

import argparse
from pathlib import Path

import torch
import transformers
from torch_export import export

FEATURES = ["fine_features", "coarse_features", "image_embeddings"]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder, or a name on the Hugging Face Hub")
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args(argv)
    sam = transformers.Sam2Model.from_pretrained(arguments.model, dtype=torch.float32)

    side = sam.config.prompt_encoder_config.image_size
    pixels = torch.zeros(1, 3, side, side)
    export(arguments.folder / "encoder", sam, lambda x: sam.get_image_embeddings(x), {"pixels": pixels}, FEATURES, {})

    def decode(points: torch.Tensor, labels: torch.Tensor, *features: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = sam(input_points=points[None, None], input_labels=labels[None, None], image_embeddings=list(features))
        return result.pred_masks[0, 0], result.iou_scores[0, 0]

    prompt = {"points": torch.zeros(2, 2), "labels": torch.ones(2, dtype=torch.int64)}
    features = dict(zip(FEATURES, sam.get_image_embeddings(pixels), strict=True))
    axes = {name: {0: "clicks"} for name in prompt}
    export(arguments.folder / "decoder", sam, decode, prompt | features, ["masks", "scores"], axes)


if __name__ == "__main__":
    main()
