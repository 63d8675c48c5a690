"""Running Ansible's programs against a Honeypot."""

import json
import os

from .honeypot import SSH_OPTIONS
from .lab import VISITOR, run


def ansible(program, hp, home, *args, source=VISITOR, user="ubuntu", **settings):
    """Logs in with the password `pw`. `settings` are further variables, without `ANSIBLE_`."""
    login = {"ansible_port": hp.port, "ansible_user": user, "ansible_password": "pw", "ansible_become_password": "pw"}
    settings = {
        "SSH_ARGS": f"{' '.join(SSH_OPTIONS)} -o BindAddress={source} -o ControlMaster=auto -o ControlPersist=8",
        "SSH_CONTROL_PATH": f"/dev/shm/ansible-{os.urandom(6).hex()}",
        "HOST_KEY_CHECKING": "0",
        "REMOTE_TMP": "/tmp/.ansible",
        **settings,
    }
    environment = os.environ | {"HOME": str(home), "LC_ALL": "C.UTF-8"}
    environment |= {f"ANSIBLE_{name}": value for name, value in settings.items()}
    return run(program, "-i", f"{hp.host},", "-e", json.dumps(login), *args, env=environment)
