"""Public text and photographs that ship in packages. Nothing here is committed.

The text is the Python Language Reference in CPython's `pydoc_data` (Python Software Foundation, PSF licence). The
photographs are in scikit-image's wheel, whose `skimage.data` gives their sources.
"""

import re
from pydoc_data.topics import topics

import numpy as np
from common import Array
from field.trained import fetch

WHEEL = "scikit-image==0.26.0"
# No photograph is in both.
CALIBRATION_PHOTOGRAPHS = {
    "astronaut.png": "NASA, public domain",
    "motorcycle_left.png": "Middlebury 2014 stereo data, D. Scharstein and others",
    "grass.png": "CC0",
    "hubble_deep_field.jpg": "NASA, public domain",
}
TEST_PHOTOGRAPHS = {
    "chelsea.png": "Stefan van der Walt, CC0",
    "coffee.png": "Rachel Michetti, CC0",
    "rocket.jpg": "SpaceX, public domain",
    "camera.png": "Lav Varshney, CC0",
    "coins.png": "Brooklyn Museum, no known restrictions",
    "brick.png": "CC0Textures, CC0",
}


def paragraphs() -> list[str]:
    """Prose alone, without repeats."""
    blocks = (block for name in sorted(topics) for block in topics[name].split("\n\n"))
    prose = (" ".join(block.split()) for block in blocks if re.match(r"[A-Z][a-z]* [a-z]", block))
    return list(dict.fromkeys(each for each in prose if len(each) > 120 and each.endswith(".")))


def crops(names: dict[str, str], count: int) -> list[Array]:
    """Seeded square crops, some mirrored, as float32 [1, 3, 224, 224] from 0 to 1."""
    from PIL import Image, ImageOps

    photographs = [Image.open(fetch({"pypi": WHEEL, "file": f"skimage/data/{name}"})).convert("RGB") for name in names]
    random, pictures = np.random.default_rng(0), []
    for index in range(count):
        photograph = photographs[index % len(photographs)]
        side = int(min(photograph.size) * random.uniform(0.5, 1))
        left, top = (int(random.integers(extent - side + 1)) for extent in photograph.size)
        crop = photograph.resize((224, 224), Image.Resampling.BICUBIC, (left, top, left + side, top + side))
        pixels = np.asarray(ImageOps.mirror(crop) if random.random() < 0.5 else crop, np.float32) / 255
        pictures.append(np.ascontiguousarray(pixels.transpose(2, 0, 1)[None]))
    return pictures
