"""Typing into a terminal over paramiko, and waiting for what it shows."""

import re

PROMPT = r"[#$] (\x1b\[(6n|K))?$"


class Terminal:
    """A login shell. `seen` is all that it has shown."""

    def __init__(self, client, width=80, height=24, term="xterm"):
        self.channel = client.invoke_shell(term, width, height)
        self.channel.settimeout(60)
        self.seen = ""
        self._read = 0

    def expect(self, pattern=PROMPT):
        """Waits until new output matches, and returns the output up to there."""
        while not (found := re.search(pattern, self.seen[self._read :])):
            data = self.channel.recv(65536)
            assert data, f"closed before {pattern!r}: {self.seen[self._read :]!r}"
            self.seen += data.decode(errors="replace")
        start, self._read = self._read, self._read + found.end()
        return self.seen[start : self._read]

    def type(self, keys, until=r"\n[^\n]*" + PROMPT):
        self.channel.sendall(keys)
        return self.expect(until)

    def leave(self, keys="exit\r"):
        """Returns the exit status."""
        self.channel.sendall(keys)
        while data := self.channel.recv(65536):
            self.seen += data.decode(errors="replace")
        return self.channel.recv_exit_status()


def python(client, script):
    """What a Python script prints in the box."""
    stdin, stdout, _ = client.exec_command("python3 2>&1", timeout=90)
    stdin.write(script)
    stdin.channel.shutdown_write()
    return stdout.read().decode()


def output(client, command):
    """What a command prints, on a further channel of a paramiko client."""
    return client.exec_command(command, timeout=90)[1].read().decode()
