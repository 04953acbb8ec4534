"""What a commit that is run alone tells the commit that started it, beside its rows.

Other releases write and read this file, so a field may be added but never changed. docs/commits.md describes it.
"""

from pathlib import Path

from pydantic import BaseModel, ConfigDict

from tt_sceneseg.system import files

ANSWER_VARIABLE = "TT_SCENESEG_ANSWER"  # names the file


class Lack(BaseModel):
    """Something that was asked for, and that the commit does not have."""

    model_config = ConfigDict(frozen=True)

    what: str  # "probe", "case" or "variant"; or "flag", of a release that is older than that flag
    name: str  # as it was given


class Answer(BaseModel):
    """It is written empty when the run starts, and again if the run is refused."""

    refused: str | None = None  # why, for the user to read
    lacks: list[Lack] = []

    def save(self, path: Path) -> None:
        with files.replacing(path) as draft:
            draft.write_text(self.model_dump_json(), encoding="utf-8")

    @staticmethod
    def read(path: Path) -> "Answer | None":
        return Answer.model_validate_json(path.read_bytes()) if path.exists() else None
