"""The slots: the places in the model that a user's function can fill."""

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
    "activation": (),
    "depthwise_squeeze": ("depthwise",),
    "scale_project": ("project",),
}
# The slots that do the work of two others, with those two.
JOINED = {"depthwise_squeeze": ("depthwise", "squeeze"), "scale_project": ("scale", "project")}

Operation = Callable[..., Tensor]


@dataclass(frozen=True)
class Site:
    """Describes one place in the model where a slot is filled."""

    block: str
    hw: tuple[int, int]  # of the operation's input
    stride: int
    weights: Weights  # the operation's own, by role, as torch stores them
    stock: Operation  # the operation as the model would do it
    precision: Precision = EXACT  # what the plan gives its layer


# Makes the function that runs at one site. If it returns None, that site stays as it is.
Fill = Callable[[Backend, Site], Operation | None]


def slots_of(block: Block) -> set[str]:
    """Return the slots that a block has."""
    if block.name == STEM_KEY:
        return {"stem"}
    named_after_layers = set(block.layers) & set(LAYERS_OF)
    if block.kind == "mbconv":
        return named_after_layers | {"squeeze", "gate", "scale", *JOINED}
    if block.kind == "decoder":
        return named_after_layers | {"activation"}
    return named_after_layers


def _depthwise_kernel(backend: Backend, site: Site) -> Operation:
    return DepthwiseKernel(*site.weights["depthwise"], site.hw, site.stride, site.precision)


def _projection_kernel(backend: Backend, site: Site) -> Operation:
    return ProjectionKernel(*site.weights["project"], site.precision)


FUSED_KERNELS: dict[str, Fill] = {"depthwise_squeeze": _depthwise_kernel, "scale_project": _projection_kernel}


def with_fused_kernels(fills: Mapping[str, Fill]) -> dict[str, Fill]:
    """Return the user's fills, and our kernel in each joined slot of which the user fills neither all nor a part."""
    combined = dict(fills)
    for slot, kernel in FUSED_KERNELS.items():
        if not any(part in fills for part in JOINED[slot]):
            combined.setdefault(slot, kernel)
    return combined


class Slots:
    """Runs each of one model's slots: by the function that fills it, or else as the model would."""

    def __init__(self, fills: Mapping[str, Fill], weights: Weights, plan: PrecisionPlan, memory: Memory) -> None:
        for slot in fills:
            if slot not in LAYERS_OF:
                raise ValueError(f"there is no slot {slot!r}; the slots are {', '.join(LAYERS_OF)}")
        self._fills = dict(fills)
        self._weights = weights
        self._plan = plan
        self._memory = memory
        self._sites: dict[tuple[str, str, tuple[int, int]], _FilledSite] = {}  # by slot, block and input size

    def is_filled(self, slot: str) -> bool:
        return slot in self._fills

    def has_our_kernel(self, slot: str) -> bool:
        return self._fills.get(slot) is FUSED_KERNELS[slot]

    def run(self, slot: str, stock: Operation, *tensors: Tensor, block: Block, hw: tuple[int, int]) -> Tensor:
        """Run a block's slot on `tensors`, whose image has the size `hw`. `stock` is how the model would do it."""
        if slot not in self._fills:
            return stock(*tensors)
        key = (slot, block.name, hw)
        if key not in self._sites:
            self._sites[key] = _FilledSite(self._fills[slot], self._describe(slot, stock, block, hw))
        ops = backend_of(tensors[0]).placed(None, self._memory)
        return ops.fused(self._sites[key], *tensors)

    def release(self) -> None:
        """Drop the functions that were made for the sites, and so whatever they hold on the device."""
        self._sites.clear()

    def _describe(self, slot: str, stock: Operation, block: Block, hw: tuple[int, int]) -> Site:
        layers = {role: block.layers[role] for role in LAYERS_OF[slot]}
        precisions = [self._plan[layer.key] for layer in layers.values() if layer.key in self._plan]
        return Site(
            block=block.name,
            hw=hw,
            stride=max((layer.stride for layer in layers.values()), default=1),
            weights={role: self._weights[layer.key] for role, layer in layers.items()},
            stock=stock,
            precision=precisions[0] if precisions else EXACT,
        )


class _FilledSite:
    """Wraps a user's function as a fused kernel, so that the graph rewrites see one op whatever it does.

    The function is made at the first real call, once for a device and once for the CPU.
    """

    def __init__(self, fill: Fill, site: Site) -> None:
        self._fill = fill
        self._site = site
        self._operations: dict[bool, Operation] = {}  # by whether it is for a device

    def on_tensix(self, *tensors: Tensor) -> Tensor:
        backend = backend_of(tensors[0])
        if backend.on_device not in self._operations:
            self._operations[backend.on_device] = self._fill(backend, self._site) or self._site.stock
        return self._operations[backend.on_device](*tensors)

    on_torch = on_tensix
