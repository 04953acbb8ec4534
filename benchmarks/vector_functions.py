"""Prints the content of `tt_sceneseg/cost/vector_functions.json`: what the cycle model counts for ttnn's functions."""

import json
from functools import partial

from common import opened
from published.functions import FUNCTIONS
from published.recording import cycles_of_one_more

if __name__ == "__main__":
    lines = []
    with opened("sim") as backend:
        for name, function in FUNCTIONS.items():
            launches = {dest: partial(function.launch, dest) for dest in ("bfloat16", "float32")}
            cycles = {dest: round(cycles_of_one_more(launch, backend)) for dest, launch in launches.items()}
            lines.append(f' "{name}": {json.dumps(cycles)}')
    print("{", ",\n".join(lines), "}", sep="\n")
