"""Options as the parameters of a function, so that flags and flow parameters are declared once.

The function takes them as keywords, and gets only those that the user gave. That matters where an option has another
source: `--failed-in RUN --device 0` must run on card 0, though 0 is the default and that run had card 1.
"""

import inspect
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import wraps
from typing import Annotated, Any, get_origin

import typer
from pydantic import Field
from pydantic.fields import FieldInfo

from tt_sceneseg.harness.options import MEASURING, Options, Patience

Function = Callable[..., Any]
Decorator = Callable[[Function], Function]
Fields = Mapping[str, FieldInfo]

# A flow gets every default filled in, by Prefect or by the UI's form. So a default counts as given only if it is named
# here. A call from Python names all that it gives. In the UI only the card counts, since a run must never use another
# card than its form shows.
GIVEN: ContextVar[frozenset[str]] = ContextVar("given", default=frozenset({"device"}))
BY_NAME_OR_POSITION = inspect.Parameter.POSITIONAL_OR_KEYWORD


def only(*names: str) -> Fields:
    return {name: Options.model_fields[name] for name in names}


def without(*names: str) -> Fields:
    return {name: field for name, field in Options.model_fields.items() if name not in names}


OF_BISECT = {**Patience.model_fields, **only(*MEASURING, "results")}
OF_COMPARE = {**OF_BISECT, **only("junit", "markdown")}


def with_patience(given: Mapping[str, Any]) -> tuple[Options, Patience]:
    """Sort the parameters of `compare` or `bisect` into those of a run and their own."""
    own = {name: value for name, value in given.items() if name in Patience.model_fields}
    of_a_run = {name: value for name, value in given.items() if name not in own}
    return Options.of(**of_a_run), Patience.of(**own)


def as_flags(fields: Fields) -> Decorator:
    """Give a command a flag for each field."""

    def decorate(function: Function) -> Function:
        @wraps(function)
        def command(context: typer.Context, **values: Any) -> Any:
            def is_given(name: str) -> bool:
                source = context.get_parameter_source(name)
                return source is not None and source.name != "DEFAULT"

            return function(**{name: value for name, value in values.items() if name not in fields or is_given(name)})

        context = inspect.Parameter("context", BY_NAME_OR_POSITION, annotation=typer.Context)
        flags = [_parameter(name, field, _flag(name, field)) for name, field in fields.items()]
        return _with_signature(command, inspect.Signature([context, *_own_parameters(function), *flags]))

    return decorate


def as_flow_parameters(fields: Fields) -> Decorator:
    """Give a flow a parameter for each field. One that has its default value counts as given only by `GIVEN`."""

    def is_given(name: str, value: Any) -> bool:
        if name not in fields or name in GIVEN.get():
            return True
        default = fields[name].default
        return type(value) is not type(default) or value != default

    def decorate(function: Function) -> Function:
        added = [_parameter(name, field, Field(description=field.description)) for name, field in fields.items()]
        signature = inspect.Signature([*_own_parameters(function), *added])

        @wraps(function)
        def flow(*arguments: Any, **keywords: Any) -> Any:
            values = signature.bind(*arguments, **keywords).arguments
            return function(**{name: value for name, value in values.items() if is_given(name, value)})

        return _with_signature(flow, signature)

    return decorate


def _flag(name: str, field: FieldInfo) -> Any:
    assert isinstance(field.json_schema_extra, dict)
    repeats = " Repeats." if get_origin(field.annotation) is list else ""
    return typer.Option(
        f"--{name.replace('_', '-')}",
        help=f"{field.description}{repeats}",
        metavar=field.json_schema_extra["metavar"],  # type: ignore[arg-type]
        show_default=bool(field.default),
    )


def _parameter(name: str, field: FieldInfo, description: Any) -> inspect.Parameter:
    annotation = Annotated[field.annotation, description]  # type: ignore[name-defined]
    return inspect.Parameter(name, BY_NAME_OR_POSITION, default=field.default, annotation=annotation)


def _own_parameters(function: Function) -> list[inspect.Parameter]:
    """Those that come before the function's `**keywords`."""
    parameters = inspect.signature(function).parameters.values()
    return [parameter for parameter in parameters if parameter.kind is BY_NAME_OR_POSITION]


def _with_signature(function: Function, signature: inspect.Signature) -> Function:
    """Typer and Prefect read both the signature and the annotations."""
    function.__signature__ = signature  # type: ignore[attr-defined]
    function.__annotations__ = {name: parameter.annotation for name, parameter in signature.parameters.items()}
    return function
