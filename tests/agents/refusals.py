"""What the server and the agent refuse."""

import base64
import itertools
import json
import signal
from urllib.parse import quote

from fleet import AGENT, SERVER, URL, Agent, Fleet, Record, make_certificate
from network import Program, until

STRANGE = "x" * 32
ECHO = """
job "%s" {
  update { min_healthy_time = "0s" }
  constraint {
    attribute = "${node.unique.name}"
    value     = "%s"
  }
  task "echo" {
    driver = "%s"
    config {
      command = "/bin/sh"
      args    = ["-c", "env; exec sleep 1000"]
      %s
    }
  }
}
"""


def post(fleet: Fleet, route: str, name: str, password: str, body: bytes) -> tuple[int, bytes]:
    basic = base64.b64encode(f"{quote(name, safe='')}:{password}".encode()).decode()
    return fleet.request("POST", f"/agent/{route}", {"Authorization": f"Basic {basic}"}, body)


def status_for(fleet: Fleet, route: str, name: str, password: str, body: str = "") -> int:
    return post(fleet, route, name, password, body.encode())[0]


def refusals(fleet: Fleet) -> None:
    """Each guard is tried on a fleet of a local machine and two agents, which must come through unharmed."""
    fleet.start_server("-machines", "1")
    a, b = Agent(fleet, "a"), Agent(fleet, "b")
    ready = {"a": "ready", "b": "ready", "local-1": "ready"}
    fleet.wait_for_machines(**ready)
    for machine in ready:
        fleet.deploy(fleet.parse(ECHO % (f"job-of-{machine}", machine, "raw_exec", "")))

    def state() -> object:
        return sorted(it["ID"] for it in fleet.running()), a.host.tasks(), b.host.tasks(), fleet.host.tasks()

    before = state()
    only_its_own_name(fleet, a, b)
    no_key_to_the_api(fleet, a)
    only_the_true_server(fleet)
    only_what_is_trusted(fleet)
    assert state() == before
    revoking(fleet, a)
    # By now a whole time to live has passed.
    assert fleet.machines() == ready | {"a": "down"}
    joining_afresh(fleet, a)

    secrets = [fleet.token, fleet.join_token, a.password(), b.password()]
    said = [it.read_text() for it in fleet.folder.glob("*.log")]
    said += [fleet.nomad("alloc", "logs", it["ID"]) for it in fleet.running() if it["NodeName"] != "a"]
    assert not any(secret in text for secret in secrets for text in said)
    assert (b.folder / "data/password").stat().st_mode & 0o777 == 0o600


def stranger(fleet: Fleet, name: str, token: str, *flags: str) -> Program:
    """An agent on the server's host, with a directory of its own."""
    folder = fleet.folder / f"stranger-{next(fleet.numbers)}"
    command = [AGENT, "-name", name, "-data", folder, *(flags or ("-server", URL, "-ca", fleet.authority))]
    return fleet.host.start(command, {"FLEETCORE_JOIN_TOKEN": token}, folder.with_suffix(".log"))


def only_its_own_name(fleet: Fleet, a: Agent, b: Agent) -> None:
    stranger(fleet, "c", "wrong").fails_with("the join token is wrong")
    stranger(fleet, "c", "").fails_with("the join token is wrong or missing")
    stranger(fleet, "b", fleet.join_token).fails_with("the name belongs to another machine")
    for taken in ("b", "local-1", "local-2"):
        assert status_for(fleet, "join", taken, a.password(), fleet.join_token) == 409
    for name in ("", "..", "../store", "a:b", "a\0", "n" * 300):
        assert status_for(fleet, "join", name, STRANGE, fleet.join_token) == 400, name
    assert status_for(fleet, "join", "c", "short", fleet.join_token) == 400
    assert status_for(fleet, "join", "c", STRANGE, fleet.token) == 403
    for name in ("b", "c", "local-1", "", "../store"):
        for password in ("", a.password(), fleet.join_token, fleet.token):
            assert status_for(fleet, "exchange", name, password) == 401, name
    assert fleet.request("POST", "/agent/exchange", {})[0] == 401
    assert status_for(fleet, "exchange", "b", b.password(), "no message") == 400
    assert status_for(fleet, "exchange", "b", b.password(), " " * (4 * 2**20 + 1)) == 413
    assert status_for(fleet, "join", "c", STRANGE, " " * 5000) == 413


def no_key_to_the_api(fleet: Fleet, a: Agent) -> None:
    basic = base64.b64encode(f"a:{a.password()}".encode()).decode()
    offers = [{"X-Nomad-Token": it} for it in (a.password(), fleet.join_token)]
    offers += [{"Authorization": it} for it in (f"Basic {basic}", f"Bearer {a.password()}")]
    for headers in offers:
        assert fleet.request("GET", "/v1/jobs", headers)[0] == 403
        assert fleet.request("GET", "/agent/../v1/jobs", headers)[0] == 404
    same = {"NOMAD_TOKEN": "same", "FLEETCORE_JOIN_TOKEN": "same"}
    fleet.host.start([SERVER, "-data", fleet.folder / "unused"], same, fleet.folder / "same.log").fails_with("differ")


