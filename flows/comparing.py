"""`compare` as a flow, for the Prefect UI."""

from typing import Annotated, Any

from prefect.artifacts import create_markdown_artifact
from prefect.runtime import flow_run
from pydantic import Field

from flows.common import display, terminal
from flows.common.exporting import exporting
from flows.common.flow import NightFailed, logged, our_flow
from flows.common.parameters import OF_COMPARE, as_flow_parameters, with_patience
from tasks import commits
from tt_sceneseg.commits import turns
from tt_sceneseg.results.render import markdown


def _named_after_its_refs() -> str:
    parameters = flow_run.get_parameters()
    return f"{parameters.get('base')} → {parameters.get('head') or 'working tree'}"


@our_flow("tt-sceneseg-compare", flow_run_name=_named_after_its_refs)
@as_flow_parameters(OF_COMPARE)
def compare(
    base: Annotated[str, Field(description="A git ref, or a run id.")],
    head: Annotated[str | None, Field(description="The same. If none, the working tree.")] = None,
    **parameters: Any,
) -> str:
    """Measure two commits in turns, or set two stored runs side by side. It fails if anything is worse."""
    with exporting(parameters):
        options, patience = with_patience(parameters)
        options.require_writable()
        head_name = str(head) if head else None  # the UI's form makes a number of a hash that has only digits
        comparison = turns.compare(str(base), head_name, options, patience, logged(terminal.show), commits.measure)
        display.conclude_comparison(comparison, options)
    create_markdown_artifact(markdown.of_comparison(comparison, most=None), "comparison", comparison.title)
    if comparison.exit_status:
        raise NightFailed(comparison.verdict, comparison.exit_status)
    return comparison.verdict
