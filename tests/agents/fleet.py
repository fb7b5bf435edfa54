"""The example server and its agents, each on a host of its own, and an operator's view of them."""

import itertools
import json
import os
import secrets
import ssl
import subprocess
from collections.abc import Mapping
from http.client import HTTPSConnection
from pathlib import Path
from typing import Any

from network import Host, Program, make_switch, until

ROOT = Path(__file__).resolve().parents[2]
SERVER, AGENT = ROOT / "target/server", ROOT / "target/agent"
URL = "https://10.0.0.1:4646"

Record = dict[str, Any]


def make_certificate(folder: Path) -> Path:
    """Writes server.pem and server.key, by the command of the manual."""
    folder.mkdir(exist_ok=True)
    command = snippet("docs/agents.md", "openssl req").replace("DNS:fleet.example.com", "IP:10.0.0.1,IP:10.1.0.1")
    subprocess.run(["sh", "-ec", command], cwd=folder, check=True, capture_output=True)
    return folder / "server.pem"


def snippet(page: str, start: str) -> str:
    blocks = [it.partition("\n")[2] for it in (ROOT / page).read_text().split("```")[1::2]]
    [block] = [it for it in blocks if it.startswith(start)]
    return block


class Agent:
    def __init__(self, fleet: "Fleet", name: str, *flags: str) -> None:
        self.fleet, self.name, self.flags, self.host = fleet, name, flags, fleet.new_host()
        self.folder = fleet.folder / name
        for volume in ("logs", "backups"):
            (self.folder / volume).mkdir(parents=True)
            (self.folder / volume).chmod(0o777)
        self.start({"FLEETCORE_JOIN_TOKEN": fleet.join_token})

    def start(self, environment: Mapping[str, str]) -> None:
        volumes = [f"-volume={it}={self.folder / it}" for it in ("logs", "backups")]
        flags = ["-server", URL, "-name", self.name, "-data", f"{self.folder}/data", "-ca", str(self.fleet.authority)]
        log = self.fleet.folder / f"{self.name}.log"
        self.program = self.host.start([AGENT, *flags, *volumes, *self.flags], environment, log)

    def password(self) -> str:
        return (self.folder / "data/password").read_text()


class Fleet:
    def __init__(self, folder: Path) -> None:
        make_switch()
        self.folder, self.numbers = folder, itertools.count(1)
        self.token, self.join_token = secrets.token_hex(16), secrets.token_hex(16)
        self.authority = make_certificate(folder)
        self.tls = ssl.create_default_context(cafile=self.authority)
        self.host = self.new_host()
        self.console = self.host.add_console()
        self.operator = {
            "PATH": os.environ["PATH"],
            "NOMAD_ADDR": f"https://{self.console}:4646",
            "NOMAD_CACERT": str(self.authority),
            "NOMAD_TOKEN": self.token,
        }

    def new_host(self) -> Host:
        return Host(next(self.numbers))

    def start_server(self, *flags: str | Path) -> Program:
        tls = ["-cert", str(self.authority), "-key", f"{self.folder}/server.key"]
        command = [SERVER, "-listen", ":4646", "-data", self.folder / "server", *tls, *flags]
        environment = {"NOMAD_TOKEN": self.token, "FLEETCORE_JOIN_TOKEN": self.join_token}
        self.server = self.host.start(command, environment, self.folder / "server.log")
        self.server.says("listening on https://")
        return self.server

    def start(self) -> list[Agent]:
        """Starts the server and the agents a, b and c."""
        self.start_server()
        agents = [Agent(self, name) for name in "abc"]
        self.wait_for_machines(a="ready", b="ready", c="ready")
        return agents

    def request(self, method: str, path: str, headers: Mapping[str, str], body: bytes = b"") -> tuple[int, bytes]:
        connection = HTTPSConnection(self.console, 4646, context=self.tls, timeout=120)
        try:
            connection.request(method, path, body or None, dict(headers))
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            connection.close()

    def api(self, path: str, body: Record | None = None, method: str = "") -> Any:
        method, data = method or ("GET" if body is None else "POST"), b"" if body is None else json.dumps(body).encode()
        status, answer = self.request(method, f"/v1/{path}", {"X-Nomad-Token": self.token}, data)
        assert status == 200, f"{path}: {status}: {answer!r}"
        return json.loads(answer)

    def try_nomad(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = ["nomad", *arguments]
        return subprocess.run(command, env=self.operator, capture_output=True, text=True, timeout=120, check=False)

    def nomad(self, *arguments: str) -> str:
        result = self.try_nomad(*arguments)
        assert result.returncode == 0, f"nomad {arguments}: {result.stdout}{result.stderr}"
        return result.stdout

    def machines(self) -> dict[str, str]:
        return {it["Name"]: it["Status"] for it in self.api("nodes")}

    def wait_for_machines(self, **wanted: str) -> None:
        until(f"the machines are {wanted}", lambda: self.machines() == wanted)

    def parse(self, text: str, **variables: str) -> Record:
        values = "\n".join(f"{name} = {json.dumps(value)}" for name, value in variables.items())
        job: Record = self.api("jobs/parse", {"JobHCL": text, "Variables": values})
        return job

    def submit(self, job: Record) -> None:
        self.api("jobs", {"Job": job})

    def deploy(self, job: Record) -> None:
        self.submit(job)
        self.wait_for_rollout(job["ID"])

    def wait_for_rollout(self, job: str) -> None:
        """Waits until its present version has succeeded, and the others have ended."""
        version = self.api(f"job/{job}")["Version"]

        def has_succeeded() -> bool:
            deployment = self.api(f"job/{job}/deployment") or {}
            assert deployment.get("Status") != "failed", deployment
            return (deployment.get("JobVersion"), deployment.get("Status")) == (version, "successful")

        until(f"version {version} of {job} has succeeded", has_succeeded)
        until(f"the old {job} has ended", lambda: all(it["JobVersion"] == version for it in self.running(job)))

    def allocations(self, job: str = "") -> list[Record]:
        return [it for it in self.api("allocations") if it["JobID"].startswith(job)]

    def running(self, job: str = "") -> list[Record]:
        return [it for it in self.allocations(job) if it["ClientStatus"] == "running"]

    def places(self, job: str) -> list[str]:
        return sorted(it["NodeName"] for it in self.running(job))
