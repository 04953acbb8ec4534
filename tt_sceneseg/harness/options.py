"""What a run can be asked to do. The command's flags and the flow's parameters are both made from this."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tt_sceneseg.errors import InputError

BUILT_IN = ("se", "stem", "blocks", "network", "conv_taps", "group_norm", "geglu", "layout", "phases")
Whole = Annotated[int, Field(ge=0, lt=2**63)]


def _option(default: Any, metavar: str | None, description: str, **limits: Any) -> Any:
    return Field(default, description=description, json_schema_extra={"metavar": metavar}, **limits)


class Options(BaseModel):
    """New options go at the end: the flow takes them by position too."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    backend: Literal["auto", "card", "sim", "cpu"] = _option(
        "auto", None, "Where to run. `auto` takes the first that is present of card, sim and cpu."
    )
    device: Whole = _option(0, "N", "Which card, as in /dev/tenstorrent/N.")
    probe: list[str] = _option(
        [], "NAME_OR_FILE", f"Built-in probes or probe files. If none, all of: {', '.join(BUILT_IN)}."
    )
    case: list[str] = _option(
        [], "ID", "Only these cases: an id, its start up to an underscore, or a pattern with `*`."
    )
    smallest: bool = _option(False, None, "Only each probe's smallest cases.")
    weights: str = _option("auto", "auto|hub|seeded|PATH", "`seeded` is the stand-in; a path is an ONNX or .pth file.")
    samples: list[str] = _option([], "FILE_OR_FOLDER", "Image files or folders. If none, the shipped rendered frame.")
    channel_order: Literal["bgr", "rgb"] = _option(
        "bgr", None, "The order of the colour planes: `bgr` as Autoware's node feeds them, or `rgb` as in training."
    )
    results: str = _option("data/results", "DIR", "The folder for Parquet, evidence and reports.")
    timeout: float | None = _option(
        None, "SECONDS", "For each request to the worker. If none, 900 (600 under the watcher).", gt=0, le=1e6
    )
    retries: Whole = _option(1, "N", "How often a hang or a crash is tried again. A wrong result never is.")
    seed: Whole = _option(0, "N", "Of all random inputs. Keep it fixed, so that nights can be compared bit for bit.")
    fail_on_regression: bool = _option(False, None, "Fail if a time, an error or a status is worse than before.")
    scan: Whole = _option(0, "N", "Also try each graph rewrite on this many random examples.")
    variant: list[str] = _option([], "NAME", "Only these variants, and stock where they promise something against it.")
    failed_in: str | None = _option(None, "RUN_ID", "Only the cases that did not pass in that run, on its inputs.")
    resume: str | None = _option(None, "RUN_ID", "Finish that run, with its options. Its finished rows are kept.")
    table: bool = _option(False, None, "Print every row, however many there are.")
    watcher: bool = _option(False, None, "Run every check of every case under the watcher first, to explain a hang.")

    @classmethod
    def of(cls, **given: Any) -> "Options":
        try:
            return cls(**given)
        except ValidationError as error:
            first = error.errors()[0]
            rule = first["msg"].replace("Input should", "must")
            raise InputError(f"{first['loc'][0]} {rule}, not {first['input']!r}") from None

    @property
    def root(self) -> Path:
        return Path(self.results).expanduser().absolute()
