"""Understands the commits from before `answer`, up to f71a37b. Their messages can no longer change."""

import ast
import re
from pathlib import Path

from tt_sceneseg.commits.answer import Answer, Lack

PROGRESS = re.compile(r"\[\d+/\d+\] |Backend \w+: |Using |Waiting|warning: ")
REFUSAL = re.compile(r"^error: (.*)|(No such option:? \S+)", re.MULTILINE)
UNKNOWN_NAME = re.compile(r"""unknown (probe|case|variant) ('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")
MISSING_PROBE_FILE = re.compile(r"probe file (.*) does not exist")
UNKNOWN_FLAG = re.compile(r"No such option:? '?(--[\w-]+)")


def answer_in(output: str) -> Answer:
    """Make the answer that a refused run would have written."""
    refusals = REFUSAL.findall(output)
    if not refusals:
        return Answer()
    refusal = "".join(refusals[-1])
    lacks = [Lack(what=what, name=ast.literal_eval(name)) for what, name in UNKNOWN_NAME.findall(refusal)]
    lacks += [Lack(what="probe", name=path) for path in MISSING_PROBE_FILE.findall(refusal)]
    lacks += [Lack(what="flag", name=flag) for flag in UNKNOWN_FLAG.findall(refusal)]
    return Answer(refused=refusal, lacks=lacks)


def progress_in(lines: list[str]) -> list[str]:
    """Pick the lines of output that are worth passing on."""
    return [line for line in lines if PROGRESS.match(line)]


def starts_prefect(tree: Path) -> bool:
    """Say whether the commit's harness is from before runs could be started alone, as a1ede8a is."""
    package = tree / "tt_sceneseg"
    return package.is_dir() and not (package / "commits").is_dir()
