"""The text of /metrics."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from dragoman.lifecycle import ENDED, state_name
from dragoman.telemetry.metrics import BOUNDS_US, LABELS, Histogram, Numbers
from dragoman.v1 import ir_pb2 as ir

_EDGES = [*(f"{bound / 1e6}" for bound in BOUNDS_US), "+Inf"]
_HISTOGRAMS = {
    "duration": ("dragoman_call_duration_seconds", "From a call's arrival to its last byte."),
    "first_chunk": ("dragoman_first_chunk_seconds", "From a call's arrival to the agent's first output."),
    "gateway": ("dragoman_gateway_seconds", "The part of a call that was not spent waiting for the agent."),
}


@dataclass
class Exposition(Collector):
    workers: Sequence[Numbers]
    instances: Mapping[str, Sequence[bool]]  # whether each instance of an agent is up
    ready: bool

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        yield self._calls()
        yield self._tasks_ended()
        yield from map(self._histogram, _HISTOGRAMS)
        in_flight = Counter(dict.fromkeys(self.instances, 0))
        for worker in self.workers:
            in_flight.update(worker.tasks_in_flight)
        yield _by_agent("dragoman_tasks_in_flight", "Tasks that this gateway is following.", in_flight)
        up = {agent: sum(instances) for agent, instances in self.instances.items()}
        yield _by_agent("dragoman_agent_up", "Whether any instance is up.", {a: min(n, 1) for a, n in up.items()})
        down = {agent: len(instances) - up[agent] for agent, instances in self.instances.items()}
        yield _by_agent("dragoman_agent_instances_down", "Instances that cannot be reached.", down)
        open_calls = sum(worker.open_calls for worker in self.workers)
        yield GaugeMetricFamily("dragoman_open_calls", "Calls being served, streams included.", open_calls)
        yield GaugeMetricFamily("dragoman_ready", "What /readyz says.", int(self.ready))
        dropped = sum(worker.dropped_lines for worker in self.workers)
        yield CounterMetricFamily("dragoman_log_lines_dropped", "Lines that standard error did not take.", dropped)

    def _calls(self) -> Metric:
        calls = Counter[tuple[str, ...]]()
        for worker in self.workers:
            calls.update({labels: series.duration.counts[-1] for labels, series in worker.series.items()})
        family = CounterMetricFamily("dragoman_calls", "Calls that have ended.", labels=LABELS)
        for labels, count in sorted(calls.items()):
            family.add_metric(labels, count)
        return family

    def _tasks_ended(self) -> Metric:
        """Each agent has every state from the start, since a rate misses a counter's first value."""
        ended = Counter[tuple[str, int]]({(agent, state): 0 for agent in self.instances for state in ENDED})
        for worker in self.workers:
            ended.update(worker.tasks_ended)
        family = CounterMetricFamily("dragoman_tasks_ended", "Tasks that have ended.", labels=["agent", "state"])
        for (agent, state), count in sorted(ended.items()):
            family.add_metric([agent, state_name(ir.State.ValueType(state))], count)
        return family

    def _histogram(self, kind: str) -> Metric:
        """Without the operation, which would multiply the buckets."""
        sums = defaultdict[tuple[str, ...], Histogram](Histogram)
        for worker in self.workers:
            for labels, series in worker.series.items():
                if (histogram := getattr(series, kind)).counts[-1]:
                    sums[labels[:-1]].add(histogram.counts, histogram.sum_us)
        family = HistogramMetricFamily(*_HISTOGRAMS[kind], labels=LABELS[:-1])
        for labels in sorted(sums):
            family.add_metric(labels, list(zip(_EDGES, sums[labels].counts, strict=True)), sums[labels].sum_us / 1e6)
        return family


def _by_agent(name: str, meaning: str, values: Mapping[str, int]) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=["agent"])
    for agent, value in values.items():
        family.add_metric([agent], value)
    return family
