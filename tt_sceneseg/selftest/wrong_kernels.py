"""A probe whose cases are wrong kernels and rewrites, after the right ones that they are made from.

Each case also records whether the usual tests, such as PCC, would have let it through.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import fx

from tt_sceneseg import graph
from tt_sceneseg.backends.base import Backend
from tt_sceneseg.contract.case import Trial, Verdicts
from tt_sceneseg.graph.core import ops_of, rewrite
from tt_sceneseg.hardware.formats import TILE, Tensor
from tt_sceneseg.probes import Case, Context, Input, variant
from tt_sceneseg.probes.conv_taps import Taps
from tt_sceneseg.probes.convolution import Convolution, Upsampling
from tt_sceneseg.probes.depthwise import Depthwise
from tt_sceneseg.probes.layout import Layout
from tt_sceneseg.probes.planes import BothWays, ThereAndBack
from tt_sceneseg.probes.pointwise import Pointwise
from tt_sceneseg.probes.projection import Projection
from tt_sceneseg.probes.se import RandomSE
from tt_sceneseg.probes.stem import Stem
from tt_sceneseg.reference.config import BLOCKS, ENCODER, LAYERS, STEM_KEY
from tt_sceneseg.selftest.defects import DEFECTS, RIGHT, Defect
from tt_sceneseg.selftest.edits import Edit, edited
from tt_sceneseg.selftest.racy_kernels import Negate
from tt_sceneseg.tt.layers import stem_fold
from tt_sceneseg.worker import deviation

# The right kernels. If one of them failed, catching the wrong ones would prove nothing.
CONTROLS = [
    Defect(f"{RIGHT}se", "se"),
    Defect(f"{RIGHT}exact", "exact", variant="exact"),
    Defect(f"{RIGHT}stem", "stem"),
    Defect(f"{RIGHT}depthwise", "depthwise"),
    Defect(f"{RIGHT}projection", "projection"),
    Defect(f"{RIGHT}convolution", "convolution"),
    Defect(f"{RIGHT}upsampling", "upsampling"),
    Defect(f"{RIGHT}pointwise", "pointwise"),
    Defect(f"{RIGHT}planes", "to_planes"),
]
WRONG_CONCAT_AXIS = "wrong concat axis"
IDLE_REWRITE = "rewrite that does nothing"
DROPPED_TAP = "dropped tap"
SUM_IN_FLOAT32 = "integers added in float32"
RELUS: dict[str, Callable[[Tensor], Tensor]] = {
    f"{RIGHT}relu": torch.relu,
    "NaN swallowed": lambda x: torch.where(x > 0, x, 0),
    "wrong in a band of magnitudes": lambda x: torch.where((x > 1e12) & (x < 2e12), x / 2, x.relu()),
    "an intermediate overflows": lambda x: (x.relu() + x.relu()) / 2,
}
# Kernels without an init call. They get no usual tests, whose verdict would depend on what ran before them.
NEGATIONS = {
    f"{RIGHT}negate": [],
    "no start-up call": [Edit("compute_kernel_hw_startup(cb::in, cb::out);", "")],
    "no init of a copy": [Edit("copy_tile_init(cb::in);", "")],
    "no init of a vector function": [Edit("negative_tile_init();", "")],
}

# The limits of the common acceptance tests.
LEAST_PCC = 0.99
ALLCLOSE_TOLERANCE = 1e-2


def cases(context: Context) -> Iterator[Case]:
    defects = [defect for defect in DEFECTS if defect.can_be_made_on(context.backend)]
    for defect in [*CONTROLS, *defects]:
        yield _case_with(defect, context)
    for name in (f"{RIGHT}layout", WRONG_CONCAT_AXIS, IDLE_REWRITE):
        yield WrongLayout(context, name)
    for name in (f"{RIGHT}conv_taps", DROPPED_TAP):
        yield WrongTaps(context, name)
    if context.backend == "cpu":
        yield from (WrongSum(name) for name in (f"{RIGHT}sum", SUM_IN_FLOAT32))
        yield from map(WrongRelu, RELUS)
    else:
        yield from (Negate(name, edits) for name, edits in NEGATIONS.items())


def _case_with(defect: Defect, context: Context) -> "WrongKernel":
    """Makes a small case of the defect's kernel, with no variants but `stock` and the defect's own."""
    case: WrongKernel
    if defect.base in ("se", "exact"):
        case = WrongSE(context, 144, 6)
    elif defect.base in ("stem", "misfolded"):
        case = WrongStem(context, (32, 64), "bgr")
    elif defect.base == "depthwise":
        case = WrongDepthwise(context, LAYERS["mbconv03.depthwise"], (13, 17))  # Its output has 63 pixels.
    elif defect.base == "convolution":
        case = WrongConvolution(context, LAYERS["decoder4.conv2"], (5, 17))
    elif defect.base == "upsampling":
        case = WrongUpsampling(context, BLOCKS[-1], (2, 3))
    elif defect.base == "pointwise":
        case = WrongPointwise(context, LAYERS["mbconv02.expand"], (7, 9))
    elif defect.base in ("to_planes", "from_planes"):
        case = WrongPlanes((5, 17), 40, step=1)
    else:
        case = WrongProjection(context, ENCODER[4], (7, 11))
    case.id = defect.name
    case.expensive = False
    case.defect = defect
    for other_variant in {"kernel", "plain", "exact"} - {defect.variant}:
        setattr(case, other_variant, None)
    return case


class WithUsualTests(Case):
    """A case that records whether the common acceptance tests would have let its first output through."""

    def columns(self, trial: Trial) -> dict[str, Any]:
        pcc = deviation.errors(trial.output, trial.reference)["pcc"] or 0
        pairs = zip(deviation.parts(trial.output), deviation.parts(trial.reference), strict=True)
        all_close = all(
            np.allclose(output, reference, rtol=ALLCLOSE_TOLERANCE, atol=ALLCLOSE_TOLERANCE)
            for output, reference in pairs
        )
        return {"passes_pcc": pcc >= LEAST_PCC, "passes_allclose": all_close}


class WrongKernel(WithUsualTests):
    """Put before a built-in case's class, this gives that case's variants a defect and leaves them their promises."""

    defect: Defect
    right_variants: Any  # the built-in case's class

    def right(self) -> Any:
        """Builds the right kernel that the defect is made from."""
        if self.defect.base == "exact":
            return self.right_variants.exact(self, None)
        return self.right_variants.kernel(self, None)

    def owner_of_program(self, kernel: Any) -> Any:
        """Gives the object whose `program` the defect edits. Some probes wrap theirs."""
        return getattr(kernel, "kernel", kernel)

    def wrong(self, backend: Backend) -> Callable:
        """Builds the kernel with its defect. A control has none, and so comes out right."""
        kernel = self.right()
        if backend.on_device and self.defect.edit:
            edited(self.owner_of_program(kernel), *self.defect.edit)
            return kernel
        spoil = self.defect.on_device if backend.on_device else self.defect.on_cpu
        if spoil is None:
            return kernel
        return spoil(self, kernel)

    # The selftest runs only the variant that the defect names.
    stock = wrong
    kernel = wrong
    exact = wrong


class WrongScriptedKernel(WrongKernel):
    """A wrong kernel for which there is a hand-run script, whose checks are one more usual test."""

    def checks(self, trial: Trial) -> Verdicts:
        """Leaves out the case's own checks. The stem's need a right kernel, which a real defect would not leave."""
        return iter(())

    def columns(self, trial: Trial) -> dict[str, Any]:
        return super().columns(trial) | {"passes_scripts": self.passes_scripts(trial)}

    def passes_scripts(self, trial: Trial) -> bool:
        """Repeats the scripts' checks: on one input, two equal calls, an equal trace, and an error near stock's."""
        backend = trial.backend
        x = _upload(backend, trial.arrays[0])
        if self.defect.variant == "stock":
            stock = self.wrong(backend)
            kernel = self.right()
        else:
            stock = self.right_variants.stock(self, backend)
            kernel = self.wrong(backend)
        reference = self.scripts_reference(trial)

        stock_output = backend.download(stock(x))
        first_output = backend.download(kernel(x))
        second_output = backend.download(kernel(x))
        replayed_output = _output_of_replay(backend, kernel, x)
        if any(deviation.differing(first_output, later).any() for later in (second_output, replayed_output)):
            return False

        stock_error = np.abs(stock_output - reference).max()
        kernel_error = np.abs(first_output - reference).max()
        return bool(kernel_error <= self.scripts_limit(stock_error, reference))

    def scripts_reference(self, trial: Trial) -> np.ndarray:
        """Returns what the script takes for the right output."""
        return trial.reference

    def scripts_limit(self, stock_error: float, reference: np.ndarray) -> float:
        """Returns the largest error that the script accepts."""
        return max(2 * stock_error, 1e-6)


def _upload(backend: Backend, array: np.ndarray) -> Tensor:
    """Uploads pixels as rows of bytes, and anything else as float32 tiles."""
    if array.dtype == np.uint8:
        return backend.upload(array, "uint8", "row_major")
    return backend.upload(array)


def _output_of_replay(backend: Backend, kernel: Callable, x: Tensor) -> np.ndarray:
    """Traces two calls of the kernel, replays them, and returns the second one's output."""
    trace = backend.trace(lambda: kernel(x), calls=2)
    trace.replay()
    output = backend.download(trace.outputs[1])
    trace.release()
    return output


