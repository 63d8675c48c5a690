"""Running the reading commands as an owner does: in the background, or on a terminal."""

import fcntl
import json
import os
import pty
import signal
import struct
import subprocess
import tempfile
import termios
from contextlib import contextmanager, suppress
from pathlib import Path

import jsonschema

from .evidence import lines
from .lab import ROOT, until

FIXTURE = ROOT / "tests/fixtures/format-1"


@contextmanager
def background(*args, ready):
    """Runs `skep ARGS` until it has said `ready`, gives a function for its output so far, and ends it by Ctrl-C."""
    with tempfile.TemporaryDirectory() as folder:
        out, err = Path(folder, "out"), Path(folder, "err")
        with out.open("w") as stdout, err.open("w") as stderr:
            process = subprocess.Popen(["skep", *map(str, args)], stdout=stdout, stderr=stderr)
        try:
            until(lambda: ready in err.read_text() or process.poll() is not None, f"skep to say {ready!r}", 200, 0.05)
            assert process.poll() is None, err.read_text()
            yield out.read_text
        finally:
            process.send_signal(signal.SIGINT)
            process.wait(60)
        assert process.returncode == 0, err.read_text()


@contextmanager
def ui(*source):
    with background("ui", *source, "--port", 0, ready="Open that") as output:
        yield output().strip()


def on_terminal(*args, **environment):
    """All that `skep ARGS` writes to a terminal."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 160, 0, 0))
    environment = {**os.environ, "TERM": "xterm-256color", "NO_COLOR": "", **environment}
    environment = {name: value for name, value in environment.items() if value}
    with subprocess.Popen(["skep", *map(str, args)], stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        written = b""
        with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while data := terminal.read(65536):
                written += data
    assert process.returncode == 0, written
    return written.decode()


def schema(name):
    return json.loads((ROOT / f"docs/schema/{name}.json").read_text())


def check_against_schemas(store):
    """Validates every document and every shape of event, allowing no field that the schemas lack. Returns the event types met."""

    def check(name, values):
        validator = jsonschema.Draft202012Validator({**schema(name), "unevaluatedProperties": False})
        assert values, f"no {name} to check"
        for value in values:
            validator.validate(value)

    events = [
        line for pattern in ["journal/*", "sessions/*/*/events.jsonl"] for p in store.glob(pattern) for line in lines(p)
    ]
    shapes = {(event["event_type"], event.get("reason"), event.get("via"), *event): event for event in events}
    check("event", shapes.values())
    check("recording", [frame for path in store.glob("sessions/*/*/recording.jsonl") for frame in lines(path)])
    for name in ["metadata", "changes", "seal"]:
        check(name, [json.loads(path.read_text()) for path in store.glob(f"sessions/*/*/{name}.json")])
    return {event["event_type"] for event in events}
