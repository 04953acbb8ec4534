"""ttnn's functions of the vector unit, each on one tile. They go by their names in `cost/vector_functions.json`."""

from functools import partial
from typing import NamedTuple

from published.compute import shards
from published.timing import kernel, tiles_on_one_core
from tt_sceneseg.program.program import Program


class Function(NamedTuple):
    header: str  # in api/compute
    name: str  # in the API, before `_tile`
    form: str = ""  # the template arguments of its call
    init: str | None = None  # its init call, if that does not have the same name and form
    arguments: str = "0"

    def launch(self, dest, backend, repeats):
        init = self.init or f"{self.name}_tile_init{self.form}"
        include = f'#include "api/compute/{self.header}.h"\n'
        launch_on_a_tile(include, f"{init}()", f"{self.name}_tile{self.form}({self.arguments})", dest, backend, repeats)


def launch_on_a_tile(declarations, init, call, dest, backend, repeats):
    text = kernel("function_compute").replace("INIT;", f"{init};").replace("CALL;", f"{call};")
    program = Program(compute=declarations + text, buffers=shards("bfloat16", "x", "y"), dest=dest)
    program.launch([repeats], x=tiles_on_one_core(backend, 1), y=tiles_on_one_core(backend, 1))


MAIN = "compute_kernel_api"
FUNCTIONS = {
    "ADD_UNARY_SFPU": Function(
        "eltwise_unary/binop_with_scalar", "add_unary", init="binop_with_scalar_tile_init", arguments="0, 0x3f800000"
    ),
    "ERF": Function("eltwise_unary/erf_erfc", "erf", "<false>"),
    "EXP": Function("eltwise_unary/exp", "exp", "<false>"),
    "EXP_APPROX": Function("eltwise_unary/exp", "exp", "<true>"),
    "GELU": Function("eltwise_unary/gelu", "gelu", "<false>"),
    "GELU_APPROX": Function("eltwise_unary/gelu", "gelu", "<true>"),
    "GELU_TANH": Function("eltwise_unary/gelu", "gelu_tanh"),
    "IDENTITY": Function("eltwise_unary/identity", "identity"),
    "LOG": Function(MAIN, "log"),
    "NEG": Function("eltwise_unary/negative", "negative"),
    "RECIP": Function("eltwise_unary/recip", "recip"),
    "RELU": Function("eltwise_unary/relu", "relu"),
    "RSQRT": Function("eltwise_unary/rsqrt", "rsqrt"),
    "SIGMOID": Function(MAIN, "sigmoid"),
    "SIGMOID_APPROX": Function(MAIN, "sigmoid", "<VectorMode::RC, true>", init="sigmoid_tile_init<true>"),
    "SILU": Function(MAIN, "silu"),
    "SQRT": Function("eltwise_unary/sqrt", "sqrt"),
    "TANH": Function(MAIN, "tanh"),
}


def in_bfloat16(name):
    return partial(FUNCTIONS[name].launch, "bfloat16")


load_and_store = partial(
    launch_on_a_tile, kernel("load_and_store"), "identity_tile_init()", "load_and_store_tile()", "bfloat16"
)
# The cycles for a tile on silicon, the issue or the example of tenstorrent/tt-metal that has them, and the launch.
PUBLISHED_CYCLES = {
    "GELU": (2849, "52407", in_bfloat16("GELU")),
    "GELU by a table": (223, "52407", in_bfloat16("GELU_APPROX")),
    "Sigmoid": (1247, "49926", in_bfloat16("SIGMOID")),
    "Reciprocal square root": (1074, "`sfpu_tile_scope`", in_bfloat16("RSQRT")),
    "Only loads and stores": (124, "54317", load_and_store),
}
