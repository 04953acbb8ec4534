"""One self-contained HTML page for a run: no scripts, and nothing fetched."""

import base64
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from tt_sceneseg import files
from tt_sceneseg.results import pictures, profile, wording
from tt_sceneseg.results.changes import regressions
from tt_sceneseg.results.review import Review

TREND_RUNS = 90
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
    "weights_source",
]
FACTS += ["weights_hash", "seed", "channel_order", "ttnn_version", "sfpi_version", "torch_version"]


def reported(review: Review) -> Review:
    """Write the run's own report, and the folder's."""
    for path in (review.report, review.root / "report.html"):
        write_report(review, path)
    return review


def write_report(review: Review, path: Path) -> Path:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tt_sceneseg.results", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    run, root = review.run, review.root
    attempts = review.attempts.to_dict("records")
    page = environment.get_template("report.html").render(
        words=wording,
        run_id=review.run_id,
        first=run.iloc[0],
        run=run,
        facts=FACTS,
        changes=review.changes,
        worse=len(regressions(review.changes)),
        failures=list(run[run["status"] == "failed"].itertuples()),
        unmeasured=list(
            run[~run["status"].isin(["passed", "failed"])].groupby(["status", "reason"], dropna=False, sort=False)
        ),
        incidents=[each for each in attempts if each["outcome"] not in ("passed", "wrong_result")],
        pictured=list(run[(run["status"] == "passed") & run["picture"].notna()].itertuples()),
        speedups=_speedups(run),
        blocks=_block_times(run),
        work=wording.work_table(run),
        **pictures.of_work(run, profile.of_run(review.report.parent)),
        trends=list(_trends(review)),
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


def _speedups(run: pd.DataFrame) -> list[dict[str, Any]]:
    """Bars on a logarithmic scale, to the right of 1x for faster and to the left for slower."""
    rows = run[(run["variant"] != "stock") & (run["speedup"] > 0)]
    logs = np.log(rows["speedup"].to_numpy(float))
    low, high = logs.min(initial=0) - 0.05, logs.max(initial=0) + 0.05
    return [
        {"row": row, "left": 100 * (min(value, 0) - low) / (high - low), "width": 100 * abs(value) / (high - low)}
        for row, value in zip(rows.itertuples(), logs, strict=True)
    ]


def _block_times(run: pd.DataFrame) -> pd.DataFrame:
    rows = run[(run["probe"] == "blocks") & run["time"].notna()]
    rows = rows.sort_values("variant").drop_duplicates("case")  # `kernel` where the block has one
    return rows.assign(share=rows["time"] / rows["time"].sum()).sort_values("share", ascending=False)


def _trends(review: Review) -> Iterator[dict[str, Any]]:
    """A small chart for each case, with each variant's time over its own median. Those with a step come first."""
    recent = review.history["run_id"].unique()[-TREND_RUNS:]
    place = {run_id: 4 + 232 * index / max(len(recent) - 1, 1) for index, run_id in enumerate(recent)}
    rows = review.history[review.history["run_id"].isin(recent) & (review.history["time"] > 0)]
    steps = review.changes[review.changes["metric"] == "time"]
    charts = []
    for (probe, case), group in rows.groupby(["probe", "case"], sort=False):
        if group["run_id"].nunique() < 2:
            continue
        offset = np.log(group["time"] / group.groupby("variant")["time"].transform("median"))
        reach = max(offset.abs().max(), 0.05)
        points = group.assign(x=group["run_id"].map(place), y=36 - 32 * offset / reach)
        marked = steps[(steps["probe"] == probe) & (steps["case"] == case)]
        charts.append(
            {
                "title": f"{probe} {case}",
                "reach": np.exp(reach),
                "lines": {
                    name: " ".join(f"{p.x:.1f},{p.y:.1f}" for p in line.itertuples())
                    for name, line in points.groupby("variant")
                },
                "steps": [
                    (place[step.first_run], step.direction) for step in marked.itertuples() if step.first_run in place
                ],
            }
        )
    yield from sorted(charts, key=lambda chart: not chart["steps"])
