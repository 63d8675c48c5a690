"""Who a visitor is: behind a proxy, ignored, hidden; and the forwarding that leads nowhere."""

import ipaddress
import socket
import time

import paramiko
import pytest

from support import SOURCES, output, until

PROXY, MONITOR = SOURCES[7], SOURCES[6]
V2 = b"\r\n\r\n\0\r\nQUIT\n"


def v1(source):
    family, target = ("TCP6", "2001:db8::2") if ":" in source else ("TCP4", "192.0.2.2")
    return f"PROXY {family} {source} {target} 4000 22\r\n".encode()


def v2(source):
    address = ipaddress.ip_address(source).packed
    body = address * 2 + (4000).to_bytes(2) + (22).to_bytes(2) + b"\x04\x00\x01x"
    return V2 + (b"\x21\x11" if len(address) == 4 else b"\x21\x21") + len(body).to_bytes(2) + body


def log_in(hp, header, user, source=PROXY):
    raw = hp.connect(source=source)
    raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for start in range(0, len(header), 7):
        raw.sendall(header[start : start + 7])
        time.sleep(0.01)  # so that the pieces travel apart
    return hp.paramiko(user, sock=raw)


@pytest.fixture(scope="module")
def proxied(module_honeypots):
    return module_honeypots(
        {
            "ssh": {},
            "service": {"proxyProtocolFrom": [f"{PROXY}/32"]},
            "ignoreSources": [f"{MONITOR}/32", "203.0.113.0/24"],
            "sandbox": {"warm": 1},
        }
    )


@pytest.mark.parametrize("header", [v1, v2])
@pytest.mark.parametrize("source", ["198.51.100.7", "2001:db8::7"])
def test_every_event_has_the_source_that_a_trusted_proxy_names(proxied, marker, header, source):
    log_in(proxied, header(source), marker).close()
    events = proxied.evidence.sealed(marker).events()
    assert {(event["src_ip"], event["src_port"]) for event in events} == {(source, 4000)}
    assert events[0]["proxy"] == PROXY


@pytest.mark.parametrize("header", [v1, v2])
def test_a_header_that_is_held_until_the_client_speaks_is_still_read(proxied, marker, header):
    with proxied.connect(source=PROXY) as raw:
        # As a client that waits for the banner, behind a balancer that waits for the client.
        assert raw.recv(8, socket.MSG_PEEK) == b"SSH-2.0-"
        raw.sendall(header("198.51.100.6"))
        proxied.paramiko(marker, sock=raw).close()
    assert {event["src_ip"] for event in proxied.evidence.sealed(marker).events()} == {"198.51.100.6"}


def test_a_scanner_that_takes_the_banner_before_any_header_is_recorded(proxied):
    with proxied.connect(source=PROXY) as raw:
        port = raw.getsockname()[1]
        assert raw.recv(100).startswith(b"SSH-2.0-")
    until(lambda: proxied.evidence.journal("connection.closed", src_ip=PROXY, src_port=port), "its record")


def test_the_shell_sees_that_source_too(proxied, marker):
    with log_in(proxied, v1("198.51.100.8"), marker) as client:
        assert output(client, "echo $SSH_CLIENT") == "198.51.100.8 4000 22\n"


def test_a_header_from_elsewhere_or_a_broken_one_is_not_believed(proxied):
    for source, header, reason in [
        (SOURCES[1], v1("198.51.100.9"), "protocol_error"),
        (PROXY, b"PROXY nonsense\r\n", "proxy_header"),
    ]:
        with proxied.connect(source=source) as raw:
            raw.sendall(header)
            until(lambda s=source, r=reason: proxied.evidence.journal("connection.closed", src_ip=s, reason=r), reason)
    assert not proxied.evidence.journal(src_ip="198.51.100.9")


def test_monitors_and_health_checks_are_only_counted(proxied):
    before = len(proxied.evidence.journal("connection.opened"))
    for header in (b"", V2 + b"\x20\x00\x00\x00", b"PROXY UNKNOWN\r\n"):
        with proxied.connect(source=PROXY) as raw:
            raw.sendall(header)
    for header, source in [(b"", MONITOR), (v2("203.0.113.5"), PROXY)]:
        with pytest.raises(paramiko.AuthenticationException):
            log_in(proxied, header, "root", source)
    until(lambda: proxied.metric("skep_connections_ignored_total", kind="health_check") == 3)
    until(lambda: proxied.metric("skep_connections_ignored_total", kind="ignored_source") == 2)
    assert len(proxied.evidence.journal("connection.opened")) == before


def test_many_clients_from_one_private_address_raise_a_warning(proxied):
    for number in range(20):
        with proxied.connect(source=SOURCES[2]) as raw:
            raw.sendall(f"SSH-2.0-client{number % 4}\r\n".encode())
            raw.recv(100)
    assert SOURCES[2] in until(lambda: proxied.events().get("SourceHidden"), "the warning")


def test_forwarding_is_recorded_and_nothing_is_dialled_bound_or_started(hp, marker, canary):
    assert hp.ssh(None, "-W", canary.address, user=marker, input="GET / HTTP/1.0\r\n\r\n").stdout == ""
    session = hp.evidence.sealed(marker)
    assert session.events(
        "forward.requested", kind="direct-tcpip", target=canary.address, data="GET / HTTP/1.0\r\n\r\n"
    )

    with hp.paramiko(user=f"{marker}r") as client:
        client.get_transport().request_port_forward("0.0.0.0", 4444)
        channel = client.get_transport().open_session()
        channel.request_forward_agent(None)
        with pytest.raises(paramiko.SSHException):
            channel.request_x11()
        assert f":{4444:04X} " not in hp.read_listener("net/tcp") + hp.read_listener("net/tcp6")
    other = hp.evidence.sealed(f"{marker}r")
    assert [event["kind"] for event in other.events("forward.requested")] == ["remote", "agent", "x11"]
    assert (session.metadata["pod"], other.metadata["pod"], canary.hits) == (None, None, [])
