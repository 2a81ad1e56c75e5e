"""TLS and client certificates: on both listeners, and towards agents, with the same gateway as the agent."""

import ssl
from types import SimpleNamespace

import grpc
import httpx
import pytest
import trustme

from dragoman.v1 import bridge_pb2, bridge_pb2_grpc
from tests.door.support import output, refused, run, sees
from tests.harness import Gateway, wait_until


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")

    def issue(name, *names, issuer=authority, common_name=None):
        certificate = issuer.issue_cert(*names, common_name=common_name)
        certificate.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
        certificate.private_key_pem.write_to_path(folder / f"{name}.key")

    def context(name=None):
        context = ssl.create_default_context(cafile=folder / "ca.pem")
        if name:
            context.load_cert_chain(folder / f"{name}.pem", folder / f"{name}.key")
        return context

    issue("server", "127.0.0.1")
    issue("alice", "alice.example")
    issue("alice-renewed", "another.example", common_name="alice.example")
    issue("bob", "localhost", "bob.example", "::1")
    issue("bob-renewed", "::1", "bob.example", "localhost")
    issue("carol", "localhost", "carol.example")
    issue("forged", "alice.example", issuer=trustme.CA())
    return SimpleNamespace(folder=folder, issue=issue, context=context)


class TlsGateway(Gateway):
    def __init__(self, *args, pki, **options):
        super().__init__(*args, **options)
        self.url = self.url.replace("http:", "https:")
        self.pki = pki

    def client(self, name=None):
        return httpx.Client(verify=self.pki.context(name), trust_env=False, timeout=30)

    def ready(self):
        assert self.running, self.stderr
        try:
            with self.client() as client:
                return client.get(f"{self.url}/readyz").is_success
        except httpx.TransportError:
            return False

    def grpc_get(self, task, name=None):
        def read(file):
            return (self.pki.folder / file).read_bytes()

        pair = (read(f"{name}.key"), read(f"{name}.pem")) if name else ()
        credentials = grpc.ssl_channel_credentials(read("ca.pem"), *pair)
        with grpc.secure_channel(self.grpc, credentials, [("grpc.enable_http_proxy", 0)]) as channel:
            try:
                bridge_pb2_grpc.BridgeStub(channel).GetTask(bridge_pb2.TaskRef(task_id=task), timeout=30)
            except grpc.RpcError as error:
                return error.code().name
        return "OK"


@pytest.fixture(scope="module")
def secured(pki, a2a10_peer):
    config = f"""
        [tls]
        cert = "{pki.folder}/server.pem"
        key = "{pki.folder}/server.key"
        client_ca = "{pki.folder}/ca.pem"
        [callers.alice]
        certificate_name = "alice.example"
        [other_callers]
    """
    with TlsGateway(f"lab=a2a+{a2a10_peer.url}/jsonrpc", pki=pki, config=config, grpc=True) as gateway:
        yield gateway


@pytest.mark.parametrize(("owner", "stranger"), [("alice", "bob"), ("bob", "carol")])
def test_a_certificate_is_one_owner_on_both_listeners_and_after_renewal(secured, owner, stranger):
    with secured.client(owner) as client:
        task = run(secured, client=client).json()["run_id"]
    for name, is_owner in ((owner, True), (f"{owner}-renewed", True), (stranger, False)):
        with secured.client(name) as client:
            assert sees(secured, task, client=client) == is_owner
        assert secured.grpc_get(task, name) == ("OK" if is_owner else "NOT_FOUND")


def test_without_a_certificate_only_the_card_is_served(secured):
    with secured.client() as client:
        assert refused(run(secured, client=client)) == (401, "invalid_api_key")
        assert client.get(f"{secured.url}/.well-known/agent-card.json").json()["url"].startswith(secured.url)
    assert secured.grpc_get("any") == "UNAVAILABLE"


def test_a_certificate_of_another_authority_is_refused(secured):
    with secured.client("forged") as client, pytest.raises(httpx.TransportError):
        run(secured, client=client)
    assert secured.grpc_get("any", "forged") == "UNAVAILABLE"


def test_agents_behind_a_private_authority_and_mutual_tls(secured, serve, pki, a2a10_peer, marker):
    ca = f'ca = "{pki.folder}/ca.pem"'
    pair = f'cert = "{pki.folder}/alice.pem", key = "{pki.folder}/alice.key"'
    routes = {
        "http": f'url = "a2a+{secured.url}/a2a/lab"\nbinding = "JSONRPC"',
        "grpc": f'url = "a2a+{secured.url}/a2a/lab"\nbinding = "GRPC"',
        "bridge": f'url = "bridge://{secured.grpc}"',
    }
    trust = {"mutual": f"{ca}, {pair}", "anonymous": ca, "distrustful": pair}
    config = "".join(
        f"[agents.{route}-{kind}]\n{routes[route]}\ntls = {{ {trust[kind]} }}\n" for route in routes for kind in trust
    )
    misnamed = f"a2a+https://localhost:{secured.port}/a2a/lab"
    gateway = serve(config=f'{config}[agents.misnamed]\nurl = "{misnamed}"\ntls = {{ {trust["mutual"]} }}')

    for route in routes:
        assert output(run(gateway, agent=f"{route}-mutual")) == "hello"
    for agent in ["misnamed", *(f"{route}-{kind}" for route in routes for kind in ("anonymous", "distrustful"))]:
        assert run(gateway, f"echo {marker}", agent=agent).is_error
    assert a2a10_peer.deliveries(marker) == 0


def test_a_reload_takes_up_a_new_certificate(secured, pki):
    def served():
        return ssl.get_server_certificate(("127.0.0.1", secured.port))

    before = served()
    pki.issue("server", "127.0.0.1")
    secured.config_path.write_text(secured.config_path.read_text() + "\nburst = 1\n")
    wait_until(lambda: served() != before)
    with secured.client("alice") as client:
        assert output(run(secured, client=client)) == "hello"
