"""Where a request claims to go and to come from: Host, Origin and a proxy's forwarding headers."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from urllib.parse import quote

from aiohttp import web

from dragoman.config.settings import Settings
from dragoman.door.checks import setting, web_url
from dragoman.errors import ConfigError, refusal

_AUTHORITY = re.compile(r"([a-z0-9_.-]{1,253}|\[[0-9a-f:.]+\])(?::[0-9]{1,5})?")
_HOST_PATTERN = re.compile(r"[a-z0-9_.*-]+")

# A web page reaches a private address through a name that its author controls, and nobody can register these.
_LOCAL_NAMES = ("localhost", "*.localhost")
_PRIVATE_SUFFIXES = (".local", ".internal", ".svc", ".home.arpa")


class Hosts:
    def __init__(self, settings: Settings, *, any_host: bool) -> None:
        self._any_host = any_host
        self._private_names = not is_loopback(settings.listen) and not settings.allowed_hosts
        self._scheme = "https" if settings.tls else "http"
        self._names = [*_LOCAL_NAMES, _host_of(settings.listen)]
        self._public_url = ""
        with setting("allowed_hosts"):
            self._names += map(_host_pattern, settings.allowed_hosts)
        with setting("allowed_origins"):
            self._origins = [_origin_pattern(origin) for origin in settings.allowed_origins]
        with setting("trusted_proxies"):
            self._proxies = [_network(proxy) for proxy in settings.trusted_proxies]
        if settings.public_url:
            with setting("public_url"):
                url = web_url(settings.public_url)
            self._public_url = str(url.origin().with_path(url.raw_path, encoded=True)).rstrip("/")
            self._names.append(url.raw_host or "")
        self._answers_to = lru_cache(1024)(self._is_own_host)
        self.is_proxy = lru_cache(1024)(self._is_proxy)

    def check(self, request: web.Request, public: bool) -> None:
        """Refuses a request that a web page of another site made."""
        headers = request.headers
        if (host := headers.get("host")) is not None and not self._answers_to(host):
            message = f"This gateway does not answer to the host {host[:260]!a}. Add it to allowed_hosts."
            raise refusal("permission_denied", message, setting="allowed_hosts")
        if (origin := headers.get("origin")) is not None:
            if not self._is_own_origin(origin, request) and not self.allows_origin(origin):
                message = f"Pages of {origin[:260]!a} may not call this gateway. Add the origin to allowed_origins."
                raise refusal("permission_denied", message, setting="allowed_origins")
        elif not public and headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            message = "A page of another site may call this gateway only from a script, and from allowed_origins."
            raise refusal("permission_denied", message, setting="allowed_origins")

    def allows_origin(self, origin: str) -> bool:
        return origin != "null" and any(fnmatchcase(origin.lower(), pattern) for pattern in self._origins)

    def base_url(self, request: web.Request) -> str:
        if self._public_url:
            return self._public_url
        if not self._proxies or not self.is_proxy(request.remote or ""):
            return f"{self._scheme}://{_own_authority(request)}"
        scheme, host = _forwarded(request, "proto").lower(), _forwarded(request, "host").lower()
        scheme = scheme if scheme in ("http", "https") else self._scheme
        host = host if _AUTHORITY.fullmatch(host) else _own_authority(request)
        prefix = quote(_forwarded(request, "prefix").strip("/"), safe="/%:@", errors="surrogateescape")
        return f"{scheme}://{host}/{prefix}".rstrip("/")

    def _is_own_host(self, authority: str) -> bool:
        if not (match := _AUTHORITY.fullmatch(authority.lower())):
            return False
        name = match[1].strip("[]").rstrip(".")
        if self._any_host or _address(name) is not None:
            return True
        if self._private_names and ("." not in name or name.endswith(_PRIVATE_SUFFIXES)):
            return True
        return any(fnmatchcase(name, pattern) for pattern in self._names)

    def _is_own_origin(self, origin: str, request: web.Request) -> bool:
        origin = origin.lower()
        same_host = origin.partition("://")[2] == _own_authority(request).lower()
        return same_host or origin.split("/") == self.base_url(request).split("/")[:3]

    def _is_proxy(self, peer: str) -> bool:
        address = _address(peer)
        return address is not None and any(address in network for network in self._proxies)


def is_loopback(listen: str) -> bool:
    host = _host_of(listen)
    address = _address(host)
    return host == "localhost" if address is None else address.is_loopback


def _host_of(listen: str) -> str:
    return listen.rpartition(":")[0].strip("[]").lower()


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def _own_authority(request: web.Request) -> str:
    if host := request.headers.get("host"):
        return host
    host, port, *_ = request.get_extra_info("sockname", ("localhost", 80))
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _forwarded(request: web.Request, field: str) -> str:
    """What the first proxy saw. It shapes only the URLs in this caller's own answer."""
    if "forwarded" in request.headers and request.forwarded and field in request.forwarded[0]:
        return request.forwarded[0][field]
    return request.headers.get(f"x-forwarded-{field}", "").partition(",")[0].strip()


def _host_pattern(text: str) -> str:
    name = re.sub(r"^\w+://|(:[0-9]+)?/?$", "", text.strip().lower()).rstrip(".")
    if not _HOST_PATTERN.fullmatch(name) and _address(text.strip("[]")) is None:
        raise ConfigError(f'"{text}" is not a host name. Write it as gateway.example.com or *.example.com.')
    return name


def _origin_pattern(text: str) -> str:
    return text if text == "*" else str(web_url(text).origin()).replace("[", "[[]")


def _network(text: str) -> IPv4Network | IPv6Network:
    try:
        return ip_network(text.strip(), strict=False)
    except ValueError:
        raise ConfigError(f'"{text}" is not an address or a network. Write it as 10.0.0.7 or 10.0.0.0/8.') from None
