"""The files that `--junit` and `--markdown` name. They never hold an earlier result, however a command ends."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tt_sceneseg.results.render import junit, markdown
from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError

NOT_FINISHED_YET = "it is still running, or it was killed"


@dataclass(frozen=True)
class Exports:
    """Where the two files go, as the user gave it. A file that was not asked for is None."""

    junit_file: str | None
    markdown_file: str | None

    def write(self, tests: list[junit.Test], summary: str) -> None:
        """Replace the files with a result."""
        if self.junit_file:
            junit.write(_path(self.junit_file), tests)
        if self.markdown_file:
            with files.replacing(_path(self.markdown_file)) as draft:
                draft.write_text(summary, encoding="utf-8")

    @contextmanager
    def guarded(self, *verdicts: type[BaseException]) -> Iterator[None]:
        """Make the files say "did not finish" until the block writes its result, and give the cause if it raises.

        `verdicts` are the exceptions by which a finished command gives its exit status, such as `NightFailed`. They
        leave the files as the block wrote them. So enter this inside whatever turns an error into an exit status.
        """
        self.write_unfinished(NOT_FINISHED_YET)
        try:
            yield
        except verdicts:
            raise
        except BaseException as error:
            self.write_unfinished(_cause(error))
            raise

    def write_unfinished(self, cause: str) -> None:
        """Replace each file with an error. This never raises, since it must not hide why the command ends."""
        tests = [junit.of_whole_run(f"did not finish: {cause}")]
        summary = markdown.of_unfinished(cause)
        for one_file in (Exports(self.junit_file, None), Exports(None, self.markdown_file)):
            try:
                one_file.write(tests, summary)
            except OSError:  # on a full disk, no file is better than an earlier pass
                one_file._delete()

    def _delete(self) -> None:
        for given in filter(None, (self.junit_file, self.markdown_file)):
            with suppress(OSError):
                _path(given).unlink()


def _path(given: str) -> Path:
    return Path(given).expanduser().absolute()


def _cause(error: BaseException) -> str:
    if isinstance(error, InputError | OSError):
        return str(error)
    if isinstance(error, Exception):
        return f"{type(error).__name__}: {error}"
    return "it was stopped"  # by Ctrl-C, SIGTERM or a cancellation
