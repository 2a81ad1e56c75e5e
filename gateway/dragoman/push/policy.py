"""Where a caller may have the gateway post, and with which headers. No I/O."""

import re
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

from dragoman.errors import GatewayError, refusal
from dragoman.v1 import ir_pb2 as ir

_ID_CHARACTERS = 256
_VALUE_CHARACTERS = 8000
_SCHEME = re.compile(r"[\w!#$%&'*+.^`|~-]{1,64}", re.ASCII)
_ESCAPED_URL = re.compile(r"[!-~]+")

_UNICAST_V6 = ip_network("2000::/3")
_CARRY_IPV4 = (ip_network("::ffff:0:0/96"), ip_network("64:ff9b::/96"))  # mapped, and NAT64
# Special ranges that `is_global` lets through in some versions of Python, and Azure's host agent.
_SPECIAL = tuple(
    map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32", "2001::/23", "2002::/16", "3fff::/20"))
)


def is_public(address: str) -> bool:
    """Whether an IP address belongs to a host on the internet."""
    ip = ip_address(address)
    if any(ip in network for network in _CARRY_IPV4):
        ip = IPv4Address(ip.packed[-4:])
    if isinstance(ip, IPv6Address) and ip not in _UNICAST_V6:
        return False
    return ip.is_global and not ip.is_multicast and not any(ip in network for network in _SPECIAL)


def is_listed(url: URL, allow_hosts: Iterable[str]) -> bool:
    """Whether the operator allows this host, as HOST or as HOST:PORT."""
    host = (url.raw_host or "").lower().removesuffix(".")
    written = f"[{host}]" if ":" in host else host
    return any(entry.lower() in (host, written, f"{written}:{url.port}") for entry in allow_hosts)


def parse_url(text: str, allow_hosts: Iterable[str]) -> URL:
    """The URL to post to. Unless it is listed, its addresses are still to be checked."""
    text = text.strip()
    try:
        URL(text)  # `encoded` skips the checks
        # An escaped URL goes as it is, since it may be signed.
        url = URL(text, encoded=bool(_ESCAPED_URL.fullmatch(text)))
        usable = url.scheme in ("http", "https") and url.raw_host and url.port
    except ValueError:
        usable = False
    if not usable or not text.isprintable() or len(text) > _VALUE_CHARACTERS:
        raise url_refusal(f"is not an absolute https URL of at most {_VALUE_CHARACTERS} characters")
    if url.scheme != "https" and not is_listed(url, allow_hosts):
        raise url_refusal("must be https, unless its host is in push.allow_hosts")
    return url


def url_refusal(problem: str) -> GatewayError:
    return refusal("url_not_allowed", f"The webhook's URL {problem}.", field="url")


def check_texts(webhook: ir.Webhook, url: URL) -> None:
    """Refuses what could not stand in a header as it is."""
    if len(webhook.id) > _ID_CHARACTERS or not webhook.id.isprintable():
        raise _invalid("id", f"must be at most {_ID_CHARACTERS} printable characters")
    for field, value in (("token", webhook.token), ("credentials", webhook.auth_credentials)):
        if len(value) > _VALUE_CHARACTERS or not (value.isascii() and value.isprintable()):
            raise _invalid(field, f"must be at most {_VALUE_CHARACTERS} printable ASCII characters")
    if len(webhook.auth_schemes) > 16 or not all(map(_SCHEME.fullmatch, filter(None, webhook.auth_schemes))):
        raise _invalid("scheme", "must name an HTTP authentication scheme, such as Bearer")
    if webhook.auth_credentials and (url.raw_user or url.raw_password):
        raise _invalid("credentials", "cannot be given as well as a user name in the URL")


def headers_of(webhook: ir.Webhook) -> dict[str, str]:
    headers = {}
    if webhook.token:
        headers["X-A2A-Notification-Token"] = webhook.token
    if webhook.auth_credentials:
        scheme = next(filter(None, webhook.auth_schemes), "Bearer")
        headers["Authorization"] = f"{scheme} {webhook.auth_credentials}"
    return headers


def _invalid(field: str, problem: str) -> GatewayError:
    return refusal("invalid_request", f"The webhook's `{field}` {problem}.", field=field)
