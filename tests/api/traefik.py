#!/usr/bin/env python3
"""Traefik routes requests to a job through a rollout with steps, and none fails. Run it under with-server."""

import collections
import json
import os
import pathlib
import socket
import subprocess
import tempfile
import threading
import time
import urllib.error
import urllib.request

JOB = r"""
variable "server" {}
variable "release" {}

job "shop" {
  group "web" {
    count          = 3
    shutdown_delay = "3s"

    update {
      max_surge        = 2
      min_healthy_time = "500ms"
      step { percent = 33 }
      step { approval = true }
    }

    network {
      port "http" {}
    }

    service {
      name     = "shop"
      provider = "nomad"
      port     = "http"
      tags     = ["traefik.enable=true", "traefik.http.routers.shop.rule=PathPrefix(`/`)"]

      check {
        type     = "http"
        path     = "/"
        interval = "1s"
        timeout  = "1s"
      }
    }

    task "server" {
      driver = "raw_exec"
      config {
        # It listens only after a while, so being listed too soon would show.
        command = "/bin/sh"
        args    = ["-c", "sleep 1; exec \"$0\" $NOMAD_PORT_http $1 200", var.server, var.release]
      }
    }
  }
}
"""
ADDRESS = os.environ["NOMAD_ADDR"]
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def api(path, body=None):
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(f"{ADDRESS}/v1/{path}", data, {"X-Nomad-Token": os.environ["NOMAD_TOKEN"]})
    try:
        return json.load(OPENER.open(request, timeout=60))
    except urllib.error.HTTPError as error:
        raise AssertionError(f"{path}: {error.read()}") from None


def submit(release):
    server = json.dumps(str(pathlib.Path("target/demo-server").resolve()))
    job = api("jobs/parse", {"JobHCL": JOB, "Variables": f'server = {server}\nrelease = "{release}"'})
    api("jobs", {"Job": job})


def eventually(what, holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline, f"waited in vain until {what}"
        time.sleep(0.05)


def has_succeeded(version):
    deployment = api("job/shop/deployment")
    return deployment and (deployment["JobVersion"], deployment["Status"]) == (version, "successful")


def release_at(port):
    try:
        return OPENER.open(f"http://127.0.0.1:{port}/", timeout=30).read().split()[1].decode()
    except (urllib.error.URLError, OSError) as error:
        return f"failure: {error}"


def roll_out_under_requests(port):
    submit("one")
    eventually("the first release is out", lambda: has_succeeded(0))
    eventually("Traefik has found it", lambda: release_at(port) == "one")

    answers, done = collections.Counter(), threading.Event()

    def load():
        while not done.wait(0.01):
            answers[release_at(port)] += 1

    loader = threading.Thread(target=load)
    loader.start()
    try:
        submit("two")
        eventually("it awaits approval", lambda: "web: step 2 of 2" in api("job/shop/deployment")["StatusDescription"])
        subprocess.run(["nomad", "deployment", "promote", "-detach", api("job/shop/deployment")["ID"][:8]], check=True)
        eventually("the second release is out", lambda: has_succeeded(1))
        old = "job/shop/allocations?filter=JobVersion==0"
        eventually("the first has stopped", lambda: {it["ClientStatus"] for it in api(old)} == {"complete"})
    finally:
        done.set()
        loader.join()
    print(dict(answers))
    assert set(answers) == {"one", "two"}


def metrics_need_a_token() -> None:
    def scrape(token: str) -> str:
        request = urllib.request.Request(f"{ADDRESS}/metrics", headers={"Authorization": f"Bearer {token}"})
        try:
            return str(OPENER.open(request, timeout=60).read().decode())
        except urllib.error.HTTPError as error:
            return str(error.code)

    assert [scrape(""), scrape("wrong")] == ["403", "403"]
    for name in ["NOMAD_TOKEN", "NOMAD_READ_TOKEN"]:
        assert "\nfleetcore_leading" in scrape(os.environ[name])


def main():
    metrics_need_a_token()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {
        "global": {"checkNewVersion": False, "sendAnonymousUsage": False},
        "entryPoints": {"web": {"address": f"127.0.0.1:{port}"}},
        "providers": {
            "providersThrottleDuration": "100ms",
            "nomad": {
                "watch": True,
                "exposedByDefault": False,
                "endpoint": {"address": ADDRESS, "token": os.environ["NOMAD_READ_TOKEN"]},
            },
        },
    }
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        json.dump(settings, file)
        file.flush()
        environment = {"PATH": os.environ["PATH"]}
        with subprocess.Popen(["traefik", f"--configFile={file.name}"], env=environment) as traefik:
            try:
                roll_out_under_requests(port)
            finally:
                traefik.kill()


main()
