"""A probe whose cases are wrong, after the right ones that they are made from. Each also gets the usual yardsticks."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from torch import fx

from tt_sceneseg import graph
from tt_sceneseg.backends.base import Backend
from tt_sceneseg.contract.case import Trial, Verdicts
from tt_sceneseg.graph.core import ops_of, rewrite
from tt_sceneseg.probes import Case, Context
from tt_sceneseg.probes.conv_taps import Taps
from tt_sceneseg.probes.depthwise import Depthwise
from tt_sceneseg.probes.layout import Layout
from tt_sceneseg.probes.projection import Projection
from tt_sceneseg.probes.se import RandomSE
from tt_sceneseg.probes.stem import Stem
from tt_sceneseg.reference.config import ENCODER, LAYERS, STEM_KEY
from tt_sceneseg.selftest.defects import DEFECTS, RIGHT, Defect, edited
from tt_sceneseg.tt.layers import stem_fold
from tt_sceneseg.worker import deviation


def cases(context: Context) -> Iterator[Case]:
    makers: dict[str, Callable[[], Any]] = {
        "se": lambda: WrongSE(context, 144, 6),
        "exact": lambda: WrongSE(context, 144, 6),
        "stem": lambda: WrongStem(context, (32, 64), "bgr"),
        "depthwise": lambda: WrongDepthwise(context, LAYERS["mbconv03.depthwise"], (13, 17)),  # to 63 pixels
        "projection": lambda: WrongProjection(context, ENCODER[4], (7, 11)),
    }
    controls = [Defect(f"{RIGHT}{base}", base, variant="exact" if base == "exact" else "kernel") for base in makers]
    runs_here = (
        defect for defect in DEFECTS if (defect.on_cpu if context.backend == "cpu" else defect.edit or defect.on_device)
    )
    for defect in [*controls, *runs_here]:
        case = makers.get(defect.base, makers["stem"])()
        case.id, case.defect = defect.name, defect
        for other in {"kernel", "plain", "exact"} - {defect.variant}:
            setattr(case, other, None)
        yield case
    yield from (
        WrongLayout(context, name) for name in (f"{RIGHT}layout", "wrong concat axis", "rewrite that does nothing")
    )
    yield from (WrongTaps(context, name) for name in (f"{RIGHT}conv_taps", "dropped tap"))


class Yardsticks(Case):
    """Whether the common acceptance tests would have let the first output through."""

    def columns(self, trial: Trial) -> dict[str, Any]:
        pairs = zip(deviation.parts(trial.output), deviation.parts(trial.reference), strict=True)
        return {
            "passes_pcc": (deviation.errors(trial.output, trial.reference)["pcc"] or 0) >= 0.99,
            "passes_allclose": all(np.allclose(*pair, rtol=1e-2, atol=1e-2) for pair in pairs),
        }


class Wrong(Yardsticks):
    defect: Defect
    right_variants: Any

    def right(self) -> Any:
        return (self.right_variants.exact if self.defect.base == "exact" else self.right_variants.kernel)(self, None)

    def wrong(self, backend: Backend) -> Callable:
        if backend.on_device and self.defect.edit:
            return edited(self.right(), *self.defect.edit)
        build = self.defect.on_device if backend.on_device else self.defect.on_cpu
        return build(self, self.right()) if build else self.right()

    stock = kernel = exact = wrong


class Scripted(Wrong):
    """A kernel that has a hand-run script."""

    def checks(self, trial: Trial) -> Verdicts:
        """Not the stem's own: they compare with a right kernel, which a real defect would not leave."""
        return iter(())

    def columns(self, trial: Trial) -> dict[str, Any]:
        return Yardsticks.columns(self, trial) | {"passes_scripts": self.passes_scripts(trial)}

    def passes_scripts(self, trial: Trial) -> bool:
        """The hand-run scripts' checks: on one input, two equal calls, an equal trace, and an error near stock's."""
        backend, is_baseline = trial.backend, self.defect.variant == "stock"
        form = ("uint8", "row_major") if trial.arrays[0].dtype == np.uint8 else ()
        tensors = [backend.upload(trial.arrays[0], *form)]
        stock = self.wrong(backend) if is_baseline else self.right_variants.stock(self, backend)
        kernel = self.right() if is_baseline else self.wrong(backend)
        reference = self.scripts_reference(trial)
        baseline, first, second = (backend.download(call(*tensors)) for call in (stock, kernel, kernel))
        recorded = backend.trace(lambda: kernel(*tensors), calls=2)
        recorded.replay()
        replayed = backend.download(recorded.outputs[1])
        recorded.release()
        same = not (deviation.differing(first, second).any() or deviation.differing(first, replayed).any())
        return bool(
            same
            and np.abs(first - reference).max() <= self.scripts_limit(np.abs(baseline - reference).max(), reference)
        )

    def scripts_reference(self, trial: Trial) -> np.ndarray:
        return trial.reference

    def scripts_limit(self, stock_error: float, reference: np.ndarray) -> float:
        return max(2 * stock_error, 1e-6)


class WrongSE(Scripted, RandomSE):
    right_variants = RandomSE


class WrongStem(Scripted, Stem):
    right_variants = Stem

    @cached_property
    def folded(self) -> tuple[np.ndarray, np.ndarray]:
        return stem_fold(*self.context.weights[STEM_KEY], "rgb" if self.defect.base == "misfolded" else "bgr", self.hw)

    def scripts_reference(self, trial: Trial) -> np.ndarray:
        return self.folded_reference(*trial.arrays)

    def scripts_limit(self, stock_error: float, reference: np.ndarray) -> float:
        scale = np.abs(reference).max()
        return min(1e-3 * scale, 1.5 * stock_error + 1e-7 * scale)


class WrongDepthwise(Wrong, Depthwise):
    right_variants = Depthwise


class WrongProjection(Wrong, Projection):
    right_variants = Projection


class WrongLayout(Yardsticks, Layout):
    def __init__(self, context: Context, name: str) -> None:
        super().__init__(context, "permute", "concat1")
        self.id, self.expensive = name, True

    def rewrite(self, original: fx.Graph) -> fx.Graph:
        if self.id == "rewrite that does nothing":
            return original
        rewritten = graph.layout(original)
        if self.id == "wrong concat axis":
            next(node for node in ops_of(rewritten) if node.target == "concat").update_arg(1, 1)  # as it was before
        return rewritten


class WrongTaps(Yardsticks, Taps):
    def __init__(self, context: Context, name: str) -> None:
        super().__init__(context, 3, 2, 0)
        self.id = name

    def rewrite(self, original: fx.Graph) -> fx.Graph:
        rewritten = graph.conv_taps(original)
        dropped = ops_of(rewritten)[-1] if self.id == "dropped tap" else None
        return rewrite(rewritten, lambda ops, node, new: new(node.args[0]) if node is dropped else None)
