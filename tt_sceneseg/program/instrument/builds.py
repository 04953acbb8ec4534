"""The other builds of a launch. One records what its processors do, and one only names the line of a hang.

Each is a copy of the launch's descriptor, with other text and further defines in its kernels.
"""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from functools import cache, cached_property, reduce
from pathlib import Path
from typing import Any

from tt_sceneseg.program import cpp
from tt_sceneseg.program.instrument import sites
from tt_sceneseg.program.instrument.events import PROCESSORS, PROCESSORS_OF_ROLE
from tt_sceneseg.program.instrument.kernels import Kernel, Unfollowed, kernel_of, program_of
from tt_sceneseg.program.instrument.settings import Settings
from tt_sceneseg.program.launches import Launch
from tt_sceneseg.program.ttnn_errors import compiler_error

DEVICE_CODE = Path(__file__).with_name("device")
SITES_FILE = "sites.json"

# Turns off the API's own waypoints, which name no line. It also tells that a kernel is already marked.
MARKED = ("WATCHER_DISABLE_WAYPOINT", "1")

# ttnn includes its NoC functions before a kernel's text, so only a define of the compiler can reach into them. These
# rename the two functions that touch the NoC's registers, and send each call of them to device/noc_registers.h.
# A macro sees its function's definition as one more call. It tells the two apart by the type before `reg`:
#   NOC_STATUS_READ_REG(n, r)                    becomes  watched_read_noc_counter(n, r)
#   NOC_STATUS_READ_REG(uint32_t n, uint32_t r)  becomes  a declaration of that, and the head of read_noc_counter
REGISTER_HOOKS = {
    "NOC_CMD_BUF_WRITE_REG(noc,buffer,reg,value)": "WATCH_PICK(WATCH_IF_##reg,WATCH_WRITE)(noc,buffer,reg,value)",
    "NOC_STATUS_READ_REG(noc,reg)": "WATCH_PICK(WATCH_IF_##reg,WATCH_READ)(noc,reg)",
    "WATCH_IF_uint32_t": ",_DEFINITION,",
    "WATCH_PICK(probe,name)": "WATCH_JOIN(name,probe,_CALL,)",
    "WATCH_JOIN(name,ignored,suffix,...)": "name##suffix",
    "WATCH_WRITE_CALL": "watched_write_noc_register",
    "WATCH_READ_CALL": "watched_read_noc_counter",
    "WATCH_WRITE_DEFINITION(...)": "WATCH_WRITE_CALL(__VA_ARGS__); inline void write_noc_register(__VA_ARGS__)",
    "WATCH_READ_DEFINITION(...)": "WATCH_READ_CALL(__VA_ARGS__); inline uint32_t read_noc_counter(__VA_ARGS__)",
}

# A compute kernel is built once for each of its processors. These conditions tell the preprocessor which it is.
IS_BUILT_FOR = {
    "reader": "1",
    "writer": "1",
    "unpacker": "defined(TRISC_UNPACK)",
    "math": "defined(TRISC_MATH)",
    "packer": "defined(TRISC_PACK)",
}

# The kernel's own main function is renamed, so that ours can run before and after it.
BEFORE_KERNEL = "#define kernel_main watched_kernel_main"
AFTER_KERNEL = """#undef kernel_main
void kernel_main() {
    watch::count_in_this_part_too();
    watch::start();
    watched_kernel_main();
    watch::finish();
}
"""


class RecordingBuild:
    """The build of a launch whose processors record what they do, and hold it up if they are told to."""

    def __init__(self, launch: Launch, counted: Collection[str] = PROCESSORS) -> None:
        """The processors in `counted` count their cycles, which about doubles the length of their code."""
        self.launch = launch
        self.has_run = False
        self.program = program_of(launch)
        self.kernels = [kernel_of(descriptor) for descriptor in self.program.kernels]
        self._copy = copy_of(self.program)
        self._own_arguments = [list(descriptor.common_runtime_args) for descriptor in self.program.kernels]
        for descriptor, kernel, own in zip(self._copy.kernels, self.kernels, self._own_arguments, strict=True):
            defines = {"WATCH_FIRST_ARGUMENT": str(len(own)), "FORCE_DPRINT_OFF": "1"}
            if kernel.role != "compute":
                defines |= REGISTER_HOOKS
            _rewrite(descriptor, kernel, _recording_headers(kernel), defines, counted)

    @cached_property
    def core_set(self) -> Any:
        """ttnn's set of all the cores that have a kernel."""
        import ttnn

        sets = (descriptor.core_ranges for descriptor in self.program.kernels)
        return reduce(ttnn.CoreRangeSet.merge, sets, ttnn.CoreRangeSet([]))

    def run(self, settings: Settings) -> None:
        for descriptor, kernel, own in zip(self._copy.kernels, self.kernels, self._own_arguments, strict=True):
            descriptor.common_runtime_args = own + settings.words(kernel.role)
        Launch(self.launch.tensors, self._copy).run()
        self.has_run = True


