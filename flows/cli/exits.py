"""How a command ends: with one line for an error, an exit status that says what kind, and no stale file for CI."""

import argparse
import signal
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer
from typer.core import TyperCommand

from flows.common import exporting, terminal
from tt_sceneseg.system.errors import InputError

BAD_INPUT = 2
NOT_ALL_MEASURED = 3


@contextmanager
def one_line_errors(when_interrupted: int = NOT_ALL_MEASURED) -> Iterator[None]:
    """Turn whatever ends the block into an exit status. Only a fault of our own gets a traceback."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.showwarning = lambda message, *_, **__: terminal.warn(str(message))
    try:
        yield
    except (InputError, OSError) as error:
        terminal.complain(f"error: {error}")
        raise typer.Exit(BAD_INPUT) from None
    except typer.Exit:
        raise
    except BaseException as error:
        if _is_a_stop(error):
            terminal.complain("Stopped.")
            raise typer.Exit(when_interrupted) from None
        traceback.print_exc()
        raise typer.Exit(NOT_ALL_MEASURED) from None  # Python's own 1 would say that a check failed


def _is_a_stop(error: BaseException) -> bool:
    """Prefect turns SIGTERM into a TerminationSignal. It is told by its name, since importing Prefect takes seconds."""
    return isinstance(error, KeyboardInterrupt) or type(error).__name__ == "TerminationSignal"


class Gate(TyperCommand):
    """A command with `--junit` and `--markdown`. If its flags cannot be parsed, those files say so."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words = list(args)  # the parser uses them up
        try:
            return super().parse_args(ctx, args)
        except typer.Exit:  # after `--help`
            raise
        except Exception as error:  # a usage error, whose class differs between Typer's releases
            if exports := exporting.named_in(_file_flags(words)):
                exports.write_unfinished(error.format_message())  # type: ignore[attr-defined]
            raise


def _file_flags(words: list[str]) -> dict[str, str]:
    """Pick the two flags out of a command line that has faults elsewhere."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--junit", nargs="?")
    parser.add_argument("--markdown", nargs="?")
    own_words = words[: words.index("--")] if "--" in words else words  # the rest is another command's
    files, _other_words = parser.parse_known_args(own_words)
    return vars(files)
