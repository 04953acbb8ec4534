"""Reading what `find_changes` says of a made-up history."""

from support.histories import night_of, run_of

from tt_sceneseg.results import find_changes
from tt_sceneseg.results.render import change_wording


def listed(frame):
    """Each change as its case, variant, metric, direction and first night."""
    changes = find_changes(frame).itertuples()
    return [(row.case, row.variant, row.metric, row.direction, night_of(row.first_run)) for row in changes]


def from_night(frame, night, case="c0"):
    """Choose the rows of one case's kernel from this night on."""
    return (frame["run_id"] >= run_of(night)) & (frame["case"] == case) & (frame["variant"] == "kernel")


def summary(frame):
    return change_wording.changes_summary(find_changes(frame))
