"""The rules alone: nothing here is looked up or connected to."""

import pytest

from dragoman.errors import GatewayError
from dragoman.push import policy
from dragoman.push.dispatcher import back_off
from dragoman.v1 import ir_pb2 as ir

SPECIAL = """
    0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 127.0.0.1 127.255.0.1 168.63.129.16 169.254.0.1 172.16.0.1 172.31.255.255
    192.0.0.9 192.0.2.1 192.88.99.1 192.168.0.1 198.18.0.1 198.51.100.1 203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255
    :: ::1 ::127.0.0.1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 100::1 2001::1
    2001:db8::1 2002:a00:1:: 3fff::1 5f00::1 fc00::1 fd00::1 fe80::1 fe80::1%eth0 fec0::1 ff02::1 ff0e::1
"""


def test_special_addresses_are_not_public():
    assert [address for address in SPECIAL.split() if policy.is_public(address)] == []


def test_ordinary_addresses_are():
    assert all(map(policy.is_public, ["11.0.0.1", "172.32.0.1", "2a00::1", "::ffff:11.0.0.1", "64:ff9b::11.0.0.1"]))


@pytest.mark.parametrize(
    "url",
    [
        "",
        "a.test/x",
        "http://a.test",
        "ftp://a.test",
        "https://",
        "https://a.test:x",
        "https://[",
        "https://a.test/\r\nX",
    ],
)
def test_urls_that_are_refused(url):
    with pytest.raises(GatewayError) as caught:
        policy.parse_url(url, ["b.test"])
    assert (caught.value.code, caught.value.details) == ("url_not_allowed", {"field": "url"})


@pytest.mark.parametrize(
    ("url", "entry", "listed"),
    [
        ("https://Hooks.Test./x", "hooks.test", True),
        ("https://hooks.test:8443/x", "HOOKS.test:8443", True),
        ("https://hooks.test/x", "hooks.test:8443", False),
        ("https://[::1]:9/x", "::1", True),
        ("https://[::1]:9/x", "[::1]:9", True),
        ("https://hooks.test@other.test/", "hooks.test", False),
        ("https://hooks.test.other.test/", "hooks.test", False),
    ],
)
def test_allow_hosts_names_whole_hosts(url, entry, listed):
    assert policy.is_listed(policy.parse_url(url, []), [entry]) is listed


def test_a_url_goes_as_it_was_written_unless_it_needs_escaping():
    assert str(policy.parse_url(" https://a.test/%7Ea?sig=%2F%3a\n", [])) == "https://a.test/%7Ea?sig=%2F%3a"
    assert str(policy.parse_url("https://a.test/é b", [])) == "https://a.test/%C3%A9%20b"


@pytest.mark.parametrize(
    "fields",
    [{"token": "a\r\nX: y"}, {"auth_credentials": "a\n"}, {"auth_schemes": ["a b"]}, {"token": "é"}, {"id": "\0"}],
)
def test_header_values_stay_text(fields):
    with pytest.raises(GatewayError) as caught:
        policy.check_texts(ir.Webhook(**fields), policy.parse_url("https://a.test", []))
    assert caught.value.code == "invalid_request"


def test_back_off_doubles_with_jitter_up_to_a_limit():
    assert 0.75 <= back_off(1, 1) <= 1.25
    assert 6 <= back_off(1, 4) <= 10
    assert 450 <= back_off(1, 5000) <= 750
    assert len({back_off(1, 1) for _ in range(9)}) > 1
