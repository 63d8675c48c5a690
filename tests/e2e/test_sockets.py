"""The kernel denies a visitor every socket that the proof does not cover, and a pod has no way out that is not reported."""

import json
import platform
import subprocess
import sys
from contextlib import contextmanager

import pytest

import support
from support import get, kubectl, lab, output, until
from support.box import CALL_32, polled_image
from support.lab import pid_on_node

# Prints its port, and then each address that connects.
SERVER = """
import socket
server = socket.create_server(("::", 0), family=socket.AF_INET6)
print(server.getsockname()[1], flush=True)
while True:
    print(server.accept()[1][0], flush=True)
"""
# Prints the name of the error that `action` gives.
TRIED = """
import errno, os, socket
def tried(action, *args):
    try: action(*args); return "worked"
    except OSError as error: return errno.errorcode[error.errno]
"""
CNI = "/run/cni-conf/10-lab.conflist"


@pytest.fixture(scope="module")
def both(module_honeypots):
    sandboxes = {"held": {"warm": 1}, "polled": {"warm": 1, "image": polled_image("sandbox")}}
    made = {name: module_honeypots({"ssh": {}, "sandbox": sandbox}, wait=False) for name, sandbox in sandboxes.items()}
    return {name: hp.wait_ready() for name, hp in made.items()}


@contextmanager
def visit(hp, marker):
    """A function that runs Python in the visitor's box, and the box's pod."""
    with hp.paramiko() as client:
        output(client, f"true # {marker}")
        pod = get("-n", hp.sandbox_namespace, "pod", hp.evidence.sessions(marker)[0].metadata["pod"])
        yield lambda script: support.python(client, script).split(), pod


@contextmanager
def server_on_node():
    argv = ["nsenter", "--net=/run/netns/lab-node", sys.executable, "-c", SERVER]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server, int(server.stdout.readline())
        finally:
            server.kill()


def nodes_link_local_address(pod):
    [route] = json.loads(lab("node", "ip", "-j", "route", "get", pod["status"]["podIP"]))
    [link] = json.loads(lab("node", "ip", "-j", "-6", "address", "show", "dev", route["dev"], "scope", "link"))
    return link["addr_info"][0]["local"]


@pytest.mark.parametrize("mode", ["held", "polled"])
def test_the_nodes_link_local_address_is_out_of_reach_although_no_policy_covers_it(both, marker, mode):
    hp = both[mode]
    with visit(hp, marker) as (python, pod), server_on_node() as (server, port):
        address = f"{nodes_link_local_address(pod)}%eth0"
        script = f"{TRIED}\nos.setuid(1000)\nprint(tried(socket.create_connection, ({address!r}, {port}), 3))"
        # `kubectl exec` goes round the filters, and shows that the way is there.
        unfiltered = ["-n", hp.sandbox_namespace, "exec", pod["metadata"]["name"], "-c", "box", "--", "python3", "-c"]
        until(lambda: kubectl(*unfiltered, script) == "worked\n", "the link to be usable")
        assert server.stdout.readline().startswith("fe80:")
        assert python(script) == ["EAFNOSUPPORT"]
        server.kill()
        assert server.stdout.read() == ""
    assert hp.condition("Contained")["status"] == "True"


