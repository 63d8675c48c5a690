"""The box as one machine: whatever a visitor asks, and however, the answers agree and none is the node's."""

import json
import os
import platform
import re
import shutil
from pathlib import Path

import pytest

from support import VISITOR, Terminal, lab, output, run
from support.box import CALL_32, polled_image
from support.lab import LAB_DIR, image

KERNEL = "6.1.0-28-amd64"


@pytest.fixture(scope="module", params=["root", "ubuntu"])
def look(server, request):
    """Runs a command that changes nothing, in a visit that the file's tests share."""
    with server.paramiko(user=request.param) as client:
        yield lambda command: output(client, f"PATH=$PATH:/usr/sbin; exec 2>&1; {command}").strip()


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("uname -r; busybox uname -r; cat /proc/sys/kernel/osrelease; ls /lib/modules", rf"({KERNEL}\s*){{4}}"),
        (
            "cat /proc/version /proc/cmdline",
            rf"Linux version {KERNEL} .*Debian.*\nBOOT_IMAGE=/boot/vmlinuz-{KERNEL} root=UUID=.*",
        ),
        (
            "nproc; nproc --all; busybox nproc; grep -c ^processor /proc/cpuinfo; grep -c ^cpu[0-9] /proc/stat",
            r"(12\s*){5}",
        ),
        ("getconf _NPROCESSORS_ONLN; ls -d /sys/devices/system/cpu/cpu[0-9]* | wc -l", r"12\n12"),
        (
            "lscpu | grep -E '^(CPU.s.|Model name|Socket.s.):'",
            r"CPU\(s\): +12\nModel name: +AMD EPYC 7763.*\nSocket\(s\): +1",
        ),
        ("grep Cpus_allowed_list /proc/self/status; taskset -c 10-11 sh -c 'nproc; true'", r".*\t0-11\n2"),
        ("free -g | awk '/Mem/ {print $2}'; busybox free -m | awk '/Mem/ {print $2}'", r"4[67]\n4[78]\d{3}"),
        ("uptime; busybox uptime", r"(.* up \d{2,3} days, .*load average: 0\.\d\d, 0\.\d\d, 0\.\d\d\s*){2}"),
        ("df -hT / /root | tail -n2; busybox df -h / | tail -n1", r"(/dev/sda1 +(ext4 +)?39\d(\.\d)?G .* /\s*){3}"),
        ("stat -fc %T / /sys /sys/fs/cgroup /run", "ext2/ext3\nsysfs\ncgroup2fs\ntmpfs"),
        ("lsblk -nro NAME,SIZE,TYPE,MOUNTPOINT; findmnt -no SOURCE /", r"sda 400G disk \nsda1 400G part /\n/dev/sda1"),
        (
            "cat /proc/1/cgroup /proc/self/cgroup /sys/fs/cgroup/init.scope/memory.max",
            r"0::/init.scope\n0::/user.slice/.*\nmax",
        ),
        ("lspci | grep 3D; nvidia-smi -q | grep 'Product Name'", r".*GA102GL \[A10\]\n.*: NVIDIA A10"),
        ("cat /sys/class/dmi/id/sys_vendor; systemd-detect-virt; systemd-detect-virt -c", "QEMU\nkvm\nnone"),
        (
            "ps -o comm= 1; pgrep -xc 'sshd|cron|nginx|kthreadd'; ps -o user=,args= -C api",
            r"systemd\n5\napp +/opt/billing/api -p 8443",
        ),
        ("ps -o args= -p $PPID $(ps -o ppid= $$)", r"sshd: \w+@pts/0"),
        ("ss -Htln | awk '{print $4}' | grep ^0 | sort", "0.0.0.0:22\n0.0.0.0:80\n0.0.0.0:8443"),
        ("nc -w1 localhost 22 </dev/null; curl -sI localhost | head -n1", r"SSH-2.0-OpenSSH.*\nHTTP/1.1 403.*"),
        (
            "systemctl is-active ssh nginx nosuch; service cron status | grep Active",
            r"active\nactive\ninactive\n +Active: active .* days ago",
        ),
        ("w -h; who; last | head -n1", rf"(\w+ +pts/0 .*{VISITOR}.*\s*){{3}}"),
        ("last | grep -c pts/0; last | grep -c reboot", r"([2-9]|\d\d)\n1"),
        (
            "find /var/log/syslog /var/log/auth.log -mmin -90; find /etc/passwd /etc/hostname /home /boot -maxdepth 0 -mtime -20",
            "/var/log/syslog\n/var/log/auth.log",
        ),
        (
            "ping -c2 -i0.01 localhost | grep transmitted; ping -c1 -W0.1 10.200.0.3 | grep loss",
            r".* 2 received.*\n.* 100% packet loss.*",
        ),
        ("ping nothing.test; echo $?", "ping: nothing.test: Name or service not known\n2"),
        (
            "file -b /usr/bin/sudo /usr/bin/systemctl | cut -d, -f1; dpkg -V sudo passwd 2>&1 | grep bin/",
            r"setuid ELF .*\nELF .*",
        ),
        ("[ $(echo $SSH_CONNECTION | cut -d' ' -f3) = $(hostname -I) ] && echo same", "same"),
    ],
)
def test_a_look(look, command, expected):
    shown = look(command)
    assert re.fullmatch(expected, shown), shown


