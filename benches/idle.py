"""What a Honeypot at its defaults costs the cluster while nobody visits it."""

import time
from collections import Counter
from contextlib import closing

from support import Honeypots, get, lab, until

COUNT, SECONDS = 15, 30
PARTS = {
    "kube-apiserver": "API server",
    "kubelet": "kubelet, containerd and shims",
    "containerd": "kubelet, containerd and shims",
    "containerd-shim": "kubelet, containerd and shims",
    "skep-guest": "Witnesses",
    "skep": "Listener and operator",
}
LISTING = """for p in /proc/[0-9]*; do
  echo "$(cat $p/comm) $(sed 's/.*) //' $p/stat | cut -d' ' -f12,13) $(grep -m1 ^Pss: $p/smaps_rollup | tr -dc 0-9)"
done 2>/dev/null"""


def used() -> tuple[Counter[str], Counter[str]]:
    """Each part's processor time in ms, and its memory in KiB."""
    cpu: Counter[str] = Counter()
    memory: Counter[str] = Counter()
    for words in (line.rsplit(" ", 3) for line in lab("node", "sh", "-c", LISTING).splitlines()):
        if len(words) == 4 and all(word.isdigit() for word in words[1:]):
            part = PARTS.get(words[0], "All else, with the boxes")
            cpu[part] += (int(words[1]) + int(words[2])) * 10
            memory[part] += int(words[3])
    return cpu, memory


def rates() -> tuple[dict[str, float], Counter[str]]:
    """Each part's millicores, and its memory."""
    before, began = used()[0], time.monotonic()
    time.sleep(SECONDS)
    took, (after, memory) = time.monotonic() - began, used()
    return {part: (after[part] - before[part]) / took for part in after}, memory


def idle() -> None:
    until(lambda: not get("honeypots", "-A"), "the other Honeypots to go", 600)
    cpu_before, memory_before = rates()
    with closing(Honeypots()) as honeypots:
        namespace = honeypots.namespace()
        for hp in [honeypots({"ssh": {}}, f"hp{number}", namespace, wait=False) for number in range(COUNT)]:
            until(lambda hp=hp: (hp.status.get("counts") or {}).get("warm") == 2, "its warm pods", 300)
        cpu, memory = rates()
    for part in sorted(cpu):
        millicores, size = cpu[part] - cpu_before.get(part, 0), (memory[part] - memory_before[part]) / 1024
        print(f"| {part} | {millicores / COUNT:.1f} | {size / COUNT:.1f} |", flush=True)


MEASURES = {"idle": idle}


def main(names: list[str]) -> None:
    print("\n| For each idle Honeypot | Millicores | MiB |\n|---|---|---|")
    for name in names:
        MEASURES[name]()
