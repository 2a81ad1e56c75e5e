"""What a route cannot carry, and why. docs/mapping.md tells users the same."""

from collections.abc import Collection
from typing import NamedTuple

from tests.matrix.callers import A2A_FRONTS, FRONTS
from tests.matrix.callers.base import Lacking, Refused

ALL = None


class Gap(NamedTuple):
    scenario: str
    fronts: Collection[str] | None
    backs: Collection[str] | None
    reason: str
    ending: type[Exception]  # how the scenario must end there
    sign: str  # a refusal's code, or what the failed check must have found


SENDS_DATA = FRONTS.keys() - {front for front in A2A_FRONTS if front.endswith("grpc")}
ROUNDS_DATA = ["a2a10-jsonrpc", "a2a10-rest", "a2a03-rest", "a2a-polled"]
UNSUPPORTED = "content_type_not_supported"

GAPS = [
    Gap("cancel", ["mpl"], ALL, "MPL has no cancel", Lacking, "cancelling"),
    Gap("cancel", ALL, ["mpl"], "MPL has no cancel", Refused, "run_not_active"),
    Gap("start_and_read_later", ["mpl", "mcp"], ALL, "only the result answers a call", Lacking, "at once"),
    Gap("chunks_before_the_end", ["mpl"], ALL, "MPL has no streams", AssertionError, "still False"),
    Gap("chunks_before_the_end", ALL, ["mpl", "mcp"], "output comes in one piece", AssertionError, "still False"),
    Gap("every_kind_of_part", ALL, ["novaos"], "a skill never sees files", Refused, UNSUPPORTED),
    Gap("every_kind_of_part", ALL, ["mpl", "mcp"], "it takes one JSON value", Refused, UNSUPPORTED),
    Gap("binary_file", ALL, ["mpl"], "MPL has no files, so the agent writes base64", AssertionError, "kind='data'"),
    Gap("pause_and_answer", ALL, ["mpl"], "MPL has no pause", AssertionError, "'completed'"),
    Gap("pause_and_answer", ALL, ["mcp"], "a tool pauses only with a form", AssertionError, "'completed'"),
    Gap("second_turn", ALL, ["mcp"], "a tool has no threads", AssertionError, "turns were counted"),
    Gap("rejection", ALL, ["acp", "mpl", "mcp"], "the protocol has only failure", AssertionError, "'failed'"),
    Gap("large_integers", SENDS_DATA, ROUNDS_DATA, "the agent's SDK rounds data", AssertionError, "9007199254740992"),
]


def gap_in(scenario, front, back):
    for gap in GAPS:
        if gap.scenario == scenario and front in (gap.fronts or [front]) and back in (gap.backs or [back]):
            return gap
    return None
