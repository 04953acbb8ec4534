"""Writes the C++ that gives a `Program`'s kernels their names. docs/programs.md lists what it declares.

It also lays out the run-time arguments, since that C++ reads them by position. The common arguments, which all cores
get, are the tensors' addresses and then one word for each argument of `launch`. An argument that is a list has a 0
there, and its items are each core's own arguments.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tt_sceneseg.hardware.formats import Tensor
from tt_sceneseg.program import cpp

Arguments = Sequence[Any]  # each is a number, or a list with a number for each core


class Accessors(NamedTuple):
    """The C++ that declares `tensor::NAME()` for each tensor, and the compile-time arguments that it reads."""

    text: str
    compile_time_arguments: list[int]


def declarations(buffers: Iterable[str], constants: Mapping[str, Any], noc_cores: Sequence[Any], width: int) -> str:
    """Declare `cb::NAME`, the constants, and where the cores are. They fill rows of `width` cores."""
    lines = [f"namespace cb {{ constexpr uint32_t {name} = {index}; }}" for index, name in enumerate(buffers)]
    all_constants = {
        **constants,
        "CORES": len(noc_cores),
        "CORE_X": [core.x for core in noc_cores],
        "CORE_Y": [core.y for core in noc_cores],
    }
    lines += [cpp.constant(name, value) for name, value in all_constants.items()]
    core_index = f"get_absolute_logical_y() * {width} + get_absolute_logical_x()" if len(noc_cores) > 1 else "0"
    lines.append(f"inline uint32_t core_index() {{ return {core_index}; }}")
    return "\n".join(lines) + "\n"


def accessors(tensors: Mapping[str, Tensor]) -> Accessors:
    """Declare a `TensorAccessor` for each tensor."""
    import ttnn

    lines = []
    compile_time_arguments: list[int] = []
    for index, (name, tensor) in enumerate(tensors.items()):
        layout = f"TensorAccessorArgs<{len(compile_time_arguments)}>()"
        accessor = f"TensorAccessor({layout}, get_common_arg_val<uint32_t>({index}))"
        lines.append(f"namespace tensor {{ FORCE_INLINE auto {name}() {{ return {accessor}; }} }}\n")
        compile_time_arguments += ttnn.TensorAccessorArgs(tensor).get_compile_time_args()
    return Accessors("".join(lines), compile_time_arguments)


def argument_function(arguments: Arguments, tensor_count: int) -> str:
    """Declare `argument(i)`, which reads a core's own argument if `arguments[i]` is a list, and else a common one."""
    list_indices = [index for index, argument in enumerate(arguments) if _is_list(argument)]
    own = "".join(f"i == {index} ? get_arg_val<uint32_t>({position}) : " for position, index in enumerate(list_indices))
    common = f"get_common_arg_val<uint32_t>({tensor_count} + i)"
    return f"inline uint32_t argument(uint32_t i) {{ return {own}{common}; }}\n"


def common_words(tensors: Iterable[Tensor], arguments: Arguments) -> list[int]:
    """Return the run-time arguments that all cores get.

    Addresses are among them, and not constants, because ttnn caches the program and later calls bring other buffers.
    """
    addresses = [tensor.buffer_address() for tensor in tensors]
    values = [0 if _is_list(argument) else cpp.word(argument) for argument in arguments]
    return addresses + values


def words_by_core(arguments: Arguments, cores: int) -> list[list[int]]:
    """Return each core's own run-time arguments: its item of every argument that is a list."""
    lists = [argument for argument in arguments if _is_list(argument)]
    if any(len(values) != cores for values in lists):
        raise ValueError(f"an argument that is a list needs a value for each of the {cores} cores")
    return [[cpp.word(values[core]) for values in lists] for core in range(cores)]


def _is_list(argument: Any) -> bool:
    return np.ndim(argument) > 0
