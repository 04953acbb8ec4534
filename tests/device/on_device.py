"""Run one fused kernel on real ttnn, and print its distance from float64 and from its prediction as JSON."""

import json
import os
import sys
from pathlib import Path

import numpy as np

from tt_sceneseg.hardware.device import close_device, open_device
from tt_sceneseg.probes import Context, se, stem
from tt_sceneseg.reference.assets import find_weights


def distances(backend, probe, first, second):
    context = Context("sim", 0, "bgr", find_weights("seeded").path, ())
    case = se.RandomSE(context, first, second) if probe == "se" else stem.Stem(context, (first, second), "rgb")
    (given,) = case.inputs(np.random.default_rng(0))
    array = given.astype(np.float32) if probe == "se" else given.array
    x = backend.upload(array, padding=np.nan) if probe == "se" else backend.upload(array, "uint8", "row_major")
    reference, predicted = case.reference(array), case.predict(array)
    predicted, slack = predicted if probe == "se" else (predicted, 0)
    kernel, exact = (backend.download(build(backend)(x)) for build in (case.kernel, case.exact))
    gaps = {
        "kernel": abs(kernel - reference),
        "exact": abs(exact - reference),
        "prediction": abs(kernel - predicted) - slack,
    }
    return {name: float(gap.max() / abs(reference).max()) for name, gap in gaps.items()}


if __name__ == "__main__":
    device = open_device()
    from tt_sceneseg.backends.ttnn_device import TtnnBackend

    Path("distances.json").write_text(json.dumps(distances(TtnnBackend(device), sys.argv[1], *map(int, sys.argv[2:]))))
    close_device(device)
    os._exit(0)
