"""The `tt-sceneseg` command. Older releases start newer commits by the name `flows.cli:app`, so it must stay."""

from flows.cli.commands import app

__all__ = ["app"]
