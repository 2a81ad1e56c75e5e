"""Finds an agent's card, and turns what it advertises into addresses on the configured host."""

from contextlib import suppress

from yarl import URL

from dragoman.adapter import Endpoint, Headers
from dragoman.errors import GatewayError, agent_fault
from dragoman_adapters.a2a.back.card import Advertised, Card, read_card
from dragoman_adapters.wire import failures, json
from dragoman_adapters.wire.client import HttpClient

_VERSIONS = ("1.0", "0.3")  # both in order of preference
_BINDINGS = ("JSONRPC", "HTTP+JSON", "GRPC")
_WELL_KNOWN = ("/.well-known/agent-card.json", "/.well-known/agent.json")


def base_url(endpoint: Endpoint) -> URL:
    """The configured URL, which people also give as that of the card."""
    url = URL(endpoint.url)
    for suffix in _WELL_KNOWN:
        if url.raw_path.endswith(suffix):
            return url.with_path(url.raw_path.removesuffix(suffix), encoded=True, keep_query=True)
    return url


async def fetch_card(client: HttpClient, endpoint: Endpoint, headers: Headers) -> tuple[Card, bool]:
    """The card, and whether it was found for the configured path and not merely at the root."""
    base = base_url(endpoint)
    problems: list[GatewayError] = []
    for url, for_path in _card_urls(base, endpoint.card).items():
        credentials = headers if _same_origin(url, base) else {}
        request = {**credentials, "Accept": "application/json", "A2A-Version": endpoint.settings.a2a_version or "1.0"}
        with await client.open("GET", str(url), request) as reply:
            body = await reply.read()
        if reply.status == 200:
            try:
                return read_card(body, endpoint.url, str(url)), for_path
            except json.WireError as error:
                problems.append(_no_card(f"Its card cannot be read: {error}."))
                if body.lstrip().startswith(b"{") and b'"skills"' in body:
                    break  # this agent's card is broken, and one at the root may be another's
        elif reply.status in (401, 403, 408, 429) or reply.status > 501:
            raise failures.from_http(reply.status, reply.headers, body)  # the card may well be here
        elif 300 <= reply.status < 400:
            problems.append(_no_card("Its card's URL redirects; give the final URL as `card`."))
    raise problems[0] if problems else _no_card(f"It has no card at {_WELL_KNOWN[0]}; give the card's URL as `card`.")


def _card_urls(base: URL, configured: str | None) -> dict[URL, bool]:
    if configured:
        return {base.join(URL(configured)): True}
    prefix = base.raw_path.rstrip("/")
    return {
        base.with_path(path + name, encoded=True, keep_query=True): bool(path)
        for path in (prefix, "")
        for name in _WELL_KNOWN
    }


def _no_card(cause: str) -> GatewayError:
    return agent_fault("invalid_agent_response", f"The endpoint is not an A2A agent. {cause}", maybe_delivered=False)


def _same_origin(one: URL, other: URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def advertises(card: Card, base: URL) -> bool:
    """Whether one of the card's interfaces is at the configured path, or below it."""
    prefix = base.raw_path.rstrip("/")
    urls = filter(None, map(_parsed, card.interfaces))
    return not prefix or any(f"{url.raw_path}/".startswith(f"{prefix}/") for url in urls)


def _parsed(interface: Advertised) -> URL | None:
    with suppress(ValueError):
        url = URL(interface.url if "://" in interface.url or interface.url[:1] == "/" else f"//{interface.url}")
        return url if url.host != "" else None  # reading the host checks it
    return None


def is_spoken(interface: Advertised) -> bool:
    return interface.version in _VERSIONS and interface.binding in _BINDINGS


def choose(card: Card, endpoint: Endpoint) -> Advertised:
    version, binding = endpoint.settings.a2a_version, endpoint.settings.binding
    offered = card.interfaces or [Advertised(version or "1.0", binding or "JSONRPC", endpoint.url)]
    spoken = sorted(
        filter(is_spoken, offered), key=lambda each: (_VERSIONS.index(each.version), _BINDINGS.index(each.binding))
    )
    bound = [each for each in spoken if binding in (None, each.binding)]
    if not bound:
        wanted = f"{binding} (binding)" if binding else "A2A 1.0 or 0.3 over JSONRPC, HTTP+JSON or GRPC"
        names = ", ".join(dict.fromkeys(f"{each.binding} {each.version}" for each in offered))
        raise agent_fault("upstream_error", f"The agent's card offers {names}, not {wanted}.", maybe_delivered=False)
    # Agents often serve both versions at one URL and advertise one, so the setting outranks the card.
    matching = (each for each in bound if version in (None, each.version))
    return next(matching, None) or bound[0]._replace(version=version or bound[0].version)


def grpc_address(interface: Advertised, base: URL) -> str:
    """The configured host, with the card's port."""
    target = interface.url.removeprefix("dns:///")
    try:
        port = URL(target if "://" in target else f"//{target}").explicit_port
    except ValueError:
        port = None
    return f"{base.host_subcomponent}:{port or base.port}"


def http_urls(interface: Advertised, base: URL, card_is_for_path: bool) -> list[str]:
    """Where the interface may be on the configured origin, likeliest first.

    A proxy may add a path prefix that the agent does not know of, or the card may show a public one that is
    stripped on the way in.
    """
    if (advertised := _parsed(interface)) is None:
        return [str(base)]
    knows_its_place = not advertised.host or _same_origin(advertised, base)
    prefix, path = base.raw_path.rstrip("/"), advertised.raw_path or "/"
    query = advertised.raw_query_string or base.raw_query_string

    def at(path: str) -> str:
        return f"{base.origin()}{path}{'?' if query else ''}{query}"

    under_prefix = f"{path}/".startswith(f"{prefix}/")
    if under_prefix and (knows_its_place or prefix):
        paths = [path]
    elif not card_is_for_path:
        paths = [path, base.raw_path]
    elif knows_its_place:
        paths = [path, prefix + path, base.raw_path]
    else:
        paths = [prefix + path, base.raw_path, path]
    return list(dict.fromkeys(map(at, paths)))
