"""nudenet's first example, with the detector in its wheel. It finds the face in a portrait."""

from pathlib import Path

import numpy as np
from common import Array

from dropin.case import Case, Work, in_python


def start(image: str) -> Work:
    from nudenet import NudeDetector

    detector = NudeDetector()

    def work() -> list[Array]:
        found = detector.detect(image)
        return [np.array([each[key] for each in found]) for key in ("class", "score", "box")]

    return work


def cases(folder: Path) -> list[Case]:
    from matplotlib.cbook import get_sample_data

    return [Case("Detects in a portrait", in_python(start, get_sample_data("grace_hopper.jpg", asfileobj=False)))]