def test_every_spelling_of_a_path_gets_the_same_file(look):
    script = """
import os
os.chdir("/proc/sys")
handle, folder = os.open("/proc/version", os.O_PATH), os.open("/proc", os.O_DIRECTORY)
paths = ["/proc/version", "//proc/./sys/../version", "../version", "/proc/self/cwd/../version", f"/dev/fd/{handle}"]
paths += ["/proc/thread-self/root/proc/version", "/dev/fd/../../version", f"/proc/self/fd/{folder}/version"]
print(*{open(path).read() for path in paths} | {os.read(os.open("version", 0, dir_fd=folder), 999).decode()})
if os.getuid() == 0:
    os.setuid(1)
print(open("/proc/version").read(), os.uname().release)
"""
    shown = look(f"python3 - <<'END'{script}END")
    assert (shown.count("Linux version"), shown.count(KERNEL)) == (2, 3), shown


def test_calls_and_files_agree_and_the_clocks_run(look):
    script = """
import ctypes, json, os, struct, subprocess, time
info = ctypes.create_string_buffer(112)
ctypes.CDLL(None).sysinfo(info)
kept = open("/proc/uptime", "rb", 0)
first = float(kept.read().split()[0])
time.sleep(1)
kept.seek(0)
field = lambda path, name: next(int(line.split()[1]) for line in open(path) if line.startswith(name))
ages = subprocess.check_output(["ps", "-o", "etimes=", "-p", f"1,{os.getpid()}"]).split()
print(json.dumps({
    "uptimes": [first, struct.unpack_from("l", info)[0], time.time() - field("/proc/stat", "btime"), int(ages[0])],
    "passed": float(kept.read().split()[0]) - first,
    "age": int(ages[1]),
    "memory": [struct.unpack_from("L", info, 32)[0], field("/proc/meminfo", "MemTotal") * 1024],
}))
"""
    found = json.loads(look(f"python3 - <<'END'{script}END"))
    assert max(found["uptimes"]) - min(found["uptimes"]) < 60 < min(found["uptimes"]) / 20_000
    assert 0 < found["passed"] < 60
    assert found["age"] < 60
    assert len(set(found["memory"])) == 1


def test_nothing_that_can_be_read_names_the_node_or_the_cluster(look, server):
    files = "$(find /proc -maxdepth 3 -type f -path '/proc/[a-z]*' ! -name 'k*' ! -path '*/net/*') /proc/sys/kernel/*"
    own = "/proc/{1,self}/{mounts,mountinfo,mountstats,cgroup,cpuset,environ,status,sched,cmdline,attr/current}"
    script = f"cat {files} {own} /etc/mtab /etc/hosts; grep -r . /sys; ls -a / /run /dev; dmesg; df -a; ps aux; ls -l /proc/1/"
    shown = look(f"{{ {script}; }} | tr -cd '[:print:]\\n'").lower()
    assert KERNEL in shown
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    for word in [os.uname().release, boot, str(LAB_DIR), "kube", "containerd", "overlay", "termination", "skep"]:
        assert word.lower() not in shown, shown[shown.index(word.lower()) - 200 :][:400]
    naming = look("grep -rlai -e skep -e witness /usr/bin /usr/lib/systemd /etc /run 2>/dev/null")
    # A password's hash may spell any short word, so these two are searched without their hashes.
    assert set(naming.splitlines()) <= {"/etc/shadow", "/etc/shadow-"}
    accounts = look("cut -d: -f1,3- /etc/shadow /etc/shadow- 2>/dev/null").lower()
    assert ("root:" in accounts) == (look("whoami") == "root")
    assert "skep" not in accounts and "witness" not in accounts


