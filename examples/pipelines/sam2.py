"""From clicks on a picture to a mask, with the folder that export_sam2.py wrote."""

import argparse
from pathlib import Path

import numpy as np
from device_model import DeviceModel
from PIL import Image, ImageOps

MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("picture", type=Path)
    point = {"nargs": 2, "type": float, "action": "append", "metavar": ("X", "Y")}
    parser.add_argument("--click", required=True, help="a pixel of the object, from the top left", **point)
    parser.add_argument("--exclude", default=[], help="a pixel outside it", **point)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--device", default="cpu", help="or cuda")
    parser.add_argument("--precision", default="fp32", help="or fp16")
    arguments = parser.parse_args(argv)
    encoder, decoder = (
        DeviceModel(arguments.folder / name, arguments.device, arguments.precision) for name in ("encoder", "decoder")
    )

    picture = ImageOps.exif_transpose(Image.open(arguments.picture)).convert("RGB")
    side = encoder.session.get_inputs()[0].shape[-1]
    pixels = np.asarray(picture.resize((side, side), Image.Resampling.BILINEAR), np.float32) / 255
    features = encoder(pixels=((pixels - MEAN) / DEVIATION).transpose(2, 0, 1)[None])

    # The features stay on the device. An interactive program repeats only what follows.
    points = np.float32(arguments.click + arguments.exclude) * side / np.float32(picture.size)
    labels = np.int64([1] * len(arguments.click) + [0] * len(arguments.exclude))
    result = decoder(points=points, labels=labels, **features)
    best = result["masks"].numpy()[result["scores"].numpy().argmax()]
    logits = Image.fromarray(best).resize(picture.size, Image.Resampling.BILINEAR)
    Image.fromarray(np.asarray(logits) > 0).save(arguments.output)


if __name__ == "__main__":
    main()
