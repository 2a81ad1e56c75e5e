"""The numbers behind /metrics. Calls are counted a batch at a time, which prometheus_client has no way to do."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter

from msgspec import Struct, field

from dragoman.telemetry.record import CallRecord

LABELS = ("agent", "front", "back", "outcome", "operation")
BOUNDS_US = (
    *(250, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000),
    *(seconds * 1_000_000 for seconds in (1, 2, 5, 10, 30, 60, 300)),
)
_MOST_SERIES = 2000  # a server can keep renaming its agents

_labels_of = attrgetter(*LABELS)


class Histogram(Struct, array_like=True):
    """Cumulative, as in Prometheus. The last count has no bound."""

    counts: list[int] = field(default_factory=lambda: [0] * (len(BOUNDS_US) + 1))
    sum_us: int = 0

    def observe(self, times: list[int]) -> None:
        if times:
            times.sort()
            self.add([*(bisect_right(times, bound) for bound in BOUNDS_US), len(times)], sum(times))

    def add(self, counts: list[int], sum_us: int) -> None:
        self.counts = [old + new for old, new in zip(self.counts, counts, strict=True)]
        self.sum_us += sum_us


class Series(Struct, array_like=True):
    duration: Histogram = field(default_factory=Histogram)
    first_chunk: Histogram = field(default_factory=Histogram)
    gateway: Histogram = field(default_factory=Histogram)


class Numbers(Struct):
    """Those of one process."""

    series: dict[tuple[str, ...], Series] = {}
    tasks_ended: dict[tuple[str, int], int] = {}  # by agent and state
    dropped_lines: int = 0
    open_calls: int = 0
    tasks_in_flight: dict[str, int] = {}

    def count(self, records: Iterable[CallRecord]) -> None:
        groups = defaultdict[tuple[str, ...], list[CallRecord]](list)
        for record in records:
            groups[_labels_of(record)].append(record)
        for labels, calls in groups.items():
            self._observe(labels, calls)

    def count_ending(self, agent: str, state: int) -> None:
        ended, labels = self.tasks_ended, (agent, state)
        if labels not in ended and len(ended) >= _MOST_SERIES:
            labels = ("(others)", state)
        ended[labels] = ended.get(labels, 0) + 1

    def _observe(self, labels: tuple[str, ...], calls: Sequence[CallRecord]) -> None:
        if labels not in self.series and len(self.series) >= _MOST_SERIES:
            labels = ("(others)", *labels[1:])
        if (series := self.series.get(labels)) is None:
            series = self.series[labels] = Series()
        series.duration.observe([call.duration_us for call in calls])
        series.first_chunk.observe([call.first_chunk_us for call in calls if call.first_chunk_us])
        series.gateway.observe([call.gateway_us for call in calls if call.gateway_us])
