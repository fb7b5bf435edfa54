"""Starts a real Nomad agent in isolation, and calls its HTTP API."""

import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from typing import Any, Self

Json = dict[str, Any]

NOBODY = 65534
HTTP_PORT = 24646


def isolate() -> None:
    """Re-execute this process in a new network namespace that has only loopback."""
    if not os.environ.get("NOMAD_PEER_ISOLATED"):
        os.environ["NOMAD_PEER_ISOLATED"] = "1"
        os.execvp("unshare", ["unshare", "-n", sys.executable, *sys.argv])
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("refusing to run: this network namespace has more than loopback")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status, self.message = status, message


_local = threading.local()


def connect(port: int) -> None:
    """Direct this thread's calls to the agent on that port."""
    _local.port, _local.conn = port, None


def api(path: str, body: Json | None = None, method: str | None = None) -> Any:
    """Call the HTTP API over this thread's keep-alive connection."""
    if getattr(_local, "conn", None) is None:
        _local.conn = http.client.HTTPConnection("127.0.0.1", getattr(_local, "port", HTTP_PORT), timeout=120)
    try:
        _local.conn.request(
            method or ("GET" if body is None else "PUT"),
            "/v1/" + path,
            None if body is None else json.dumps(body).encode(),
        )
        response = _local.conn.getresponse()
        data = response.read()
    except OSError:
        _local.conn = None
        raise
    if response.status != 200:
        raise ApiError(response.status, data.decode())
    return json.loads(data) if data else None


class Agent:
    """A fresh agent in a scratch directory, as a context manager. `port` and `name` repeat its configuration."""

    def __init__(
        self,
        nomad: str,
        config_text: str,
        client: bool = True,
        wrapper: Sequence[str] = (),
        port: int = HTTP_PORT,
        name: str = "peer",
    ) -> None:
        self.nomad, self.config_text = os.path.abspath(nomad), config_text
        self.client, self.wrapper = client, wrapper
        self.port, self.name = port, name

    def __enter__(self) -> Self:
        self.dir = tempfile.mkdtemp(prefix="nomad-peer-")
        os.chown(self.dir, NOBODY, NOBODY)
        with open(f"{self.dir}/agent.hcl", "w") as config:
            config.write(self.config_text)
        connect(self.port)
        started = time.monotonic()
        with open(f"{self.dir}/agent.log", "w") as log:
            self.process = subprocess.Popen(
                [*self.wrapper, self.nomad, "agent", "-config=agent.hcl", f"-data-dir={self.dir}/data"],
                cwd=self.dir,
                env={"PATH": "/usr/sbin:/usr/bin:/bin", "HOME": self.dir, "TMPDIR": self.dir},
                user=NOBODY,
                group=NOBODY,
                extra_groups=[],
                stdout=log,
                stderr=log,
            )
        while not self._ready():
            if self.process.poll() is not None or time.monotonic() - started > 60:
                self.process.kill()
                raise RuntimeError(f"agent did not start, see {self.dir}/agent.log")
            time.sleep(0.02)
        self.seconds_to_ready = time.monotonic() - started
        return self

    def _ready(self) -> bool:
        try:
            if not api("status/leader"):
                return False
            if not self.client:
                return bool(api("operator/keyring/keys"))
            return any(
                (n["Name"], n["Status"]) == (self.name, "ready") and n["Drivers"].get("raw_exec", {}).get("Healthy")
                for n in api("nodes")
            )
        except (OSError, ApiError):
            return False

    def __exit__(self, *_: object) -> None:
        connect(self.port)
        try:
            if self.client:  # tasks outlive their agent, so stop them first
                for job in api("jobs"):
                    api(f"job/{job['ID']}", method="DELETE")
                deadline = time.monotonic() + 60
                while time.monotonic() < deadline and any(
                    a["ClientStatus"] in ("pending", "running") for a in api("allocations")
                ):
                    time.sleep(0.3)
        finally:
            self.process.terminate()
            try:
                self.process.wait(20)
            except subprocess.TimeoutExpired:
                self.process.kill()
                self.process.wait()
            shutil.rmtree(self.dir, ignore_errors=True)


def parse_job(hcl: str) -> Any:
    return api("jobs/parse", {"JobHCL": hcl, "Canonicalize": True})
