"""`compare` as a flow, for the Prefect UI."""

from typing import Annotated, Any

from prefect import flow
from prefect.artifacts import create_markdown_artifact
from pydantic import Field

from flows.common import display, terminal
from flows.common.endings import NightFailed, logged, plainly
from flows.common.parameters import OF_COMPARE, as_flow_parameters, with_patience
from tasks import commits
from tt_sceneseg.commits import turns
from tt_sceneseg.results.render import markdown


@flow(name="tt-sceneseg-compare", persist_result=False, validate_parameters=False)
@as_flow_parameters(OF_COMPARE)
@plainly
def compare(
    base: Annotated[str, Field(description="A git ref, or a run id.")],
    head: Annotated[str | None, Field(description="The same. If none, the working tree.")] = None,
    **parameters: Any,
) -> str:
    """Measure two commits in turns, or set two stored runs side by side. It fails if anything is worse."""
    options, patience = with_patience(parameters)
    options.require_writable()
    found = turns.compare(str(base), head and str(head), options, patience, logged(terminal.show), commits.measure)
    display.conclude_comparison(found, options)
    create_markdown_artifact(markdown.of_comparison(found, most=None), "comparison", "What differs")
    if found.exit_status:
        raise NightFailed(found.verdict, found.exit_status)
    return found.verdict
