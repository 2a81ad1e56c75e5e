"""Which version of A2A a caller speaks."""

from dragoman.call import Call
from dragoman.errors import refusal
from dragoman_adapters.a2a.codec import Dialect, dialect_for
from dragoman_adapters.a2a.operations import EXTENSION_HEADERS, ROUTES

FRONTS = {"1.0": "a2a-1.0", "0.3": "a2a-0.3"}
_JAVASCRIPT_CLIENTS = ("node", "undici", "grpc-node", "Mozilla/", "Deno/", "Bun/")


def known_version(stated: str) -> str | None:
    """Only major and minor count, and a caller that states none speaks 0.3."""
    version = stated if stated in ROUTES else ".".join(stated.strip().split(".")[:2]) or "0.3"
    return version if version in ROUTES else None


def check_version(stated: str, spoken: str) -> None:
    """Refuses a request whose method or path belongs to another version than the one it states."""
    version = known_version(stated)
    if version is None:
        message = f"A2A version {stated[:20]!r} is not supported; use 1.0 or 0.3."
    elif version != spoken:
        claim = f"says A2A-Version {version}" if stated else "has no A2A-Version, which means 0.3"
        message = f"This is an A2A {spoken} request, but it {claim}. Send the header `A2A-Version: {spoken}`."
    else:
        return
    raise refusal("version_not_supported", message, supported_versions=list(ROUTES))


def protobuf_dialect(call: Call, version: str, binding: str) -> Dialect:
    """In 0.3's proto the JavaScript SDK puts a file's bytes, where the Python SDKs put base64 text."""
    if version == "1.0":
        return dialect_for(version, binding)
    if stated := call.headers.get("dragoman-true-bytes"):
        return dialect_for(version, binding, stated.lower() == "true")
    return dialect_for(version, binding, call.headers.get("user-agent", "").startswith(_JAVASCRIPT_CLIENTS))


def stamps(call: Call, version: str) -> dict[str, str]:
    """A2A's own headers of a response."""
    if call.extensions:
        uris = (uri for uri in call.extensions if uri.isascii() and uri.isprintable())
        return {"A2A-Version": version, EXTENSION_HEADERS[version]: ", ".join(uris)}
    return {"A2A-Version": version}
