"""Lists the defects of the wrong kernels. Each one is a right kernel with one mistake that an engineer could make."""

from dataclasses import dataclass

import torch

from tt_sceneseg.selftest import spoilers
from tt_sceneseg.selftest.edits import Edit
from tt_sceneseg.selftest.spoilers import Spoiler, changing_input, changing_output, changing_stem
from tt_sceneseg.tt.layers import bf16_terms

RIGHT = "right "  # starts the name of a case that must pass


@dataclass(frozen=True)
class Defect:
    """One mistake, and how each kind of backend makes it. A backend that has no way to make it leaves it out."""

    name: str
    base: str  # the right kernel that it is made from
    edit: Edit | None = None  # A device runs the real program with this change to its C++.
    on_device: Spoiler | None = None  # for a device, where there is no edit
    on_cpu: Spoiler | None = None
    variant: str = "kernel"  # the variant whose promises it is held to

    def can_be_made_on(self, backend_name: str) -> bool:
        if backend_name == "cpu":
            return self.on_cpu is not None
        return self.edit is not None or self.on_device is not None


def _on_any_backend(name: str, base: str, spoiler: Spoiler, variant: str = "kernel") -> Defect:
    """Makes a defect that one spoiler makes on every backend."""
    return Defect(name, base, on_device=spoiler, on_cpu=spoiler, variant=variant)


# Lines of the kernels' C++ that edits add to.
_WRITE = "noc_async_write(get_read_ptr(cb::out), tensor::y().get_noc_addr(tile), get_tile_size(cb::out));"
_ROW_WRITE = "noc_async_write<FACE_ROW_BYTES>(from, to[tile], FACE_ROW_BYTES);"
_BIAS = "sum += vFloat(dst_reg[bias(v)]);"

DEFECTS = [
    Defect(
        "low weight term dropped",
        "stem",
        Edit("FIRST_TERM_PASSES : PASSES", "0 : FIRST_TERM_PASSES"),
        on_cpu=changing_stem(weights=lambda weights: bf16_terms(weights, 1)[0]),
    ),
    Defect(
        "low activation term dropped",
        "se",
        Edit("to_bf16(x - leading)", "vFloat(0.0f)"),
        on_cpu=changing_input(lambda x: x.bfloat16().float()),
    ),
    Defect(
        "low term cut short",
        "se",
        Edit("to_bf16(x - leading)", "to_bf16(x - leading) * 0.9375f"),
        on_cpu=changing_input(lambda x: x.half().float()),
    ),
    Defect(
        "wrong border bias",
        "stem",
        Edit("tile < TILES_PER_ROW ? 8 : 0", "0"),
        on_cpu=changing_stem(bias=spoilers.with_inner_bias_on_top),
    ),
    Defect(
        "swapped channels",
        "stem",
        Edit(
            "BF16.bits[bytes & 0xff] | BF16.bits[bytes >> 8 & 0xff] << 16",
            "BF16.bits[bytes & 0xff] << 16 | BF16.bits[bytes >> 8 & 0xff]",
        ),
        on_cpu=changing_stem(weights=lambda weights: weights[:, ::-1]),
    ),
    _on_any_backend("normalisation folded in the other order", "misfolded", spoilers.unchanged),
    Defect(
        "last tile unwritten",
        "stem",
        Edit(_WRITE, f"if (tile + 1 < TILES) {_WRITE}"),
        on_cpu=changing_output(spoilers.without_last_tile),
    ),
    _on_any_backend("stale address", "se", spoilers.keeping_first_address("x")),
    _on_any_backend("stale output", "se", spoilers.keeping_first_output),
    Defect("padding read", "exact", Edit("CHANNELS % 32 != 0 &&", "false &&"), variant="exact"),
    Defect(
        "input overwritten",
        "se",
        Edit(_ROW_WRITE, f"{_ROW_WRITE} noc_async_write(from, tensor::x().get_noc_addr(0), 64);"),
        on_cpu=spoilers.clearing_input,
    ),
    Defect(
        "write past the output",
        "stem",
        Edit(_WRITE, f"{_WRITE} if (tile + 1 == TILES) {_WRITE.replace('(tile)', '(tile + 8)')}"),
    ),
    _on_any_backend("one flipped bit now and then", "se", spoilers.flipping_a_bit),
    Defect(
        "approximate activation",
        "se",
        Edit("_sfpu_sigmoid_<true>", "_sfpu_sigmoid_<false>"),
        on_cpu=changing_output(lambda y: y.half().float()),
    ),
    Defect(
        "large values clipped",
        "se",
        Edit(_BIAS, f"{_BIAS} v_if (sum > 4.0f) {{ sum = 4.0f; }} v_endif;"),
        on_cpu=changing_input(lambda x: x.clamp(-200, 200)),
    ),
    Defect(
        "constant output",
        "se",
        Edit("spread(logistic(", "spread(0.5f + 0.0f * ("),
        on_cpu=changing_output(lambda y: torch.full_like(y, 0.5)),
    ),
    Defect("NaN on a black input", "se", on_cpu=changing_input(lambda x: x * (x.abs().max() / x.abs().max()))),
    Defect("wrong while it is timed", "se", on_cpu=spoilers.tiring),
    Defect("work outside the trace", "se", on_cpu=changing_input(lambda x: torch.from_numpy(x.numpy().copy()))),
    _on_any_backend("a leak", "se", spoilers.leaking),
    Defect("a second program", "se", on_device=spoilers.launching_twice),
    _on_any_backend("broken baseline", "se", spoilers.using_plain, variant="stock"),
    Defect("baseline takes the fused path", "se", on_device=spoilers.unchanged, variant="stock"),
    Defect(
        "wrong halo row",
        "depthwise",
        Edit("STRIDE + row - PAD;", "STRIDE + row - PAD + (row == 0 && band() == BANDS - 1);"),
        on_cpu=spoilers.repeating_halo_row,
    ),
    Defect(
        "wrong border at stride 2",
        "depthwise",
        Edit("y < HEIGHT ? WIDTH", "y < HEIGHT / STRIDE * STRIDE ? WIDTH"),
        on_cpu=spoilers.ignoring_last_row,
    ),
    Defect(
        "padding rows counted into the mean",
        "depthwise",
        Edit("1.0f / (OUT_HEIGHT * OUT_WIDTH)", "1.0f / ((OUT_HEIGHT * OUT_WIDTH + 31) / 32 * 32)"),
        on_cpu=changing_output(spoilers.with_padding_in_mean),
    ),
    Defect(
        "left halo left out",
        "convolution",
        Edit("left_border = patch.left == 0;", "left_border = 1;"),
    ),
    Defect(
        "inner bias on the last row",
        "upsampling",
        Edit("index + 1 == count ? 2 : 1", "index + 1 == count ? 1 : 1"),
    ),
    Defect("same weights on every core", "pointwise", Edit("OUTPUT_TILES + first_column() +", "OUTPUT_TILES +")),
    Defect(
        "padding copied into a plane", "to_planes", Edit("CHANNELS - plane * FACE_SIDE, FACE_SIDE", "32, FACE_SIDE")
    ),
    Defect("lower faces left out", "from_planes", Edit("2 * in_lower_face + plane % 2", "plane % 2")),
    _on_any_backend("stale gate", "projection", spoilers.keeping_first_address("gate")),
]
