"""Finds which functions of the vector unit a stock op applies, and what they cost for one tile.

A function goes by its name in ttnn's UnaryOpType. Its approximate form has APPROXIMATE after that name.
"""

import json
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

CYCLES_FILE = Path(__file__).with_name("vector_functions.json")
APPROXIMATE = "_APPROX"
LEAST = "IDENTITY"  # only loads and stores each value, so it stands in for a function that the file lacks
# The functions that have an approximate form, and which of their parameters asks for it.
APPROXIMATING_PARAMETER = {
    **dict.fromkeys(("ERF", "EXP", "GELU", "LOG", "MISH", "RSQRT", "SQRT", "TANH"), 0),
    "SIGMOID": 1,
}
# C++ prints `UnaryOpType::GELU,param={1}`. Python prints `UnaryOpType::GELU, params=[1]`, or no parameters at all.
PRINTED_FUNCTION = re.compile(r"UnaryOpType::(\w+)(?:[,;] ?params?=[{\[]([^}\]]*))?")
# ttnn's Python functions and modes whose names are not those of what they apply.
FUNCTIONS_BY_ALIAS = {
    "reciprocal": ["RECIP"],
    "sigmoid_accurate": ["SIGMOID"],
    "swish": ["SILU"],
    "GeluVariant.FastLut": ["GELU_APPROX"],
    "GeluVariant.Tanh": ["GELU_TANH"],
    "SigmoidMode.FastApproximate": ["SIGMOID_APPROX"],
    "SigmoidMode.AccurateWithFastExp": ["NEG", "EXP_APPROX", "ADD_UNARY_SFPU", "RECIP"],
}


def printed_in(text: str) -> list[str]:
    """Return the functions that ttnn has printed in the text of an op's attributes or arguments."""
    functions = []
    for name, printed_parameters in PRINTED_FUNCTION.findall(text):
        parameters = dict(enumerate(re.split("[,;] ?", printed_parameters)))
        is_approximate = name in APPROXIMATING_PARAMETER and parameters.get(APPROXIMATING_PARAMETER[name]) == "1"
        functions.append(name + APPROXIMATE if is_approximate else name)
    return functions


def given_to(arguments: Mapping[str, str]) -> list[str]:
    """Return the functions that a call of ttnn is given: as objects, or by name as in `activation="gelu_approx"`."""
    if printed := printed_in(" ".join(arguments.values())):
        return printed
    name = arguments.get("activation", "None")
    return [] if name == "None" else FUNCTIONS_BY_ALIAS.get(name, [name.upper()])


def of_unary_call(name: str, arguments: Mapping[str, str]) -> list[str]:
    """Return the functions that a call such as `ttnn.gelu(x, fast_and_approximate_mode=True)` applies."""
    for alias in (*arguments.values(), name):
        if alias in FUNCTIONS_BY_ALIAS:
            return FUNCTIONS_BY_ALIAS[alias]
    function = name.upper()
    is_approximate = function in APPROXIMATING_PARAMETER and arguments.get("fast_and_approximate_mode") == "True"
    return [function + APPROXIMATE if is_approximate else function]


def tile_cycles(functions: Sequence[str], in_float32: bool) -> int:
    """Return the vector unit's cycles for applying all these functions to one tile of the destination registers."""
    cycles = _cycles_by_function()
    dtype = "float32" if in_float32 else "bfloat16"
    return round(sum(cycles.get(function, cycles[LEAST])[dtype] for function in functions))


@cache
def _cycles_by_function() -> dict[str, dict[str, float]]:
    return json.loads(CYCLES_FILE.read_text())