def test_none_of_it_is_the_visitors_and_each_visit_finds_the_same_machine(hp, marker):
    script = (
        f"uname -a; nproc; uptime -s | cut -c-10; cat /etc/machine-id /proc/partitions; free | cut -c-20 # {marker}"
    )
    first = hp.ssh(script).stdout
    assert "Debian 6.1." in first
    assert hp.ssh(script, user="other").stdout == first
    session = hp.evidence.sealed(marker)
    assert session.changes == {}
    assert {event["argv"][0] for event in session.events("process.started")} == {
        "bash",
        "uname",
        "nproc",
        "uptime",
        "cut",
        "cat",
        "free",
    }
    assert not session.events("process.running") + session.events("evidence.gap") + session.events("file.captured")
    assert not any(session.metadata["indicators"].values())


def test_programs_that_size_themselves_run_within_the_real_limits(server):
    script = """
        cat >go; chmod +x go; ./go; seq 300000 | sort -R | xz -T0 | xz -d | wc -l; seq 48 | xargs -P$(nproc) -n1 true
        python3 -c 'from multiprocessing import Pool; print(sum(Pool().map(abs, range(100))))'; top -bn2 -d.2 | grep -c ^%Cpu"""
    with open(shutil.which("go-ssh"), "rb") as program:
        assert server.ssh(script, input=program.read(), text=False).stdout.split() == [b"12", b"300000", b"4950", b"2"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the test's machine code is x86's")
def test_32_bit_programs_find_the_same_machine(server):
    script = f"""{CALL_32}
call(b"", 122, at); print(page[64 + 130 : 64 + 195].rstrip(b"\\0").decode())
call(b"", 116, at); print(struct.unpack_from("<I", page, 64 + 16)[0] * struct.unpack_from("<I", page, 64 + 52)[0] >> 30)
call(b"/\\0", 268, at, 84, at + 8); print(struct.unpack_from("<Q", page, 64 + 16)[0] * 4096 >> 30)
"""
    assert server.ssh("python3", input=script).stdout.split() == [KERNEL, "47", "392"]


def test_opens_under_a_storm_of_signals_get_the_right_file_and_leak_nothing(server):
    script = """
import ctypes, os, signal
libc, before, seen = ctypes.CDLL(None), os.listdir("/proc/self/fd"), set()
signal.signal(signal.SIGALRM, lambda *_: None)
signal.siginterrupt(signal.SIGALRM, False)
signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
for path in [b"/proc/sys/kernel/osrelease", b"/etc/debian_version"] * 3000:
    fd = libc.open(path, 0)
    seen.add((path, os.read(fd, 99), os.uname().release))
    os.close(fd)
signal.setitimer(signal.ITIMER_REAL, 0)
print(len(seen), os.listdir("/proc/self/fd") == before, *{row[2] for row in seen})
"""
    assert server.ssh("python3", input=script).stdout.split() == ["2", "True", KERNEL]


def test_what_root_sets_shows_and_is_recorded(server, marker):
    script = f"""
        touch a; chattr +i a; lsattr a; rm -f a; echo x >>a; chattr -i a; rm a && echo gone
        sed -i '$a # {marker}' /etc/hosts /var/log/auth.log; hostname new; hostname; uname -n; cat /proc/sys/kernel/hostname
        sysctl -qw vm.nr_hugepages=128; cat /proc/sys/vm/nr_hugepages; dmidecode -s system-manufacturer
        iptables -A INPUT -p tcp --dport 23 -j DROP; iptables -S INPUT; iptables -F; iptables -nL | grep -c DROP
        ss -Htlnp sport 22 | grep -o '"sshd"'; ping -c1 -W0.1 10.200.0.3 >/dev/null; true"""
    done = server.ssh(script)
    assert done.stdout.splitlines() == [
        *("----i---------e------- a", "gone", "new", "new", "new", "128", "QEMU"),
        *("-P INPUT ACCEPT", "-A INPUT -p tcp --dport 23 -j DROP", "0", '"sshd"'),
    ]
    assert done.stderr.count("Operation not permitted") == 2
    session = server.evidence.sealed(marker)
    assert [(event["path"], event["flags"]) for event in session.events("file.flagged")] == [
        ("/root/a", "i"),
        ("/root/a", ""),
    ]
    assert f"+# {marker}" in session.changes["/etc/hosts"]["diff"]
    assert session.events("network.attempted", target="10.200.0.3:1025")
    assert session.metadata["indicators"]["addresses"] == ["10.200.0.3"]


def test_a_process_cannot_hide_under_a_tools_name(server, marker):
    name = "/usr/lib/systemd/systemd-executor"
    server.ssh(f"(exec -a {name} sleep 4321) >/dev/null 2>&1 & until pgrep -x sleep; do :; done # {marker}")
    assert [event["argv"] for event in server.evidence.sealed(marker).events("process.running")] == [[name, "4321"]]


def test_jobs_and_units_that_a_visitor_installs_run_and_no_others(server, marker):
    unit = f"[Service]\nUser=daemon\nRestart=always\nExecStart=/bin/sh -c 'id -un >>/tmp/{marker}; exec sleep 4321'\n"
    script = f"""
        echo '* * * * * id -un >/tmp/cron' | su guest -c 'crontab -'
        cat >/etc/systemd/system/up.service; systemctl daemon-reload; systemctl enable --now up; systemctl is-enabled up
        until pkill -x sleep; do :; done; until [ $(wc -l </tmp/{marker}) = 2 ]; do sleep .1; done; cat /tmp/{marker}
        systemctl is-active up; systemctl stop up nginx; systemctl is-active up nginx; pgrep -xc 'sleep|nginx'
        systemctl restart cron nginx; pgrep -xc 'cron|nginx'; until [ -s /tmp/cron ]; do sleep .2; done; cat /tmp/cron"""
    shown = server.ssh(script, input=unit + "[Install]\nWantedBy=multi-user.target\n").stdout
    assert shown.split() == ["enabled", "daemon", "daemon", "active", "inactive", "inactive", "0", "2", "guest"]
    session = server.evidence.sealed(marker)
    assert session.events("process.started", argv=["/bin/sh", "-c", "id -un >/tmp/cron"])
    assert session.events("process.started", argv=["sleep", "4321"], uid=1)
    assert "/tmp/owners" not in session.changes
    assert not session.events("bait.read") + session.events("process.running")


def test_the_services_say_nothing_to_the_node(server):
    with server.paramiko() as client:
        address = output(client, "nc -w1 $(hostname -I) 22 </dev/null | grep -q SSH && hostname -I").strip()
        assert address
        assert lab("node", "bash", "-c", f"cat </dev/tcp/{address}/22") == ""


def test_a_made_up_file_can_be_copied(server):
    script = (
        "cp /proc/version /usr/bin/passwd .; cat version; cmp passwd /usr/bin/passwd && tar cf x.tar -C /usr/bin su"
    )
    assert KERNEL in server.ssh(script).stdout


def test_the_terminal_shows_no_hook_and_still_reports_each_line(server, marker):
    lines = [
        'echo "[${PS0-}${PROMPT_COMMAND-}]" $HISTFILE $-',
        '(echo "[$PS0]"); env | grep -c PROMPT; trap; declare -F; alias | grep -c quit',
        "set | grep -cE 'PS[0]|PROMPT_COMMAN[D]|^_[_]|qui[t]|033]7'",
        "set -- a b; echo $2; false",
    ]
    with server.paramiko(user=marker) as client:
        terminal = Terminal(client, width=200, term="dumb")
        terminal.expect()
        shown = [terminal.type(f"{line}\r").split("\r\n")[1:-1] for line in lines]
        terminal.leave()
    assert shown == [[f"[] /home/{marker}/.bash_history himBHs"], ["[]", "0", "0"], ["0"], ["b"]]
    session = server.evidence.sealed(marker)
    finished = [
        (event["command"], event["exit_code"], "inferred" in event) for event in session.events("command.finished")
    ]
    assert finished[:4] == [(line, code, False) for line, code in zip(lines, [0, 1, 1, 1], strict=True)]
    assert session.changes == {}


def test_other_images_and_the_disguise_turned_off(honeypots, marker):
    sandboxes = [{"image": image("busybox")}, {"image": polled_image("sandbox")}, {"machine": {"enabled": False}}]
    bare, polled, plain = (honeypots({"ssh": {}, "sandbox": {**it, "warm": 1}}, wait=False) for it in sandboxes)
    script = f"uname -r; echo hunter2 | sudo -S id -u; ps ax | grep -c [s]shd; df / | grep -c sda1; true # {marker}"
    release, *rest = bare.wait_ready().ssh(script, user="admin").stdout.split()
    assert (release[:6], rest[0], int(rest[1]) > 0, rest[2]) == ("6.1.0-", "0", True, "1")
    assert bare.evidence.sealed(marker).changes == {}
    for hp, gaps in [(polled, 1), (plain, 0)]:
        assert hp.wait_ready().ssh(script, user="admin").stdout.split() == [os.uname().release, "0", "0", "0"]
        session = hp.evidence.sealed(marker)
        assert len(session.events("evidence.gap", reason="undisguised")) == gaps
        assert session.events("privilege.requested", password="hunter2", granted=True)
    assert (
        plain.ssh("cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/*/memory.limit_in_bytes; true").stdout == f"{2**28}\n"
    )
    assert plain.ssh("grep -ci skep /usr/lib/systemd/systemd-executor; true").stdout == "0\n"


@pytest.mark.parametrize(
    ("sandbox", "cause"),
    [
        ({"machine": {"cpus": 0}}, "machine.cpus"),
        ({"machine": {"cpus": 300}}, "maxProcesses must be above machine.cpus"),
        ({"machine": {"memory": "48"}}, "from 128Mi to 64Ti"),
        ({"machine": {"memory": 48}}, "from 128Mi to 64Ti"),
        ({"machine": {"memory": "48GB"}}, "from 128Mi to 64Ti"),
        ({"machine": {"disk": "400Mi"}}, "from 2Gi"),
        ({"machine": {"kernel": "Linux 6.1"}}, "as uname -r prints it"),
        ({"machine": {"cpuModel": "a\nb"}}, "machine.cpuModel"),
        ({"machine": {"services": [{"name": "a", "ports": [70000]}]}}, "ports"),
        ({"users": [{"name": "a", "uid": 0}]}, "root has the uid 0"),
        ({"users": [{"name": "a", "uid": 1001}, {"name": "b", "uid": 1001}]}, "the same uid"),
        ({"users": [{"name": "a:0"}]}, "users[0].name"),
        ({"users": [{"name": "a", "home": "/home/../etc"}]}, "users[0].home"),
        ({"users": [{"name": "a", "sudo": "yes"}]}, "NoPassword"),
        ({"remember": "1 hour"}, "a duration"),
    ],
)
def test_an_impossible_description_is_refused_with_its_cause(hp, sandbox, cause):
    manifest = json.dumps(hp.manifest({"ssh": {}, "sandbox": sandbox}))
    assert cause in run("kubectl", "create", "--dry-run=server", "-f", "-", input=manifest, check=False).stderr


def test_an_owner_that_no_image_has_is_named_in_a_condition(honeypots):
    hp = honeypots({"ssh": {}, "sandbox": {"files": [{"path": "/a", "owner": "nosuch"}]}}, wait=False)
    assert "its owner nosuch is neither in sandbox.users" in hp.wait("Ready", "False", "SandboxFailed")["message"]
