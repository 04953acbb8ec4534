"""Probe files of a few lines."""

import textwrap

HEAD = """\
import os, sys, time
from pathlib import Path
import numpy as np
from tt_sceneseg.probes import Case, Edge, Input, variant

class Double(Case):
    id = "a"

    def inputs(self, rng):
        return [rng.standard_normal((1, 1, 4, 8))]

    def reference(self, x):
        return 2 * x.astype(np.float64)

    @variant()
    def stock(self, backend):
        return lambda x: x * 2

    @variant()
    def kernel(self, backend):
        return lambda x: x + x

def cases(context):
    kinds = [kind for kind in globals().values() if isinstance(kind, type) and Double in kind.__mro__[1:]]
    return [type(kind.__name__, (kind,), {"id": kind.__name__})() for kind in kinds] or [Double()]
"""


def probe_file(path, body=""):
    """Each subclass of Double in `body` is a case under its own name. With none, Double is the case `a`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(HEAD + textwrap.dedent(body))
    return path