class WrongSE(WrongScriptedKernel, RandomSE):
    """The squeeze-and-excitation kernel with a defect."""

    right_variants = RandomSE


class WrongStem(WrongScriptedKernel, Stem):
    """The stem's kernel with a defect. Its script takes the folded weights on trust."""

    right_variants = Stem

    @cached_property
    def folded(self) -> tuple[np.ndarray, np.ndarray]:
        channel_order = "rgb" if self.defect.base == "misfolded" else "bgr"
        return stem_fold(*self.context.weights[STEM_KEY], channel_order, self.hw)

    def scripts_reference(self, trial: Trial) -> np.ndarray:
        return self.folded_reference(*trial.arrays)

    def scripts_limit(self, stock_error: float, reference: np.ndarray) -> float:
        scale = np.abs(reference).max()
        return min(1e-3 * scale, 1.5 * stock_error + 1e-7 * scale)


class WrongDepthwise(WrongKernel, Depthwise):
    """The depthwise kernel with a defect."""

    right_variants = Depthwise


class WrongProjection(WrongKernel, Projection):
    """The projection's kernel with a defect."""

    right_variants = Projection


class WrongConvolution(WrongKernel, Convolution):
    """The convolution's kernel with a defect."""

    right_variants = Convolution


class WrongUpsampling(WrongKernel, Upsampling):
    """The same kernel as a folded upsampling, with a defect."""

    right_variants = Upsampling


