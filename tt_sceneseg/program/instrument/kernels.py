"""Reads a launch's kernels from its descriptor: what each is for, where it runs, and its whole text."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tt_sceneseg.hardware import ttnn_release
from tt_sceneseg.program.cpp import Headers
from tt_sceneseg.program.instrument.events import Core
from tt_sceneseg.program.launches import Launch

KERNEL_FOLDER_VARIABLES = ("TT_METAL_KERNEL_PATH", "TT_METAL_HOME")  # where ttnn looks for a relative path


class Unfollowed(Exception):
    """A launch cannot be inspected. The message says why."""


class Kernel(NamedTuple):
    """One kernel of a launch."""

    role: str  # reader, writer or compute
    cores: list[Core]
    text: str  # with all headers written in, except those of ttnn's API
    file: Path | None  # if it was given by its path


def program_of(launch: Launch) -> Any:
    """Return the launch's ProgramDescriptor."""
    if launch.device.get_num_devices() > 1:
        raise Unfollowed("it runs on several devices")
    if hasattr(launch.descriptor, "kernels"):
        return launch.descriptor
    ((_devices, program),) = launch.descriptor  # a MeshProgramDescriptor
    return program


def kernel_of(descriptor: Any) -> Kernel:
    """Read a KernelDescriptor."""
    role = _role(descriptor.config)
    cores = cores_in(descriptor.core_ranges)
    include_folders = [Path(folder).absolute() for folder in descriptor.compiler_include_paths]
    if descriptor.source_type != descriptor.SourceType.FILE_PATH:
        return Kernel(role, cores, _headers(include_folders).text_with_headers(descriptor.kernel_source, role), None)
    file = _find(descriptor.kernel_source)
    return Kernel(role, cores, whole_text(file, include_folders), file)


def whole_text(file: Path, include_folders: Sequence[Path] = ()) -> str:
    """Return a kernel's file with its headers written in, wherever the compiler would find them."""
    return _headers([file.parent, *include_folders]).file_with_headers(file)


def cores_in(core_range_set: Any) -> list[Core]:
    """List the cores of ttnn's CoreRangeSet in the order of a tensor's shards."""
    import ttnn

    return [Core(core.x, core.y) for core in ttnn.corerange_to_cores(core_range_set, row_wise=True)]


def runtime_arguments_of(descriptor: Any) -> list[Sequence[int]]:
    """Return a KernelDescriptor's common run-time arguments, and then those of each of its cores."""
    arguments = [descriptor.common_runtime_args]
    for core in cores_in(descriptor.core_ranges):
        try:
            arguments.append(descriptor.runtime_args[core.x][core.y])
        except IndexError:  # this core has none
            arguments.append([])
    return arguments


def _role(config: Any) -> str:
    """A data-movement kernel is called by the processor that runs it, whatever it does there."""
    name = type(config).__name__
    if name == "DataMovementConfigDescriptor":
        return "writer" if config.processor.name == "RISCV_0" else "reader"
    return name.removesuffix("ConfigDescriptor").lower()


def _headers(own_folders: Sequence[Path]) -> Headers:
    """The compiler looks in ttnn's package first. The headers of its ops are written in, and those of its API not."""
    package = ttnn_release.folder()
    assert package
    return Headers(
        folders=[package, package / "ttnn", package / "ttnn" / "cpp", *own_folders],
        left_out=[(package / name).resolve() for name in ("tt_metal", "runtime")],
        name_of=os.path.normpath,
    )


def _find(path: str) -> Path:
    folders = [Path.cwd(), *filter(None, map(os.environ.get, KERNEL_FOLDER_VARIABLES)), ttnn_release.folder() or ""]
    for folder in folders:
        if Path(folder, path).is_file():
            return Path(folder, path).absolute()
    raise Unfollowed(f"its kernel {path} was not found")
