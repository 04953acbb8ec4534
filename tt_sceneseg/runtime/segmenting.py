"""The part of `tt-sceneseg segment` and `evaluate` that runs in the worker."""

from functools import lru_cache
from typing import cast

import numpy as np

from tt_sceneseg.runtime.frame_trace import FrameTrace
from tt_sceneseg.runtime.profile import ModelContext
from tt_sceneseg.tt.model import TtSceneSeg
from tt_sceneseg.worker.messages import Activity, Blame
from tt_sceneseg.worker.session import Session


def record(session: Session, preset: str) -> None:
    """Record the network now, so that the first frame takes no longer than the others."""
    session.announcer.enter(Activity("recording the network", Blame.KERNEL))
    _recorded(session, preset)


def classes_of(session: Session, pixels: np.ndarray, preset: str) -> np.ndarray:
    """The class of each pixel of a prepared frame, at the network's size."""
    session.announcer.enter(Activity("segmenting", Blame.KERNEL))
    wait = _recorded(session, preset).start(pixels)
    return wait()


@lru_cache(maxsize=1)
def _recorded(session: Session, preset: str) -> FrameTrace:
    """One trace serves all frames."""
    context = cast(ModelContext, session.context)
    model = TtSceneSeg(context.weights, context.order, preset=preset)
    return FrameTrace(session.backend, model.classes)
