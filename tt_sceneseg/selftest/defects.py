"""The wrong kernels. Where a defect has an `edit`, a device runs the real program with that change to its C++."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
import torch

from tt_sceneseg.backends import backend_of
from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.program.program import Program
from tt_sceneseg.tt.layers import bf16_terms
from tt_sceneseg.tt.stem.kernel import StemKernel

RIGHT = "right "  # starts the name of a case that must pass
Build = Callable[[Any, Any], Callable]  # from the case and its right kernel


@dataclass(frozen=True)
class Defect:
    name: str
    base: str  # the right kernel that it is made from
    edit: tuple[str, str] | None = None
    on_device: Build | None = None
    on_cpu: Build | None = None
    variant: str = "kernel"


def with_edit(program: Program, old: str, new: str) -> Program:
    sources: dict[str, Any] = {
        role: text for role in ("reader", "compute", "writer") if (text := getattr(program, role))
    }
    if not any(old in text for text in sources.values()):
        raise RuntimeError(f"the kernel's C++ no longer has {old!r}, so this defect needs a new edit")
    return replace(program, **{role: text.replace(old, new) for role, text in sources.items()})


def edited(kernel: Any, old: str, new: str) -> Any:
    kernel.program = with_edit(kernel.program, old, new)
    return kernel


def _after(change: Callable[[Tensor], Tensor]) -> Build:
    return lambda case, kernel: lambda x: change(kernel(x))


def _before(change: Callable[[Tensor], Tensor]) -> Build:
    return lambda case, kernel: lambda x: kernel(change(x))


def _stem_with(weights: Callable = np.copy, bias: Callable = np.copy) -> Build:
    return lambda case, kernel: StemKernel(weights(case.folded[0]), case.hw, compact_bias=bias(case.folded[1]))


def _stale(name: str) -> Build:
    """It goes on reading the first tensor that it was given as its last argument."""

    def build(case: Any, kernel: Any) -> Callable:
        first: list[Tensor] = []

        def call(*tensors: Tensor) -> Tensor:
            on_device, index = backend_of(tensors[0]).on_device, len(tensors) - 1
            if not first and on_device:
                place = f"TensorAccessor(TensorAccessorArgs<{2 * index}>(), {tensors[-1].buffer_address()})"
                edited(kernel, f"{name} = tensor::{name}()", f"{name} = {place}")
            first.extend([] if first else tensors[-1:])
            return kernel(*tensors[:-1], tensors[-1] if on_device else first[0])

        return call

    return build


def _first_output_only(case: Any, kernel: Any) -> Callable:
    first: list[Tensor] = []

    def call(x: Tensor) -> Tensor:
        first.extend([] if first else [kernel(x)])
        return first[0]

    return call


def _clearing_its_input(case: Any, kernel: Any) -> Callable:
    return lambda x: (kernel(x), x[..., :16].zero_())[0]


def _flipping(case: Any, kernel: Any) -> Callable:
    wait = "cb_wait_front(cb::out, 1);"
    flipper, calls = edited(case.right(), wait, f"{wait} *reinterpret_cast<volatile uint32_t*>(out) ^= 1;"), count(1)

    def call(x: Tensor) -> Tensor:
        if next(calls) % 5:
            return kernel(x)
        y = flipper(x)
        if not backend_of(x).on_device:
            y.view(torch.int32)[..., 0] ^= 1
        return y

    return call


def _leaking(case: Any, kernel: Any) -> Callable:
    kept: list[Tensor] = []

    def call(x: Tensor) -> Tensor:
        kept.append(kernel(x))
        return kept[-1]

    return call


def _with_row(case: Any, x: Tensor, row: int, values: Tensor | float) -> Tensor:
    image = x.reshape(*case.hw, -1).clone()
    image[row] = values
    return image.reshape(x.shape)


def _wrong_halo(case: Any, kernel: Any) -> Callable:
    """For the last row of the output, the first row of the window repeats the second."""

    def call(x: Tensor) -> tuple[Tensor, Tensor]:
        (y, mean), width = kernel(x), case.output_hw[1]
        y[:, :, -width:] = kernel(_with_row(case, x, -3, x.reshape(*case.hw, -1)[-2]))[0][:, :, -width:]
        return y, mean

    return call


def _anywhere(name: str, base: str, build: Build, variant: str = "kernel") -> Defect:
    return Defect(name, base, on_device=build, on_cpu=build, variant=variant)


_WRITE = "noc_async_write(get_read_ptr(cb::out), tensor::y().get_noc_addr(tile), get_tile_size(cb::out));"
_ROW_WRITE = "noc_async_write<FACE_ROW_BYTES>(from, to[tile], FACE_ROW_BYTES);"
_BIAS = "sum += vFloat(dst_reg[bias(v)]);"
DEFECTS = [
    Defect(
        "low weight term dropped",
        "stem",
        ("FIRST_TERM_PASSES : PASSES", "0 : FIRST_TERM_PASSES"),
        on_cpu=_stem_with(lambda w: bf16_terms(w, 1)[0]),
    ),
    Defect(
        "low activation term dropped",
        "se",
        ("to_bf16(x - leading)", "vFloat(0.0f)"),
        on_cpu=_before(lambda x: x.bfloat16().float()),
    ),
    Defect(
        "low term cut short",
        "se",
        ("to_bf16(x - leading)", "to_bf16(x - leading) * 0.9375f"),
        on_cpu=_before(lambda x: x.half().float()),
    ),
    Defect(
        "wrong border bias",
        "stem",
        ("tile < TILES_PER_ROW ? 8 : 0", "0"),
        on_cpu=_stem_with(bias=lambda rows: np.concatenate([rows[32:64], rows[32:]])),
    ),
    Defect(
        "swapped channels",
        "stem",
        (
            "BF16.bits[bytes & 0xff] | BF16.bits[bytes >> 8 & 0xff] << 16",
            "BF16.bits[bytes & 0xff] << 16 | BF16.bits[bytes >> 8 & 0xff]",
        ),
        on_cpu=_stem_with(lambda w: w[:, ::-1]),
    ),
    _anywhere("normalisation folded in the other order", "misfolded", lambda case, kernel: kernel),
    Defect(
        "last tile unwritten",
        "stem",
        (_WRITE, f"if (tile + 1 < TILES) {_WRITE}"),
        on_cpu=_after(lambda y: torch.cat([y[:, :, :-32], torch.zeros_like(y[:, :, -32:])], 2)),
    ),
    _anywhere("stale address", "se", _stale("x")),
    _anywhere("stale output", "se", _first_output_only),
    Defect("padding read", "exact", ("CHANNELS % 32 != 0 &&", "false &&"), variant="exact"),
    Defect(
        "input overwritten",
        "se",
        (_ROW_WRITE, f"{_ROW_WRITE} noc_async_write(from, tensor::x().get_noc_addr(0), 64);"),
        on_cpu=_clearing_its_input,
    ),
    Defect(
        "write past the output",
        "stem",
        (_WRITE, f"{_WRITE} if (tile + 1 == TILES) {_WRITE.replace('(tile)', '(tile + 8)')}"),
    ),
    _anywhere("one flipped bit now and then", "se", _flipping),
    Defect(
        "approximate activation",
        "se",
        ("_sfpu_sigmoid_<true>", "_sfpu_sigmoid_<false>"),
        on_cpu=_after(lambda y: y.half().float()),
    ),
    Defect(
        "large values clipped",
        "se",
        (_BIAS, f"{_BIAS} v_if (sum > 4.0f) {{ sum = 4.0f; }} v_endif;"),
        on_cpu=_before(lambda x: x.clamp(-200, 200)),
    ),
    Defect(
        "constant output",
        "se",
        ("spread(logistic(", "spread(0.5f + 0.0f * ("),
        on_cpu=_after(lambda y: torch.full_like(y, 0.5)),
    ),
    Defect("NaN on a black input", "se", on_cpu=_before(lambda x: x * (x.abs().max() / x.abs().max()))),
    Defect("work outside the trace", "se", on_cpu=_before(lambda x: torch.from_numpy(x.numpy().copy()))),
    _anywhere("a leak", "se", _leaking),
    Defect("a second program", "se", on_device=lambda case, kernel: lambda x: (kernel(x), kernel(x))[1]),
    _anywhere("broken baseline", "se", lambda case, kernel: case.right_variants.plain(case, None), variant="stock"),
    Defect("baseline takes the fused path", "se", on_device=lambda case, kernel: kernel, variant="stock"),
    Defect(
        "wrong halo row",
        "depthwise",
        ("STRIDE + row - PAD;", "STRIDE + row - PAD + (row == 0 && band() == BANDS - 1);"),
        on_cpu=_wrong_halo,
    ),
    Defect(
        "wrong border at stride 2",
        "depthwise",
        ("y < HEIGHT ? WIDTH", "y < HEIGHT / STRIDE * STRIDE ? WIDTH"),
        on_cpu=lambda case, kernel: lambda x: kernel(_with_row(case, x, -1, 0)),
    ),
    Defect(
        "padding rows counted into the mean",
        "depthwise",
        ("1.0f / (OUT_HEIGHT * OUT_WIDTH)", "1.0f / ((OUT_HEIGHT * OUT_WIDTH + 31) / 32 * 32)"),
        on_cpu=_after(lambda found: (found[0], found[1] * 63 / 64)),
    ),
    _anywhere("stale gate", "projection", _stale("gate")),
]
