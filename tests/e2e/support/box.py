"""Scripts and images for looking at what a box lets a visitor do."""

import sys
import tarfile
import tempfile
from pathlib import Path

from .lab import LAB_DIR, ROOT, image, lab, run

# Makes one system call through the 32-bit entry, with `data` below 4 GiB; `at` is its address.
CALL_32 = """
import ctypes, mmap, struct
page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x40, 7)
code = ctypes.addressof(ctypes.c_char.from_buffer(page))
at = code + 64
def call(data, *registers):
    loads = b"".join(struct.pack("<BI", *load) for load in zip(b"\\xb8\\xbb\\xb9\\xba", registers))
    page.seek(0)
    page.write((b"\\x53" + loads + b"\\xcd\\x80\\x5b\\xc3").ljust(64) + data)
    return ctypes.CFUNCTYPE(ctypes.c_int)(code)()
"""


def polled_image(base, *options):
    """One of the lab's images, with the holding of system calls turned off."""
    tag = image(base).split(":")[1]
    name = f"lab.local/polled-{base}-{len(options)}:{tag}"
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as folder,
        tarfile.open(LAB_DIR / f"images/{base}-{tag}.tar") as archive,
    ):
        layer, built = Path(folder, "layer.tar"), Path(folder, "image.tar")
        layer.write_bytes(archive.extractfile("layer.tar").read())
        argv = [ROOT / "deploy/lab/image.py", *options, "--env", "SKEP_SECCOMP=off", name, layer]
        built.write_bytes(run(sys.executable, *argv, text=False).stdout)
        lab("import", name, built)
    return name
