"""Reading objects straight from the API server. Tests poll, and a kubectl takes a fifth of a second of CPU."""

import argparse
import base64
import json
import ssl
from contextlib import closing
from functools import cache
from http.client import HTTPSConnection
from urllib.parse import urlencode, urlsplit

from .lab import kubectl, until

WORDS = argparse.ArgumentParser("get")
WORDS.add_argument("kind")
WORDS.add_argument("name", nargs="?", default="")
WORDS.add_argument("-n", dest="namespace", default="default")
WORDS.add_argument("-A", dest="namespace", action="store_const", const=None)
WORDS.add_argument("-l", dest="labels", default="")
WORDS.add_argument("--field-selector", dest="fields", default="")


@cache
def server():
    """The API server's address, a TLS context that trusts it, and the administrator's headers."""
    config = json.loads(kubectl("config", "view", "--raw", "--minify", "-o", "json"))
    cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
    trust = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
    return urlsplit(cluster["server"]).netloc, trust, {"Authorization": f"Bearer {user['token']}"}


@cache
def resource(kind):
    known = json.loads(kubectl("api-resources", "-o", "json"))["resources"]
    return next(it for it in known if kind in (it["name"], it["singularName"], *it.get("shortNames", [])))


def ask(path):
    """The status and the body, or None if the server asks for a retry, as it does while it starts."""
    address, trust, headers = server()
    with closing(HTTPSConnection(address, context=trust, timeout=120)) as connection:
        connection.request("GET", path, headers=headers)
        answer = connection.getresponse()
        return None if answer.getheader("Retry-After") else (answer.status, answer.read())


def get(*words):
    """Takes the words of `kubectl get`. Gives an object, the list of items for a kind, or None if there is none."""
    asked = WORDS.parse_args(words)
    kind = resource(asked.kind)
    parts = ["apis", kind["group"], kind["version"]] if kind.get("group") else ["api", kind["version"]]
    if kind["namespaced"] and asked.namespace:
        parts += ["namespaces", asked.namespace]
    path = "/".join([*parts, kind["name"], asked.name]).rstrip("/")
    query = urlencode({"labelSelector": asked.labels, "fieldSelector": asked.fields})
    status, text = until(lambda: ask(f"/{path}?{query}"), "the API server to have time", interval=1)
    if status == 404:
        return None
    assert status == 200, f"{path} gave {status}: {text}"
    found = json.loads(text)
    if asked.name:
        return found
    return [{"apiVersion": found["apiVersion"], "kind": kind["kind"], **item} for item in found["items"]] or None
