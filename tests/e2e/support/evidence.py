"""Reads a Honeypot's evidence straight from its volume."""

import json
import re
from pathlib import Path

from .lab import until


def lines(path):
    """The whole lines of a JSON Lines file, parsed."""
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]] if path.exists() else []


def of_type(events, event_type=None, **fields):
    """Those events that have this type and these fields."""
    wanted = {**fields, "event_type": event_type} if event_type else fields
    return [event for event in events if all(event.get(key) == value for key, value in wanted.items())]


class Session:
    """One session's folder. Every read is fresh."""

    def __init__(self, path: Path):
        self.path = path
        self.id = path.name

    def __repr__(self):
        return f"Session({self.id})"

    def events(self, event_type=None, **fields):
        return of_type(lines(self.path / "events.jsonl"), event_type, **fields)

    @property
    def is_sealed(self):
        return (self.path / "seal.json").exists()

    @property
    def metadata(self):
        return json.loads((self.path / "metadata.json").read_text())

    @property
    def transcript(self):
        return (self.path / "transcript.txt").read_text()

    @property
    def recording(self):
        return lines(self.path / "recording.jsonl")

    @property
    def changes(self):
        """The final comparison, by path."""
        return {change["path"]: change for change in json.loads((self.path / "changes.json").read_text())["changes"]}


class Evidence:
    """The volume at `path`."""

    def __init__(self, path: Path):
        self.path = path

    def journal(self, event_type=None, **fields):
        """As in `journal("login.refused", username="root")`."""
        events = [event for file in sorted(self.path.glob("journal/*.jsonl")) for event in lines(file)]
        return of_type(events, event_type, **fields)

    def sessions(self, mentioning=""):
        """Open and sealed sessions, oldest first, whose events.jsonl has this text (as JSON writes it)."""
        assert not re.fullmatch("[0-9a-f]{1,11}", mentioning), f"a random ID or hash may hold {mentioning!r} too"
        files = [
            file for file in self.path.glob("sessions/*/*/events.jsonl") if mentioning.encode() in file.read_bytes()
        ]
        return [Session(file.parent) for file in sorted(files, key=lambda file: [e["time"] for e in lines(file)[:1]])]

    def sealed(self, mentioning="", timeout=90):
        """Waits until the newest session that mentions this, a word of a command or a user name, is sealed."""

        def newest():
            return next((session for session in self.sessions(mentioning)[-1:] if session.is_sealed), None)

        return until(newest, f"a sealed session that mentions {mentioning!r}", timeout, interval=0.1)

    def file(self, sha256):
        """A capture's content."""
        return (self.path / "files" / sha256).read_bytes()
