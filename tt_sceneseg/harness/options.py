"""What a run can be asked to do. The command's flags and the flow's parameters are both made from this."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator
from pydantic_core import PydanticCustomError

from tt_sceneseg.system import files
from tt_sceneseg.system.errors import InputError

# The names of the built-in probes. Only a worker imports them, and only those that a run asks for.
REWRITES = ("conv_taps", "group_norm", "geglu", "layout", "phases")
BUILT_IN = (
    "se",
    "stem",
    "depthwise",
    "projection",
    "fold",
    "convolution",
    "pointwise",
    "planes",
    "blocks",
    "network",
    "segmenter",
    *REWRITES,
)
NAMED_WEIGHTS = ("auto", "hub", "seeded", "imagenet")  # any other value of `--weights` is a path
# `run` reads this when another commit starts it: no Prefect and no report. It is "all" for a night, and for a
# comparison's turn "checks" or only "timing".
ALONE = "TT_SCENESEG_ALONE"
Whole = Annotated[int, Field(ge=0, lt=2**63)]
Model = TypeVar("Model", bound="Checked")


def _option(default: Any, metavar: str | None, description: str, **limits: Any) -> Any:
    """A field that carries the help of its flag."""
    return Field(default, description=description, json_schema_extra={"metavar": metavar}, **limits)


def _stored_name(spec: str) -> str:
    """The name that a probe has in rows, where bytes that are not UTF-8 are spelled out."""
    return Path(spec).stem.encode(errors="backslashreplace").decode()


class Checked(BaseModel):
    """Values that a user gives, which are checked once and never changed."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def of(cls: type[Model], **given: Any) -> Model:
        """Make one, or raise an InputError that names the first value that is wrong."""
        try:
            return cls(**given)
        except ValidationError as error:
            first = error.errors()[0]
            rule = first["msg"].replace("Input should", "must")
            raise InputError(f"{first['loc'][0]} {rule}, not {first['input']!r}") from None

    def explicit(self) -> dict[str, Any]:
        """The values that were given, even where they are the defaults."""
        return self.model_dump(exclude_unset=True)


class Options(Checked):
    """The options of a run. New ones go at the end: the flow takes them by position too."""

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
    weights: str = _option(
        "auto",
        "auto|hub|seeded|imagenet|PATH",
        "`seeded` is the stand-in, and `imagenet` that with a trained encoder; a path is ONNX, .pth or safetensors.",
    )
    samples: list[str] = _option(
        [], "FILE_OR_FOLDER", "Images, folders of them, or videos. If none, the shipped rendered frame."
    )
    channel_order: Literal["bgr", "rgb"] = _option(
        "bgr", None, "The order of the colour planes: `bgr` as Autoware's node feeds them, or `rgb` as in training."
    )
    results: str = _option("data/results", "DIR", "The folder for Parquet, evidence and reports.")
    timeout: float | None = _option(
        None, "SECONDS", "For each request to the worker. If none, 900 (600 under the watcher).", gt=0, le=1e6
    )
    retries: Whole = _option(1, "N", "How often a hang or a crash is tried again. A wrong result never is.")
    seed: Whole = _option(0, "N", "Of all random inputs. Keep it fixed, so that every night can give the same bits.")
    fail_on_regression: bool = _option(
        False, None, "Fail if a time, an error, a count or a status is worse than before."
    )
    scan: Whole = _option(0, "N", "Also try this many drawn sizes of each probe that has a scan.")
    variant: list[str] = _option([], "NAME", "Only these variants, and those that they promise something against.")
    failed_in: str | None = _option(None, "RUN_ID", "Only the cases that did not pass in that run, on its inputs.")
    resume: str | None = _option(None, "RUN_ID", "Finish that run, with its options. Its finished rows are kept.")
    table: bool = _option(False, None, "Print every row, however many there are.")
    watcher: bool = _option(False, None, "Run every check of every case under the watcher first, to explain a hang.")
    ref: str | None = _option(None, "GIT_REF", "Fetch this ref and test it, in place of the working tree.")
    junit: str | None = _option(None, "FILE", "Also write the result as JUnit XML.")
    markdown: str | None = _option(None, "FILE", "Also write a summary that fits a pull request's comment.")
    bisect_budget: float = _option(
        0, "SECONDS", "Spend up to this long on finding the commits that made things worse.", ge=0, le=1e6
    )
    keep_days: float | None = _option(
        None, "DAYS", "Delete the evidence, logs and reports of older runs. Result rows always stay.", ge=1, le=1e5
    )
    devices: str = _option(
        "", "N,N,...", "Split the night over these cards. HOST:N is card N of another host, and names its work queue."
    )

    @field_validator("devices", mode="before")
    @classmethod
    def _distinct_devices(cls, given: Any) -> str:
        """Spell the list of devices in one way, and refuse one that is named twice."""
        items = given if isinstance(given, list | tuple) else str(given or "").replace(",", " ").split()
        matches = [re.fullmatch(r"([\w.-]+:)?([0-9]{1,4})", str(item)) for item in items]
        names = [f"{match[1] or ''}{int(match[2])}" for match in matches if match]
        if len(set(names)) < len(matches):
            raise PydanticCustomError("devices", "must be different cards, as in 0,1,2 or lab1:0,lab2:0")
        return ",".join(names)

    @property
    def root(self) -> Path:
        """The results folder."""
        return Path(self.results).expanduser().absolute()

    @property
    def boards(self) -> list[str]:
        """The devices of a split night, each as N or HOST:N."""
        return self.devices.split(",") if self.devices else []

    def require_writable(self) -> None:
        """Refuse now a summary that could not be written at the end."""
        for path in filter(None, (self.junit, self.markdown)):
            files.writable(path)

    def spec_of(self, probe: str) -> str:
        """What `--probe` takes for the probe of this name."""
        return next((spec for spec in self.probe if _stored_name(spec) == probe), probe)


class Patience(Checked):
    """How closely `compare` and `bisect` look at times."""

    threshold: float = _option(0.03, "FRACTION", "The least change of time that counts: 0.03 is 3%.", gt=0, le=100)
    budget: float = _option(600, "SECONDS", "For timing again, in turns, until a comparison is clear.", ge=0, le=1e6)


# The options that say what to measure, and where.
SELECTION = ("backend", "device", "probe", "case", "variant", "smallest", "weights", "samples", "channel_order")
MEASURING = (*SELECTION, "seed", "scan", "timeout", "retries")
