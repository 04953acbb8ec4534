"""Reads the files that a row names, so that the page can hold them."""

import base64
from pathlib import Path
from typing import Any

from tt_sceneseg.results.store.reading import file_named

EVIDENCE_TITLES = {"stack.txt": "Python stack", "output.log": "Output", "triage.txt": "Triage"}
EVIDENCE_BYTES = 4000  # from the end of each file


def data_url(root: Path, relative: Any) -> str | None:
    """Give a picture as a `data:` URL, or None if the file is not there."""
    path = file_named(root, relative)
    if not path or not path.is_file():
        return None
    kind = path.suffix.removeprefix(".").replace("jpg", "jpeg")
    return f"data:image/{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"


def evidence(root: Path, relative: Any) -> dict[str, str]:
    """Give the end of each text in the folder of a hang or a crash, by its title. Empty files are left out."""
    folder = file_named(root, relative)
    if not folder:
        return {}
    texts = {}
    for name, title in EVIDENCE_TITLES.items():
        path = folder / name
        content = path.read_bytes() if path.is_file() else b""
        if content.strip():
            texts[title] = content[-EVIDENCE_BYTES:].decode(errors="replace")
    return texts
