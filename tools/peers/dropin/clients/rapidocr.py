"""rapidocr's first example, with the three models in its wheel: it finds lines of text, turns them and reads them."""

import textwrap
from pathlib import Path

import numpy as np
from common import Array

from dropin.case import Case, Work, in_python


def start(image: Path) -> Work:
    from rapidocr import RapidOCR

    engine = RapidOCR()

    def work() -> list[Array]:
        result = engine(str(image))
        return [np.array(result.txts), np.array(result.scores), result.boxes]

    return work


def cases(folder: Path) -> list[Case]:
    from PIL import Image, ImageDraw
    from samples import SENTENCES

    lines = textwrap.wrap(" ".join(SENTENCES), 48)
    page = Image.new("RGB", (800, 600), "white")
    ImageDraw.Draw(page).multiline_text((40, 40), "\n".join(lines), "black", spacing=32, font_size=30)
    page.save(folder / "page.png")
    return [Case(f"Reads a page of {len(lines)} lines", in_python(start, folder / "page.png"))]
