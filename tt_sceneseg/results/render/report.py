"""One self-contained HTML page for a run: no scripts, and nothing fetched."""

import base64
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from tt_sceneseg.results.analysis.review import Review
from tt_sceneseg.results.render import change_wording, pictures, profile, run_tables, run_wording, wording
from tt_sceneseg.system import files

EVIDENCE = {
    "stack.txt": "Python stack",
    "output.log": "Output",
    "triage.txt": "Triage",
}
FACTS = [
    "host",
    "arch",
    "grid",
    "board_id",
    "firmware",
    "driver",
    "clock_mhz",
    "git_commit",
    "git_dirty",
    "git_branch",
    "weights_source",
]
FACTS += ["weights_hash", "seed", "channel_order", "ttnn_version", "sfpi_version", "torch_version"]


def reported(review: Review) -> Review:
    """Write the run's own report, and the folder's."""
    for path in (review.report, review.root / "report.html"):
        write_report(review, path)
    return review


@contextmanager
def reporting_if_cut_short(
    root: Path, then: Callable[[Review], None] = lambda review: None
) -> Iterator[Callable[[str], None]]:
    """Tell what this yields the id of the run, once it has rows."""
    started: list[str] = []
    try:
        yield started.append
    except BaseException:
        with suppress(Exception):  # such as the full disk that ended the run
            for run_id in started:
                then(reported(Review.of(root, run_id)))
        raise


def write_report(review: Review, path: Path) -> Path:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tt_sceneseg.results.render", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["unbroken"] = lambda text: re.sub(r"(?<=\d) (?=(?:[µm]?s|clocks)\b)", "\u00a0", text)
    run, root = review.run, review.root
    attempts = review.attempts.to_dict("records")
    page = environment.get_template("report.html").render(
        words=wording,
        run_words=run_wording,
        tables=run_tables,
        change_words=change_wording,
        run_id=review.run_id,
        first=run.iloc[0],
        run=run,
        facts=FACTS,
        changes=review.changes,
        review=review,
        failures=list(run[run["status"] == "failed"].itertuples()),
        unmeasured=list(
            run[~run["status"].isin(["passed", "failed"])].groupby(["status", "reason"], dropna=False, sort=False)
        ),
        incidents=[each for each in attempts if each["outcome"] not in ("passed", "wrong_result")],
        pictured=list(run[(run["status"] == "passed") & run["picture"].notna()].itertuples()),
        **pictures.speedups(run),
        blocks=_block_times(run),
        work=run_tables.work_table(run),
        **pictures.of_work(run, profile.of_run(review.report.parent)),
        trends=pictures.trends(review.history, review.changes),
        picture=lambda relative: _data_url(root, relative),
        evidence=lambda relative: _evidence(root, relative),
    )
    with files.replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")
    return path


def _inside(root: Path, relative: Any) -> Path | None:
    """A results file may come from anywhere, so a path in it must not lead out of the folder."""
    path = None if pd.isna(relative) else (root / relative).resolve()
    return path if path and path.is_relative_to(root.resolve()) and path.exists() else None


def _data_url(root: Path, relative: Any) -> str | None:
    if not (path := _inside(root, relative)) or not path.is_file():
        return None
    return f"data:image/{path.suffix[1:].replace('jpg', 'jpeg')};base64,{base64.b64encode(path.read_bytes()).decode()}"


def _evidence(root: Path, relative: Any) -> dict[str, str]:
    folder = _inside(root, relative)
    texts = {
        title: (folder / name).read_bytes() for name, title in EVIDENCE.items() if folder and (folder / name).is_file()
    }
    return {title: text[-4000:].decode(errors="replace") for title, text in texts.items() if text.strip()}


def _block_times(run: pd.DataFrame) -> pd.DataFrame:
    rows = run[(run["probe"] == "blocks") & run["time"].notna()]
    rows = rows.sort_values("variant").drop_duplicates("case")  # `kernel` where the block has one
    return rows.assign(share=rows["time"] / rows["time"].sum()).sort_values("share", ascending=False)
