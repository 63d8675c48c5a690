"""Debian's Firefox, driven by Mozilla's Marionette. Playwright needs a build of its own."""

import json
import subprocess
from contextlib import contextmanager

from marionette_driver.marionette import Marionette

from .lab import until

# All but loopback goes to a proxy that is not there, so that Firefox reaches none of its maker's services.
OFFLINE = {"network.proxy.type": 1, "network.dns.disablePrefetch": True, "network.connectivity-service.enabled": False}
OFFLINE |= {f"network.proxy.{scheme}": "127.0.0.1" for scheme in ("http", "ssl")}
OFFLINE |= {f"network.proxy.{scheme}_port": 9 for scheme in ("http", "ssl")}
OFFLINE |= {"network.proxy.failover_direct": False, "network.proxy.allow_bypass": False, "network.dns.disabled": True}


@contextmanager
def firefox(profile):
    preferences = OFFLINE | {"marionette.port": 0}
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in preferences.items())
    (profile / "user.js").write_text("".join(lines))
    argv = ["firefox-esr", "--headless", "--marionette", "--profile", profile, "--width=1360", "--height=900"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(argv, env={"HOME": str(profile), "PATH": "/usr/bin"}, **quiet) as process:
        try:
            told = profile / "MarionetteActivePort"
            port = int(until(lambda: told.exists() and told.read_text(), "Firefox to listen"))
            driver = Marionette("127.0.0.1", port)
            driver.start_session()
            driver.timeout.implicit = 60
            yield driver
            driver.delete_session()
        finally:
            process.terminate()
