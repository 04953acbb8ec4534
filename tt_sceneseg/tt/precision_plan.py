"""A plan gives each layer its weight type, the type of its output, and its fidelity."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from tt_sceneseg.backends.base import EXACT, Precision
from tt_sceneseg.hardware.formats import Dtype
from tt_sceneseg.hardware.tensix import PASSES
from tt_sceneseg.reference.config import BLOCKS, LAYERS, STEM_KEY, Block, blocks_before
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError

PrecisionPlan = Mapping[str, Precision]  # by layer key
MAX_BYTES = 1 << 20
# An upsampling is folded into its step's conv0, and the squeeze-and-excitation kernel has its own two terms.
PLANNED = [key for key in LAYERS if not any(fnmatchcase(key, each) for each in ("*.upsample", "mbconv*.fc?"))]
FAST_RULES: dict[str, dict[str, str]] = {
    "*": {"weights": "bfloat16", "activations": "bfloat16", "fidelity": "HiFi4"},
    "decoder*": {"weights": "bfloat8_b", "fidelity": "HiFi2"},
}


def choices(key: str) -> dict[str, list[str]]:
    """Our own kernels address single rows of a tile, which bfloat8_b has no way to give."""
    wide, role = ["float32", "bfloat16"], key.rpartition(".")[2]
    if key == STEM_KEY:  # its weights are two bf16 terms
        return {"activations": wide}
    only_stock_ops_read_it = role in ("project", "top") or fnmatchcase(key, "decoder[0-3].conv1")
    return {
        "weights": wide + ["bfloat8_b"] * (role != "depthwise"),
        **({} if role == "skip" else {"activations": wide + ["bfloat8_b"] * only_stock_ops_read_it}),
        "fidelity": list(PASSES),
    }


def with_rules(plan: PrecisionPlan, rules: Any) -> dict[str, Precision]:
    """Each rule is a layer's key or a pattern, with some settings. Later ones win."""
    if not (isinstance(rules, dict) and all(isinstance(each, dict) for each in rules.values())):
        raise InputError('it must map layers to settings, as in {"decoder*": {"fidelity": "HiFi2"}}')
    chosen = dict(plan)
    for pattern, settings in rules.items():
        if not (keys := [key for key in PLANNED if fnmatchcase(key, pattern)]):
            raise InputError(f"{pattern!r} names no layer with a precision of its own, such as {PLANNED[1]}")
        for name, value in settings.items():
            if not (having := [key for key in keys if name in choices(key)]):
                raise InputError(f"{pattern!r} has no setting {name!r}; it has {', '.join(choices(keys[-1]))}")
            for key in having:
                if value not in choices(key)[name]:
                    raise InputError(f"the {name} of {key} cannot be {value!r}, only {', '.join(choices(key)[name])}")
                chosen[key] = replace(chosen[key], **{name: value})
    return chosen


ACCURATE = dict.fromkeys(PLANNED, EXACT)
FAST = with_rules(ACCURATE, FAST_RULES)
PRESETS = {"accurate": ACCURATE, "fast": FAST}


def input_types(plan: PrecisionPlan, block: Block) -> list[Dtype]:
    """Of the block before this one, and of its skip link if it has one."""
    sources = [blocks_before(block)[-1], *(b for b in BLOCKS if b.name == block.skip)]
    return [plan[list(source.layers.values())[-1].key].activations for source in sources]


def load_plan(preset: str | Path | PrecisionPlan) -> PrecisionPlan:
    """A preset's name, or a file of rules that apply on top of `fast`."""
    if isinstance(preset, Mapping):
        return preset
    if isinstance(preset, str) and preset in PRESETS:
        return PRESETS[preset]
    path = Path(preset).expanduser().absolute()
    if not path.is_file():
        raise InputError(f"the preset must be {', '.join(PRESETS)} or a plan file, and {path} is no file")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"plan file {path} is over the limit of {MAX_BYTES >> 20} MB")
    try:
        return with_rules(FAST, json.loads(path.read_bytes(), object_pairs_hook=_without_repeats))
    except InputError as error:
        raise InputError(f"plan file {path}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"plan file {path} is not JSON: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    names = [name for name, _ in pairs]
    if len(set(names)) < len(names):
        raise InputError(f"{next(name for name in names if names.count(name) > 1)!r} is given twice")
    return dict(pairs)


def save_plan(plan: PrecisionPlan, path: Path) -> None:
    """Every setting, a layer to a line, so that the file means the same whatever `fast` becomes."""
    lines = (f' "{key}": {json.dumps({name: asdict(plan[key])[name] for name in choices(key)})}' for key in PLANNED)
    with files.replacing(path) as draft:
        draft.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
