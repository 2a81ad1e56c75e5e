"""The gateway at a glance: its agents, who calls them, and how calls have gone lately."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from dragoman.adapter import installed_adapters
from dragoman.admin import shapes, views
from dragoman.agents.agent import Agent, Instance
from dragoman.agents.server import Server
from dragoman.gateway import Gateway
from dragoman.ids import now
from dragoman.store.database import Database, Row
from dragoman.telemetry.traffic import BUCKETS_US, STEP_SECONDS

_MOST_STEPS = 60


def agents(gateway: Gateway, base_url: str) -> shapes.Agents:
    known = [
        _agent(agent, caller_urls(agent, base_url), gateway.grpc_address) for agent in gateway.agents.agents.values()
    ]
    return shapes.Agents(known, list(map(_awaited, awaited_servers(gateway))))


def caller_urls(agent: Agent, base_url: str) -> dict[str, str]:
    paths = {kind: path for adapter in installed_adapters() for kind, path in adapter.caller_paths.items()}
    return {kind: base_url + path.format(agent=agent.name).rstrip("/") for kind, path in paths.items()}


def awaited_servers(gateway: Gateway) -> list[Server]:
    """Configured URLs that have not named an agent yet."""
    in_use = {instance.server for agent in gateway.agents.agents.values() for instance in agent.instances}
    return [server for server in gateway.agents.servers if server not in in_use]


async def traffic(database: Database) -> shapes.Traffic:
    sql = "SELECT caller, front, agent, calls, errors, last_at FROM traffic ORDER BY last_at DESC, caller, front, agent"
    rows = [
        shapes.TrafficRow(caller, front, agent, calls, errors, views.time(last_at))
        for caller, front, agent, calls, errors, last_at in await database.fetch(sql)
    ]
    return shapes.Traffic(rows)


async def recent_calls(database: Database, minutes: int) -> shapes.RecentCalls:
    """The last step is the present one, and still fills."""
    step = -(-minutes * 60 // _MOST_STEPS // STEP_SECONDS) * STEP_SECONDS
    last = now() // 1_000_000 // step * step
    starts = range(last - (minutes * 60 // step - 1) * step, last + 1, step)
    sql = f"""
        SELECT second / {step} * {step}, bucket, sum(calls), sum(errors) FROM recent_calls
        WHERE second >= ? GROUP BY 1, 2
    """
    rows, by_start = await database.fetch(sql, starts[0]), defaultdict[int, list[Row]](list)
    for row in rows:
        by_start[row[0]].append(row)
    return shapes.RecentCalls(step, _load(starts[0], rows), [_load(start, by_start[start]) for start in starts])


def _load(start: int, rows: Sequence[Row]) -> shapes.Load:
    buckets = Counter[int]()
    for _, bucket, calls, _ in rows:
        buckets[bucket] += int(calls)
    errors = sum(int(row[3]) for row in rows)
    percentiles = _percentile(buckets, 0.5), _percentile(buckets, 0.95)
    return shapes.Load(views.time(start * 1_000_000), buckets.total(), errors, *percentiles)


def _percentile(buckets: Counter[int], share: float) -> float | None:
    to_pass = buckets.total() * share
    for bucket in sorted(buckets):
        to_pass -= buckets[bucket]
        if to_pass <= 0:
            return round(BUCKETS_US[min(bucket, len(BUCKETS_US) - 1)] / 1100, 2)  # the middle of the bucket
    return None


def _agent(agent: Agent, routes: dict[str, str], grpc: str | None) -> shapes.Agent:
    info, instances = agent.info, list(map(_instance, agent.instances))
    serving = [instance.up for instance in instances if instance.weight]
    terms = info.contract
    return shapes.Agent(
        agent.name,
        info.description,
        info.version,
        "up" if all(serving) else "degraded" if any(serving) else "down",
        instances,
        routes | {"gRPC": grpc} if grpc else routes,
        [shapes.Skill(skill.id, skill.name, skill.description, list(skill.examples)) for skill in info.skills],
        shapes.Contract(terms.input, terms.output, terms.profile, terms.enforced)
        if info.HasField("contract")
        else None,
    )


def _instance(instance: Instance) -> shapes.Instance:
    server, info = instance.server, instance.info
    problem = instance.problem() if info is None else server.problem or ("" if server.up else "Its last call failed.")
    protocol = info.protocol if info else ""
    up = server.up and info is not None
    return shapes.Instance(server.url, protocol, instance.weight, up, server.in_flight, str(problem))


def _awaited(server: Server) -> shapes.Instance:
    return shapes.Instance(server.url, "", 1, False, 0, str(server.problem or "It has named no agent of its own yet."))
