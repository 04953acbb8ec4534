"""The steps of the model that a user's function can stand in for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from tt_sceneseg.backends import backend_of
from tt_sceneseg.backends.base import EXACT, Backend, Precision
from tt_sceneseg.hardware.formats import Memory, Tensor
from tt_sceneseg.reference.config import STEM_KEY, Block
from tt_sceneseg.reference.parameters import Weights
from tt_sceneseg.tt.depthwise.kernel import DepthwiseKernel
from tt_sceneseg.tt.precision_plan import PrecisionPlan
from tt_sceneseg.tt.projection.kernel import ProjectionKernel

# Each slot, with the roles of the layers whose weights it has.
LAYERS_OF = {
    "stem": ("conv",),
    "expand": ("expand",),
    "depthwise": ("depthwise",),
    "squeeze": (),
    "gate": ("fc1", "fc2"),
    "scale": (),
    "project": ("project",),
    "upsample": ("upsample",),
    "depthwise_squeeze": ("depthwise",),
    "scale_project": ("project",),
}
JOINED = {"depthwise_squeeze": ("depthwise", "squeeze"), "scale_project": ("scale", "project")}  # each is these two


@dataclass(frozen=True)
class Site:
    """One place in the model where a slot is filled."""

    block: str
    hw: tuple[int, int]  # of the step's input
    stride: int
    weights: Weights  # the step's own, by role, as torch stores them
    stock: Callable[..., Tensor]  # the step as the model would do it
    precision: Precision = EXACT  # that the plan gives its layer


Fill = Callable[[Backend, Site], Callable[..., Tensor] | None]  # None leaves that site as it is


def slots_of(block: Block) -> set[str]:
    if block.kind == "mbconv":
        return {"squeeze", "gate", "scale", *JOINED} | set(block.layers) & set(LAYERS_OF)
    return {"stem"} if block.name == STEM_KEY else set(block.layers) & set(LAYERS_OF)


def _depthwise_kernel(backend: Backend, site: Site) -> Callable[..., Tensor]:
    return DepthwiseKernel(*site.weights["depthwise"], site.hw, site.stride, site.precision)


def _projection_kernel(backend: Backend, site: Site) -> Callable[..., Tensor]:
    return ProjectionKernel(*site.weights["project"], site.precision)


def with_fused_kernels(fills: Mapping[str, Fill]) -> dict[str, Fill]:
    """Ours fill the joined slots, unless one of their parts is filled."""
    ours: dict[str, Fill] = {"depthwise_squeeze": _depthwise_kernel, "scale_project": _projection_kernel}
    return {slot: fill for slot, fill in ours.items() if not set(JOINED[slot]) & set(fills)} | dict(fills)


class Slots:
    def __init__(self, fills: Mapping[str, Fill], weights: Weights, plan: PrecisionPlan, memory: Memory) -> None:
        if unknown := set(fills) - set(LAYERS_OF):
            raise ValueError(f"there is no slot {unknown.pop()!r}; the slots are {', '.join(LAYERS_OF)}")
        self._fills, self._weights, self._plan, self._memory = dict(fills), weights, plan, memory
        self._filled: dict[tuple[str, str, tuple[int, int]], _Filled] = {}

    def run(
        self, slot: str, stock: Callable[..., Tensor], *tensors: Tensor, block: Block, hw: tuple[int, int]
    ) -> Tensor:
        if slot not in self._fills:
            return stock(*tensors)
        if (key := (slot, block.name, hw)) not in self._filled:
            layers = {role: block.layers[role] for role in LAYERS_OF[slot]}
            stride = max((layer.stride for layer in layers.values()), default=1)
            weights = {role: self._weights[layer.key] for role, layer in layers.items()}
            precision = next((self._plan[each.key] for each in layers.values() if each.key in self._plan), EXACT)
            self._filled[key] = _Filled(self._fills[slot], Site(block.name, hw, stride, weights, stock, precision))
        return backend_of(tensors[0]).placed(None, self._memory).fused(self._filled[key], *tensors)

    def release(self) -> None:
        self._filled.clear()


class _Filled:
    """One op to the graph rewrites, whatever the user's function does. It is set up at its first real call."""

    def __init__(self, fill: Fill, site: Site) -> None:
        self._fill, self._site = fill, site
        self._steps: dict[bool, Callable[..., Tensor]] = {}

    def on_tensix(self, *tensors: Tensor) -> Tensor:
        backend = backend_of(tensors[0])
        if backend.on_device not in self._steps:
            self._steps[backend.on_device] = self._fill(backend, self._site) or self._site.stock
        return self._steps[backend.on_device](*tensors)

    on_torch = on_tensix