@pytest.mark.parametrize("mode", ["held", "polled"])
def test_only_local_sockets_and_tcp_and_udp_over_ipv4_can_be_made(both, marker, mode):
    script = f"""{TRIED}
for family in range(1, 46):
    for kind, protocol in [(1, 0), (2, 0), (3, 0), (5, 0), (1, 132), (1, 262), (2, 136)]:
        if family not in (1, 16) and tried(socket.socket, family, kind, protocol) == "worked":
            print(f"{{family}},{{kind}},{{protocol}}")
print(tried(socket.socketpair), tried(socket.if_nameindex))
"""
    with visit(both[mode], marker) as (python, _):
        assert python(script) == ["2,1,0", "2,2,0", "worked", "worked"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the test's machine code is x86's")
@pytest.mark.parametrize(("mode", "by_socketcall"), [("held", ["2", "b'hi'"]), ("polled", ["-97", "-97"])])
def test_32_bit_calls_get_no_other_sockets(both, marker, mode, by_socketcall):
    script = f"""{CALL_32}
import os, socket
def socketcall(number, *arguments): return call(struct.pack("<4I", *arguments), 102, number, at)
def family(fd): return fd if fd < 0 else int(socket.socket(fileno=fd).family)
print(family(call(b"", 359, 10, 1, 0)), family(socketcall(1, 10, 1, 0, 0)), family(call(b"", 359, 2, 1, 0)))
print(family(socketcall(1, 2, 1, 0, 0)))
if (failed := socketcall(8, 1, 1, 0, at + 32)): print(failed)
else:
    one, other = struct.unpack("<2i", page[96:104])
    os.write(one, b"hi"); print(os.read(other, 2))
os.setuid(1000)
print(socketcall(1, 10, 1, 0, 0) < 0)
"""
    with visit(both[mode], marker) as (python, _):
        assert python(script) == ["-97", "-97", "2", *by_socketcall, "True"]


def test_a_connect_or_send_that_init_cannot_read_is_refused_and_on_record(both, marker, canary):
    script = f"""{TRIED}
os.setuid(1000)
target, tcp, udp = ("{canary.host}", {canary.port}), socket.socket(), socket.socket(type=socket.SOCK_DGRAM)
tcp.settimeout(3)
print(tcp.connect_ex(target), tried(udp.sendto, b"x", target), tried(udp.sendmsg, [b"x"], [], 0, target))
"""
    with visit(both["held"], marker) as (python, _):
        assert python(script) == ["111", "ECONNREFUSED", "ECONNREFUSED"]
    assert len(both["held"].evidence.sealed(marker).events("evidence.gap", reason="unreadable")) == 1
    assert canary.hits == []


def test_the_names_that_apt_looks_up_are_on_record(both, marker):
    source = "echo 'deb http://packages.test/debian stable main' >/tmp/a.list"
    update = "apt-get update -o Dir::Etc::SourceList=/tmp/a.list -o Dir::Etc::SourceParts=- -o Acquire::Retries=0"
    both["held"].ssh(f"{source}; {update}; : {marker}", check=False)
    session = both["held"].evidence.sealed(marker)
    assert session.events("network.attempted", target="packages.test")
    assert not session.events("evidence.gap")


def test_a_visit_ends_when_its_pod_gains_an_address(both, marker):
    hp = both["held"]
    with visit(hp, marker) as (_, pod):
        pid = pid_on_node(pod)
        lab("node", "nsenter", "--net", "--target", pid, "ip", "address", "add", "10.245.0.9/32", "dev", "eth0")
        assert hp.evidence.sealed(marker, timeout=30).metadata["end_reason"] == "not_contained"
    hp.wait_ready()


@pytest.mark.disruptive
def test_a_plugin_that_gives_pods_a_second_address_is_found_out(honeypots):
    usual = lab("node", "cat", CNI)
    plugins = json.loads(usual)
    ipam = plugins["plugins"][0]["ipam"]
    ipam["ranges"] = [[{"subnet": ipam.pop("subnet")}], [{"subnet": "10.245.0.0/16"}]]
    hp = honeypots({"ssh": {}, "sandbox": {"warm": 0}})
    try:
        lab("node", "tee", CNI, input=json.dumps(plugins))
        until(lambda: hp.try_ssh("true").returncode == 254, "a shell to be refused")
        assert "does not report" in hp.wait("Contained", "False", "UnreportedNetwork")["message"]
    finally:
        lab("node", "tee", CNI, input=usual)
    assert hp.wait_ready().ssh("echo back").stdout == "back\n"
