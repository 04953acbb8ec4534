"""Precision plans, the files that hold them, and the presets.

A plan gives each layer the type of its weights, the type of its output, its fidelity, and the form of its activation. A
preset is a plan together with the form of the model that runs it.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, get_args

from tt_sceneseg.backends.base import EXACT, Precision
from tt_sceneseg.hardware.formats import Dtype, Function
from tt_sceneseg.hardware.tensix import PASSES
from tt_sceneseg.reference.config import BLOCKS, LAYERS, STEM_KEY, Block, blocks_before
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError
from tt_sceneseg.tt.form import LAYER_BY_LAYER, ON_CHIP, Form

PrecisionPlan = Mapping[str, Precision]  # by layer key

MEGABYTE = 1 << 20
MAX_BYTES = MEGABYTE  # of a plan file
WIDE_TYPES = ("float32", "bfloat16")
ALL_TYPES = (*WIDE_TYPES, "bfloat8_b")

# These layers have no precision of their own. An upsampling is folded into its block's conv0, and the
# squeeze-and-excitation kernel has its own two terms.
UNPLANNED_PATTERNS = ("*.upsample", "mbconv*.fc?")
PLANNED = [key for key in LAYERS if not any(fnmatchcase(key, pattern) for pattern in UNPLANNED_PATTERNS)]

# Plan files leave out the settings that have these values, so these must stay as they are.
NARROW_TYPES: dict[str, dict[str, str]] = {
    "*": {"weights": "bfloat16", "activations": "bfloat16", "fidelity": "HiFi4"},
    "decoder*": {"weights": "bfloat8_b", "fidelity": "HiFi2"},
}
CHEAP_FUNCTIONS = {"*": {"function": "quintic"}, "decoder*": {"function": "cubic"}}


@dataclass(frozen=True)
class Preset:
    """Holds a plan, and the form of the model that runs it."""

    plan: PrecisionPlan
    form: Form
    widens: bool = False  # a layer that is hurt by the rounding of the given weights gets a wider type for them


def choices(key: str) -> dict[str, list[str]]:
    """Return the settings that a layer has, each with the values that it may take.

    Our own kernels address single rows of a tile, which bfloat8_b has no way to give. So that type is not offered for
    the depthwise weights, nor for an output that one of our kernels reads or writes row by row.
    """
    if key == STEM_KEY:  # its weights are always two bf16 terms
        return {"activations": list(WIDE_TYPES)}

    role = key.rpartition(".")[2]
    settings = {"weights": list(WIDE_TYPES if role == "depthwise" else ALL_TYPES)}
    if role != "skip":  # a skip link's output has the type of its block's conv0
        is_read_as_whole_tiles = role in ("project", "top") or fnmatchcase(key, "decoder[0-3].conv1")
        settings["activations"] = list(ALL_TYPES if is_read_as_whole_tiles else WIDE_TYPES)
    settings["fidelity"] = list(PASSES)
    if LAYERS[key].activation in ("gelu", "silu") and key != "context.conv0":  # that one always runs on a stock op
        settings["function"] = list(get_args(Function))
    return settings


def with_rules(plan: PrecisionPlan, rules: Any) -> dict[str, Precision]:
    """Return a copy of a plan with some rules applied. The rules may be anything that a user's file held.

    Each rule maps a layer's key, or a pattern of keys, to some settings. Later rules win.
    """
    if not isinstance(rules, dict) or not all(isinstance(settings, dict) for settings in rules.values()):
        raise InputError('it must map layers to settings, as in {"decoder*": {"fidelity": "HiFi2"}}')

    changed = dict(plan)
    for pattern, settings in rules.items():
        keys = [key for key in PLANNED if fnmatchcase(key, pattern)]
        if not keys:
            raise InputError(f"{pattern!r} names no layer with a precision of its own, such as {PLANNED[1]}")
        for setting, value in settings.items():
            keys_with_setting = [key for key in keys if setting in choices(key)]
            if not keys_with_setting:
                raise InputError(f"{pattern!r} has no setting {setting!r}; it has {', '.join(choices(keys[-1]))}")
            for key in keys_with_setting:
                _require_choice(key, setting, value)
                changed[key] = replace(changed[key], **{setting: value})
    return changed


def _require_choice(key: str, setting: str, value: Any) -> None:
    allowed = choices(key)[setting]
    if value not in allowed:
        raise InputError(f"the {setting} of {key} cannot be {value!r}, only {', '.join(allowed)}")


ACCURATE = dict.fromkeys(PLANNED, EXACT)
UNDER_A_PLAN_FILE = with_rules(ACCURATE, NARROW_TYPES)
FAST = with_rules(UNDER_A_PLAN_FILE, CHEAP_FUNCTIONS)
PRESETS = {"accurate": Preset(ACCURATE, LAYER_BY_LAYER), "fast": Preset(FAST, ON_CHIP, widens=True)}


def input_types(plan: PrecisionPlan, block: Block) -> list[Dtype]:
    """Return the types of a block's inputs: the output of the block before it, and its skip link if it has one."""
    previous = blocks_before(block)[-1]
    linked = [source for source in BLOCKS if source.name == block.skip]
    return [_output_type(plan, source) for source in (previous, *linked)]


def _output_type(plan: PrecisionPlan, block: Block) -> Dtype:
    *_, last_layer = block.layers.values()
    return plan[last_layer.key].activations


def load_preset(preset: str | Path | PrecisionPlan | Preset) -> Preset:
    """Return the plan and the form that a preset's name, a plan file or a plan stands for.

    A plan that comes alone, in a file or as a mapping, has the form of `fast`, and is never widened.
    """
    if isinstance(preset, Preset):
        return preset
    if isinstance(preset, str) and preset in PRESETS:
        return PRESETS[preset]
    plan = preset if isinstance(preset, Mapping) else _read_plan(Path(preset).expanduser().absolute())
    return Preset(plan, ON_CHIP)


def load_plan(preset: str | Path | PrecisionPlan | Preset) -> PrecisionPlan:
    """Return only the plan of `load_preset`."""
    return load_preset(preset).plan


def _read_plan(path: Path) -> PrecisionPlan:
    """Read a plan file, whose rules apply on top of the types of `fast`, with exact functions."""
    if not path.is_file():
        raise InputError(f"the preset must be {', '.join(PRESETS)} or a plan file, and {path} is no file")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"plan file {path} is over the limit of {MAX_BYTES // MEGABYTE} MB")
    try:
        rules = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
        return with_rules(UNDER_A_PLAN_FILE, rules)
    except InputError as error:
        raise InputError(f"plan file {path}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"plan file {path} is not JSON: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Make a dict of a JSON object, and refuse a name that it has twice, since `json` would keep only the last."""
    members: dict[str, Any] = {}
    for name, value in pairs:
        if name in members:
            raise InputError(f"{name!r} is given twice")
        members[name] = value
    return members


def save_plan(plan: PrecisionPlan, path: Path) -> None:
    """Write a plan file with a line for each layer.

    It holds every setting, so that it means the same whatever `fast` becomes.
    """
    lines = []
    for key in PLANNED:
        settings = {setting: getattr(plan[key], setting) for setting in choices(key)}
        lines.append(f' "{key}": {json.dumps(settings)}')
    with files.replacing(path) as draft:
        draft.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
