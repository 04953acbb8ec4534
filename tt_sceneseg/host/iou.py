"""Intersection over union, as Autoware's validation of SceneSeg measures it."""

import numpy as np

from tt_sceneseg.reference.config import CLASSES

OVERALL = "overall"
FOREGROUND = "foreground"


def ious(classes: np.ndarray, wanted: np.ndarray) -> dict[str, float]:
    """Return one image's IoU for each class, and for all their planes together.

    Both counts get 1 added, so a class that neither map has scores 1.
    """
    intersections = {name: int(((classes == index) & (wanted == index)).sum()) for index, name in enumerate(CLASSES)}
    unions = {name: int(((classes == index) | (wanted == index)).sum()) for index, name in enumerate(CLASSES)}
    for counts in (intersections, unions):
        counts[OVERALL] = sum(counts.values())
    return {name: (intersections[name] + 1) / (unions[name] + 1) for name in unions}
