"""Options as the parameters of a function, so that flags and flow parameters are declared once."""

import inspect
from collections.abc import Callable, Collection, Mapping
from functools import wraps
from typing import Annotated, Any, get_origin

import typer
from pydantic import Field
from pydantic.fields import FieldInfo

from tt_sceneseg.harness.options import MEASURING, Options, Patience

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
Fields = Mapping[str, FieldInfo]


def only(*names: str) -> Fields:
    return {name: Options.model_fields[name] for name in names}


def without(*names: str) -> Fields:
    return {name: field for name, field in Options.model_fields.items() if name not in names}


OF_BISECT = {**Patience.model_fields, **only(*MEASURING, "results")}
OF_COMPARE = {**OF_BISECT, **only("junit", "markdown")}


def with_patience(given: Mapping[str, Any]) -> tuple[Options, Patience]:
    own: Collection[str] = Patience.model_fields
    options = Options.of(**{name: value for name, value in given.items() if name not in own})
    return options, Patience.of(**{name: value for name, value in given.items() if name in own})


def as_flags(fields: Fields) -> Decorator:
    def flag(name: str, field: FieldInfo) -> Any:
        assert isinstance(field.json_schema_extra, dict)
        repeats = " Repeats." if get_origin(field.annotation) is list else ""
        return typer.Option(
            f"--{name.replace('_', '-')}",
            help=f"{field.description}{repeats}",
            metavar=field.json_schema_extra["metavar"],  # type: ignore[arg-type]
            show_default=bool(field.default),
        )

    return _taking(fields, flag)


def as_flow_parameters(fields: Fields) -> Decorator:
    return _taking(fields, lambda _name, field: Field(description=field.description))


def _taking(fields: Fields, described: Callable[[str, FieldInfo], Any]) -> Decorator:
    """They follow the function's own parameters, and it takes them as keywords."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    added = [
        inspect.Parameter(
            name, kind, default=field.default, annotation=Annotated[field.annotation, described(name, field)]
        )
        for name, field in fields.items()
    ]

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        own = [each for each in inspect.signature(function).parameters.values() if each.kind is kind]
        signature = inspect.Signature([*own, *added])

        @wraps(function)
        def taking(*arguments: Any, **keywords: Any) -> Any:
            return function(**signature.bind(*arguments, **keywords).arguments)

        taking.__signature__ = signature  # type: ignore[attr-defined]
        taking.__annotations__ = {each.name: each.annotation for each in signature.parameters.values()}
        return taking

    return decorate