class WrongPointwise(WrongKernel, Pointwise):
    """The pointwise kernel with a defect."""

    right_variants = Pointwise


class WrongPlanes(WrongKernel, ThereAndBack):
    """The conversions to planes and back, of which one has a defect."""

    right_variants = ThereAndBack

    def owner_of_program(self, kernel: BothWays) -> Any:
        return kernel.there if self.defect.base == "to_planes" else kernel.back


class WrongLayout(WithUsualTests, Layout):
    """The rewrite `layout` on a concat of two permuted tensors, with the defect that the case's name says."""

    CONCAT_AXIS = 1

    def __init__(self, context: Context, name: str) -> None:
        super().__init__(context, "permute", f"concat{self.CONCAT_AXIS}")
        self.id = name
        self.expensive = True

    def rewrite(self, original: fx.Graph) -> fx.Graph:
        if self.id == IDLE_REWRITE:
            return original
        rewritten = graph.layout(original)
        if self.id == WRONG_CONCAT_AXIS:
            # The concat has moved before the permutes, and keeps the axis that it had after them.
            concat = next(node for node in ops_of(rewritten) if node.target == "concat")
            concat.update_arg(1, self.CONCAT_AXIS)
        return rewritten


class WrongTaps(WithUsualTests, Taps):
    """The rewrite `conv_taps` on a 3 x 3 convolution, with the defect that the case's name says."""

    def __init__(self, context: Context, name: str) -> None:
        super().__init__(context, size=3, stride=2, padding=0)
        self.id = name

    def rewrite(self, original: fx.Graph) -> fx.Graph:
        rewritten = graph.conv_taps(original)
        if self.id != DROPPED_TAP:
            return rewritten
        last_add = ops_of(rewritten)[-1]

        def skip_last_add(ops: Backend, node: fx.Node, copy_of: Callable) -> Tensor | None:
            return copy_of(node.args[0]) if node is last_add else None

        return rewrite(rewritten, skip_last_add)


class WrongSum(WithUsualTests):
    """The sum of two tensors of whole numbers, in torch, with the defect that the case's name says."""

    def __init__(self, name: str) -> None:
        self.id = name

    def inputs(self, rng: np.random.Generator) -> list[Input]:
        return [Input(rng.integers(0, 1000, (1, 1, TILE, TILE)), "uint32") for _ in range(2)]

    def reference(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return a.astype(np.float64) + b

    @variant()
    def kernel(self, backend: Backend) -> Callable:
        if self.id == SUM_IN_FLOAT32:
            return lambda a, b: (a.float() + b.float()).long()
        return lambda a, b: a.long() + b.long()


class WrongRelu(WithUsualTests):
    """A ReLU in torch that promises to keep NaN, with the defect that the case's name says."""

    def __init__(self, name: str) -> None:
        self.id = name

    def inputs(self, rng: np.random.Generator) -> list[np.ndarray]:
        return [rng.standard_normal((1, 1, TILE, TILE))]

    def reference(self, x: np.ndarray) -> np.ndarray:
        return np.maximum(x, 0)

    @variant(non_finite=True)
    def kernel(self, backend: Backend) -> Callable:
        return RELUS[self.id]
