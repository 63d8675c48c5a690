"""OpenSSH's programs for files."""

from .honeypot import SSH_OPTIONS
from .lab import SOURCES, run


def tool(hp, name, *args, user="root", source=SOURCES[0], **options):
    """Runs scp or sftp; `hp:` in an argument names the Honeypot."""
    login = ["-P", hp.port, "-o", f"BindAddress={source}", "-o", "BatchMode=no", *SSH_OPTIONS]
    args = [str(arg).replace("hp:", f"{user}@{hp.host}:") for arg in args]
    return run("sshpass", "-p", "hunter2", name, *login, *args, **options)