def only_the_true_server(fleet: Fleet) -> None:
    plain = "plain HTTP is refused except on loopback"
    for address in (":4747", "0.0.0.0:4747", f"{fleet.host.address}:4747"):
        command = [str(SERVER), "-data", f"{fleet.folder}/unused", "-listen", address]
        fleet.host.start(command, {}, fleet.folder / "plain.log").fails_with(plain)
    for url in (f"http://{fleet.host.address}:4646", "http://localhost.example:4646"):
        stranger(fleet, "c", fleet.join_token, "-server", url).fails_with(plain)

    other = make_certificate(fleet.folder / "other")
    for trust in ((), ("-ca", str(other))):
        doubter = stranger(fleet, "c", fleet.join_token, "-server", URL, *trust)
        doubter.says("certificate signed by unknown authority")
        doubter.end(signal.SIGTERM)

    # On loopback, the shortest commands work. A token from a file may end in a line break.
    command = [str(SERVER), "-data", f"{fleet.folder}/loopback", "-listen", "127.0.0.1:4747"]
    server = fleet.host.start(command, {"FLEETCORE_JOIN_TOKEN": "token\n"}, fleet.folder / "loopback.log")
    agent = stranger(fleet, "c", "token\r\n", "-server", "http://127.0.0.1:4747/")
    agent.says("connected as c")
    assert (agent.end(signal.SIGTERM), server.end(signal.SIGTERM)) == (0, 0)


def only_what_is_trusted(fleet: Fleet) -> None:
    """The server takes the job, and the agent, which has no -trust-privileged, fails it."""
    fleet.submit(fleet.parse(ECHO % ("nosy", "b", "exec", 'pid_mode = "host"')))
    failed = until("it fails", lambda: [it for it in fleet.allocations("nosy") if it["ClientStatus"] == "failed"])
    assert "trust" in str(fleet.api(f"allocation/{failed[0]['ID']}")), failed
    fleet.api("job/nosy", method="DELETE")
    for flag in ("-volume=logs", "-volume=logs=relative", f"-volume=logs={fleet.folder}/none", "-address=nowhere"):
        stranger(fleet, "c", fleet.join_token, "-server", URL, flag).fails_with("invalid value")


def revoking(fleet: Fleet, a: Agent) -> None:
    (fleet.folder / "server/agents/a").unlink()
    a.program.says("does not know this name with this password")
    until("a is down", lambda: fleet.machines()["a"] == "down")

    # Its directory serves no other name. Under its own, it supervises its tasks although it is refused.
    a.program.end(signal.SIGTERM)
    typo = [str(AGENT), "-server", URL, "-ca", str(fleet.authority), "-name", "aa", "-data", f"{a.folder}/data"]
    token = {"FLEETCORE_JOIN_TOKEN": fleet.join_token}
    a.host.start(typo, token, fleet.folder / "typo.log").fails_with('belongs to the machine "a"')
    assert not (fleet.folder / "server/agents/aa").exists()
    a.start({})
    a.program.says("does not know this name with this password")


def joining_afresh(fleet: Fleet, a: Agent) -> None:
    """A machine that has lost its disk takes the name that was freed."""
    a.host.power_off()
    stranger(fleet, "a", fleet.join_token).says("connected as a")
    until("its job runs again", lambda: fleet.places("job-of-a") == ["a"])


class Puppet:
    """An agent that says what the test tells it to, about a job of its own whose template reads a variable."""

    def __init__(self, fleet: Fleet, name: str) -> None:
        self.fleet, self.name, self.password, self.numbers = fleet, name, name * 32, itertools.count(1)
        assert status_for(fleet, "join", name, self.password, fleet.join_token) == 200
        fleet.api(f"var/{name}", {"Items": {"key": f"secret-of-{name}"}}, "PUT")
        job = fleet.parse(ECHO % (f"job-of-{name}", name, "raw_exec", ""))
        text = f'{{{{ with nomadVar "{name}" }}}}{{{{ .key }}}}{{{{ end }}}}'
        job["TaskGroups"][0]["Tasks"][0]["Templates"] = [{"DestPath": "secrets/key", "EmbeddedTmpl": text}]
        fleet.submit(job)
        [placed] = until("it has work", lambda: json.loads(self.tell())["orders"]["work"]["run"])
        self.allocation: Record = placed["allocation"]

    def say(self, **content: object) -> str:
        session = {"folder": self.name, "opening": 1}
        message = {"format": 1, "fleet": "", "machine": "", "session": session, "number": next(self.numbers), **content}
        status, answer = post(self.fleet, "exchange", self.name, self.password, json.dumps(message).encode())
        assert status == 200, answer
        return answer.decode()

    def tell(self, *reports: Record) -> str:
        profile = {"drivers": ["raw_exec"], "capacity": {"cpu_mhz": 1000, "memory_mib": 1000, "disk_mib": 1000}}
        return self.say(status={"profile": profile, "reports": reports})

    def report_running(self, allocation: Record) -> None:
        report = {"allocation": allocation["id"], "status": "running"}
        self.tell({"number": next(self.numbers), "created_at": allocation["created_at"], "report": report})

    def read(self, allocation: Record, path: str) -> str:
        lookups = [{"variable": path}]
        return self.say(question={"allocation": allocation, "task": "echo", "running": False, "lookups": lookups})


def confinement(fleet: Fleet) -> None:
    """What works for an agent's own allocation does not work for another's."""
    fleet.start_server()
    x, y = Puppet(fleet, "x"), Puppet(fleet, "y")
    work = x.tell()
    assert "job-of-x" in work and "job-of-y" not in work

    x.report_running(y.allocation)
    assert fleet.places("job-of-y") == []
    y.report_running(y.allocation)
    assert fleet.places("job-of-y") == ["y"]

    assert "secret-of-y" in y.read(y.allocation, "y")
    assert "secret-of-y" not in x.read(y.allocation, "y")
    assert "secret-of-y" not in x.read(x.allocation, "y")
