"""The part of `tt-sceneseg segment` that runs in the worker."""

from functools import lru_cache
from typing import cast

import numpy as np

from tt_sceneseg.host.preprocess import row_pages
from tt_sceneseg.runtime.profile import ModelContext
from tt_sceneseg.tt.model import TtSceneSeg
from tt_sceneseg.worker.messages import Activity, Blame
from tt_sceneseg.worker.session import Session


def classes_of(session: Session, pixels: np.ndarray, preset: str) -> np.ndarray:
    """The class of each pixel of a prepared frame, at the network's size."""
    session.announcer.enter(Activity("segmenting", Blame.KERNEL))
    frame = session.backend.upload(row_pages(pixels), "uint8", "row_major")
    classes = _model(session, preset).classes(frame)
    return session.backend.download(classes)[0, 0]


@lru_cache(maxsize=1)
def _model(session: Session, preset: str) -> TtSceneSeg:
    """One model serves all frames, so that its weights are uploaded once."""
    context = cast(ModelContext, session.context)
    return TtSceneSeg(context.weights, context.order, preset=preset)
