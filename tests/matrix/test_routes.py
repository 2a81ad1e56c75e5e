"""Every scenario, from every front to every back."""

import pytest

from tests.matrix.backs import BACKS
from tests.matrix.callers import FRONTS
from tests.matrix.gaps import UNSUPPORTED, gap_in
from tests.matrix.scenarios import SCENARIOS, Route

pytestmark = pytest.mark.asyncio(loop_scope="module")

CELLS = [(scenario, front, back) for scenario in SCENARIOS for front in FRONTS for back in BACKS]


def cells(with_gap):
    chosen = [cell for cell in CELLS if bool(gap_in(*cell)) == with_gap]
    return pytest.mark.parametrize(
        ("scenario", "front", "back"), chosen, ids=["{}-{}-to-{}".format(*c) for c in chosen]
    )


@cells(with_gap=False)
async def test_route(scenario, front, back, callers, peer, marker):
    await SCENARIOS[scenario](Route(callers[front], back, peer, callers["bridge"], marker, patience=20))


@cells(with_gap=True)
async def test_known_gap(scenario, front, back, callers, peer, marker):
    gap = gap_in(scenario, front, back)
    with pytest.raises(gap.ending) as raised:
        await SCENARIOS[scenario](Route(callers[front], back, peer, callers["bridge"], marker, patience=0.03))
    assert gap.sign in f"{raised.value!r} {raised.value}", gap.reason
    if gap.sign == UNSUPPORTED:
        assert peer.deliveries(marker) == 0
