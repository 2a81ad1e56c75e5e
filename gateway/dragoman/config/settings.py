"""Every setting, with its type and default."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0)]

MIB = 1 << 20
DAY = 24 * 3600


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Limits(Section, frozen=True, kw_only=True):
    body_bytes: Count = 32 * MIB  # one request, reply or event, after decompression
    nesting: Count = 128
    task_output_bytes: Count = 128 * MIB
    request_seconds: Seconds = 60  # for a caller to send its request
    write_seconds: Seconds = 60  # for a caller to take one write of a stream
    idle_seconds: Seconds = 120  # for a connection to bring its next request's headers
    connections: Count = 20_000  # calls open at once
    keep_alive_seconds: Seconds = 15
    drain_seconds: Seconds = 25
    retention_seconds: Seconds = 7 * DAY
    store_bytes: Count = 10_240 * MIB


class Allowance(Section, frozen=True, kw_only=True):
    """How many messages a caller may send, or an agent may be sent."""

    rate_per_second: Annotated[float, Meta(gt=0)] | None = None
    burst: Count | None = None
    quota_per_day: Count | None = None


class SecretSource(Section, frozen=True, kw_only=True):
    """Where a secret is read from, so that it need not stand in the configuration file."""

    env: str | None = None
    file: str | None = None


class OAuthClient(Section, frozen=True, kw_only=True):
    token_url: str
    client_id: str
    client_secret: SecretSource
    scope: str | None = None
    audience: str | None = None


class AgentTls(Section, frozen=True, kw_only=True):
    ca: str | None = None
    cert: str | None = None
    key: str | None = None


class InstanceSettings(Section, frozen=True, kw_only=True):
    url: str
    weight: Annotated[float, Meta(ge=0)] = 1
    card: str | None = None
    name: str | None = None  # what that server calls the agent, if not the same


class AgentSettings(Allowance, frozen=True, kw_only=True):
    url: str | tuple[str | InstanceSettings, ...]
    card: str | None = None
    skill: str | None = None

    # How it is spoken to
    binding: Literal["JSONRPC", "HTTP+JSON", "GRPC"] | None = None
    a2a_version: Literal["1.0", "0.3"] | None = None
    true_bytes: bool = False  # its A2A 0.3 protobuf files hold bytes, not the Python SDKs' base64 text
    files: bool = False  # let file parts through to a NovaOS agent
    adopt: bool = True  # look up unknown runs and sessions on its ACP server

    # Contracts
    input: str | None = None
    output: str | None = None
    profile: str | None = None
    mode: Literal["production", "development"] = "production"

    # Credentials
    bearer: SecretSource | None = None
    headers: dict[str, str | SecretSource] = {}
    oauth: OAuthClient | None = None
    tls: AgentTls | None = None
    forward_credentials: bool | None = None  # by default only without authentication and credentials of its own
    forward_headers: tuple[str, ...] = ()

    # Limits
    one_task_per_thread: bool = False
    max_in_flight: Count = 10_000
    max_queued: Annotated[int, Meta(ge=0)] = 1000
    queue_seconds: Seconds = 10
    connect_seconds: Seconds = 5
    max_duration_seconds: Seconds = DAY
    silence_seconds: Seconds = 3600
    pause_seconds: Seconds = 14 * DAY
    rejoin_seconds: Seconds = 300


class CallerSettings(Allowance, frozen=True, kw_only=True):
    """A named caller: how it proves who it is, and what it may use."""

    api_key_hashes: tuple[str, ...] = ()
    jwt_subject: str | None = None
    jwt_issuer: str | None = None
    certificate_name: str | None = None
    proxy_identity: str | None = None
    agents: tuple[str, ...] | None = None  # all, when absent


class JwtIssuer(Section, frozen=True, kw_only=True):
    issuer: str
    audience: str
    jwks_url: str


class ListenerTls(Section, frozen=True, kw_only=True):
    cert: str
    key: str
    client_ca: str | None = None


class Push(Section, frozen=True, kw_only=True):
    allow_hosts: tuple[str, ...] = ()
    max_per_task: Count = 10
    attempts: Count = 12
    first_retry_seconds: Seconds = 1
    timeout_seconds: Seconds = 10


class Settings(Section, frozen=True, kw_only=True):
    listen: str = "127.0.0.1:8700"
    grpc_listen: str | None = None
    public_url: str | None = None
    public_grpc: str | None = None  # the HOST:PORT that cards give for gRPC
    store: str | None = None
    registry: str | None = None
    workers: Count = 1
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    admin_token: SecretSource | None = None

    urls: tuple[str, ...] = ()  # servers whose agents keep their own names
    agents: dict[str, AgentSettings] = {}
    default_agent: str | None = None

    auth: Literal["passthrough"] | None = None
    callers: dict[str, CallerSettings] = {}
    other_callers: CallerSettings | None = None  # applies to each caller that `callers` does not name
    jwt: tuple[JwtIssuer, ...] = ()
    identity_header: str | None = None
    tls: ListenerTls | None = None
    trusted_proxies: tuple[str, ...] = ()
    allowed_hosts: tuple[str, ...] = ()
    allowed_origins: tuple[str, ...] = ()
    credential_headers: tuple[str, ...] = ("Authorization", "X-API-Key", "X-NovaOS-Execution-Token")
    forward_headers: tuple[str, ...] = ()

    limits: Limits = Limits()
    push: Push = Push()
