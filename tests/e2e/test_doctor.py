"""`skep doctor` says whether the cluster can run a Honeypot, and leaves nothing behind."""

import json

import pytest

from support import get, policies, skep


def doctor(*options):
    """Its status, and each check as (outcome, message)."""
    done = skep("doctor", "-o", "json", *options, check=False, timeout=240)
    assert not get("namespaces", "-l", "skep.dev/doctor")
    return done.returncode, {row["check"]: (row["outcome"], row["message"]) for row in json.loads(done.stdout)}


def test_the_lab_passes_every_check():
    status, checks = doctor()
    names = {"version", "storage class", "podPidsLimit", "images", "policy enforcement", "node access"}
    assert {name: outcome for name, (outcome, _) in checks.items()} == dict.fromkeys(
        names | {"seccomp notification"}, "ok"
    )
    assert status == 0


def test_a_missing_image_and_class_are_named():
    status, checks = doctor("--sandbox-image=127.0.0.1:1/absent:1", "--storage-class=fast")
    assert status == 1 and checks["policy enforcement"][0] == "unknown"
    assert checks["images"][0] == "failed" and "127.0.0.1:1/absent:1 cannot be pulled" in checks["images"][1]
    assert checks["storage class"][0] == "failed" and "local" in checks["storage class"][1]


@pytest.mark.disruptive
def test_a_plugin_that_leaves_the_node_open_is_found_out():
    with policies("node-open"):
        status, checks = doctor()
    assert status == 1 and checks["policy enforcement"][0] == "ok"
    assert checks["node access"][0] == "failed" and "allowNodeAccess" in checks["node access"][1]
