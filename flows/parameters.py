"""`Options` as the parameters of a function, so that flags and flow parameters are declared once."""

import inspect
from collections.abc import Callable, Collection
from functools import wraps
from typing import Annotated, Any, get_origin

import typer
from pydantic import Field
from pydantic.fields import FieldInfo

from tt_sceneseg.harness.options import Options

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def as_flags(without: Collection[str] = ()) -> Decorator:
    def flag(name: str, field: FieldInfo) -> Any:
        assert isinstance(field.json_schema_extra, dict)
        repeats = " Repeats." if get_origin(field.annotation) is list else ""
        option = typer.Option(
            f"--{name.replace('_', '-')}",
            help=f"{field.description}{repeats}",
            metavar=field.json_schema_extra["metavar"],  # type: ignore[arg-type]
            show_default=bool(field.default),
        )
        return Annotated[field.annotation, option]

    return _taking({name: flag(name, field) for name, field in Options.model_fields.items() if name not in without})


def as_flow_parameters() -> Decorator:
    fields = Options.model_fields.items()
    return _taking({name: Annotated[field.annotation, Field(description=field.description)] for name, field in fields})


def _taking(annotations: dict[str, Any]) -> Decorator:
    """The function itself takes them as keywords."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature(
        [
            inspect.Parameter(name, kind, default=Options.model_fields[name].default, annotation=annotation)
            for name, annotation in annotations.items()
        ]
    )

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def taking(*arguments: Any, **keywords: Any) -> Any:
            return function(**signature.bind(*arguments, **keywords).arguments)

        taking.__signature__, taking.__annotations__ = signature, annotations  # type: ignore[attr-defined]
        return taking

    return decorate
