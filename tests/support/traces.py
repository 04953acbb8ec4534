"""What Chrome's Trace Event Format asks of the kinds of event that we write."""

from collections import defaultdict
from itertools import pairwise


def assert_follows_the_format(trace):
    assert set(trace) <= {"traceEvents", "displayTimeUnit", "otherData"}
    assert trace["displayTimeUnit"] in ("ms", "ns")
    spans = defaultdict(list)
    named = set()
    for event in trace["traceEvents"]:
        assert type(event["pid"]) is type(event["tid"]) is int
        assert isinstance(event["name"], str) and isinstance(event["args"], dict)
        if event["ph"] == "M":
            assert event["name"] in ("process_name", "thread_name") and isinstance(event["args"]["name"], str)
            named.add((event["pid"], event["tid"]))
        else:
            assert event["ph"] == "X" and isinstance(event["cat"], str) and event["ts"] >= 0 and event["dur"] >= 0
            spans[event["pid"], event["tid"]].append(event)
    assert spans and set(spans) <= named
    for of_one_thread in spans.values():  # complete events must nest, and ours lie side by side
        assert all(first["ts"] + first["dur"] <= second["ts"] + 1e-6 for first, second in pairwise(of_one_thread))