class LineNamer:
    """A handler of launches for a process under the watcher. A stuck processor's waypoint then stands for its line.

    SITES_FILE, in the folder that is given, spells each waypoint.
    """

    def __init__(self, folder: Path) -> None:
        self._file = folder / SITES_FILE
        self._lines: dict[str, str] = {}

    def __call__(self, launch: Launch) -> None:
        """Run the launch with its calls marked. One that cannot be built so is run as it is."""
        try:
            program = copy_of(program_of(launch))
            for descriptor in program.kernels:
                if MARKED not in descriptor.defines:
                    _rewrite(descriptor, self._note_lines_of(descriptor), ["unrecorded.h"], defines={})
            Launch(launch.tensors, program).run()
        except Unfollowed:
            launch.run()
        except RuntimeError as error:
            if not compiler_error(error):
                raise
            launch.run()

    def spell(self, launch: Launch) -> None:
        """Only add the launch's waypoints to the file, for a build that records."""
        with suppress(Unfollowed):
            for descriptor in program_of(launch).kernels:
                self._note_lines_of(descriptor)

    def _note_lines_of(self, descriptor: Any) -> Kernel:
        """Add a kernel's waypoints to the file, and return the kernel."""
        kernel = kernel_of(descriptor)
        lines = {site.name: f"{site}: {site.code}" for site in sites.marked(kernel.text).sites.values()}
        if not lines.keys() <= self._lines.keys():
            self._lines |= lines
            self._file.write_text(json.dumps(self._lines))
        return kernel


def copy_of(program: Any) -> Any:
    """Copy a ProgramDescriptor, with its kernels."""
    import ttnn

    return ttnn.ProgramDescriptor(program.kernels, program.semaphores, program.cbs)


def _recording_headers(kernel: Kernel) -> list[str]:
    if kernel.role == "compute":
        return ["compute_calls.h"]
    if re.search(r"dataflow/noc_semaphore\.h", kernel.text):
        return ["dataflow_calls.h", "semaphore_class.h"]
    return ["dataflow_calls.h"]


def _rewrite(
    descriptor: Any, kernel: Kernel, headers: list[str], defines: dict[str, str], counted: Collection[str] = ()
) -> None:
    """Give a KernelDescriptor the kernel's marked text, behind these headers."""
    ours = _without_defines("\n".join(map(_header, headers)), [name for name, _value in descriptor.defines])
    pieces = [
        _counting_assembly(kernel, counted),
        ours,
        BEFORE_KERNEL,
        sites.marked(kernel.text).text,
        AFTER_KERNEL,
    ]
    descriptor.kernel_source = "\n".join(pieces)
    descriptor.source_type = descriptor.SourceType.SOURCE_CODE
    descriptor.defines = [*descriptor.defines, MARKED, *defines.items()]
    if kernel.file:  # a header that only a macro names is still looked for beside the file
        descriptor.compiler_include_paths = [kernel.file.parent, *descriptor.compiler_include_paths]


def _counting_assembly(kernel: Kernel, counted: Collection[str]) -> str:
    """Return the C++ that defines WATCH_CYCLES: as cycles.s for a processor that counts, and else as nothing."""
    conditions = [IS_BUILT_FOR[processor] for processor in PROCESSORS_OF_ROLE[kernel.role] if processor in counted]
    assembly = (DEVICE_CODE / "cycles.s").read_text()
    lines = [
        f"#if {' || '.join(conditions) or 0}",
        f"#define WATCH_CYCLES {json.dumps(assembly)}",
        "#else",
        '#define WATCH_CYCLES ""',
        "#endif",
    ]
    return "\n".join(lines)


def _without_defines(text: str, defines: list[str]) -> str:
    """Hide from our C++ each of a kernel's defines that is also a word of it, such as WAIT."""
    words = set(re.findall(r"\w+", cpp.code_of(text)))
    hidden = sorted(words.intersection(define.partition("(")[0] for define in defines))
    before = [f'#pragma push_macro("{name}")\n#undef {name}' for name in hidden]
    after = [f'#pragma pop_macro("{name}")' for name in hidden]
    return "\n".join([*before, text, *after])


@cache
def _header(name: str) -> str:
    return cpp.source(DEVICE_CODE / name)
