"""What a fleet of agents does, and what it withstands."""

import json
import signal
import socket
import statistics
import time

from cloud import TYPE, Cloud
from fleet import Agent, Fleet, snippet
from network import Program, until
from refusals import ECHO, status_for
from shop import Shop, answer, on

SLEEPER = """
job "sleeper" {
  update { min_healthy_time = "0s" }
  constraint { distinct_hosts = true }
  group "sleeper" {
    %s
    task "sleep" {
      driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["-c", "echo on ${node.unique.name}; exec sleep 1000"]
      }
    }
  }
}
"""


def wait_until_down(fleet: Fleet, agent: Agent) -> None:
    began = time.monotonic()
    until(f"{agent.name} is down", lambda: fleet.machines()[agent.name] == "down", patience=30)
    print(f"{agent.name} was down after {time.monotonic() - began:.1f} s")


def stack(fleet: Fleet) -> None:
    """The six jobs run across the agents, and the nomad command reaches their tasks."""
    a, b, c = fleet.start()
    shop = Shop(fleet)
    jobs = [set(it.host.tasks().values()) for it in (a, b, c)]
    assert jobs == [{"shipper", "db"}, {"shipper", "api"}, {"shipper", "api", "proxy"}], jobs
    assert not fleet.host.tasks()
    assert shop.proxy["Address"] == c.host.address

    with shop.under_requests() as answers:
        fleet.deploy(shop.job("api", release="2"))
        shop.wait_until_serving(2)
    assert set(answers) == {answer(1), answer(2)}, set(answers)
    print(f"a rollout of the API dropped none of {len(answers)} requests")

    fleet.nomad("job", "periodic", "force", "-detach", "nightly")
    shop.wait_for_batch("nightly")
    assert (b.folder / "backups/orders.json").read_text() == '["tea"]'

    [db], [proxy] = fleet.running("db"), fleet.running("proxy")
    [shipper] = [it for it in fleet.running("shipper") if it["NodeName"] == "c"]
    assert fleet.nomad("alloc", "logs", db["ID"]) == "release 1\n"
    assert fleet.nomad("alloc", "logs", shipper["ID"]).startswith("POST /orders 200\nGET /orders 200\n")
    reloads = fleet.nomad("alloc", "logs", proxy["ID"]).count("upstreams:")
    fleet.nomad("alloc", "signal", "-s", "SIGHUP", proxy["ID"])
    until("the proxy has reloaded", lambda: fleet.nomad("alloc", "logs", proxy["ID"]).count("upstreams:") > reloads)
    follower = Program(["nomad", "alloc", "logs", "-f", "-stdout", db["ID"]], fleet.operator, fleet.folder / "db.log")
    follower.says("release 1\n")
    fleet.nomad("alloc", "restart", db["ID"])
    follower.says("release 1\n" * 2)
    shop.wait_until_serving(2)


def crash(fleet: Fleet) -> None:
    """An agent that is killed alone adopts its tasks. One that is killed with them has them replaced."""
    _, b, c = fleet.start()
    shop = Shop(fleet)

    tasks, [proxy] = c.host.tasks(), fleet.running("proxy")
    c.program.end(signal.SIGKILL)
    c.start({})  # It needs no join token now.
    c.program.says("connected")

    b.host.power_off()
    wait_until_down(fleet, b)
    until("the API has moved", lambda: fleet.places("api") == ["a", "c"])
    shop.wait_until_serving(1)
    # So the adopted proxy has had its template rendered, and its signal.
    assert c.host.tasks() == tasks
    assert [it["ID"] for it in fleet.running("proxy")] == [proxy["ID"]]

    b.host = fleet.new_host()
    b.start({})
    fleet.wait_for_machines(a="ready", b="ready", c="ready")
    until("b has its shipper again", lambda: fleet.places("shipper") == ["a", "b", "c"])
    until("b runs nothing else", lambda: set(b.host.tasks().values()) == {"shipper"})


def partition(fleet: Fleet) -> None:
    """An agent that is cut off keeps its tasks, unless they ask otherwise, and stops the replaced ones on return."""
    _, b, _ = fleet.start()
    shop = Shop(fleet)
    sleeper = fleet.parse(SLEEPER % 'disconnect { stop_on_client_after = "5s" }')
    fleet.deploy(sleeper | {"Constraints": [on("b")]})
    [lost] = [it for it in fleet.running("api") if it["NodeName"] == "b"]
    tasks = {pid: job for pid, job in b.host.tasks().items() if job != "sleeper"}

    b.host.cut_off()
    wait_until_down(fleet, b)
    until("the API has moved", lambda: fleet.places("api") == ["a", "c"])
    shop.wait_until_serving(1)
    until("b has stopped the sleeper, and nothing else", lambda: b.host.tasks() == tasks)
    assert fleet.try_nomad("alloc", "logs", lost["ID"]).returncode != 0

    b.host.reconnect()
    fleet.wait_for_machines(a="ready", b="ready", c="ready")
    until("b has stopped its API", lambda: set(b.host.tasks().values()) == {"shipper", "sleeper"})
    until("b has its shipper again", lambda: fleet.places("shipper") == ["a", "b", "c"])
    assert fleet.places("api") == ["a", "c"]
    shop.wait_until_serving(1)


def restart(fleet: Fleet) -> None:
    """The server is killed in mid-rollout. The next one finishes it, and nothing else is disturbed."""
    agents = fleet.start()
    shop = Shop(fleet)

    def bystanders() -> set[int]:
        return {pid for it in agents for pid, job in it.host.tasks().items() if job != "api"}

    before = bystanders()
    job = shop.job("api", release="2")
    # The rollout cannot end before the kill, however late the test sees its first half.
    job["Update"]["MinHealthyTime"] = 4 * 10**9
    fleet.submit(job)
    until("one new API runs", lambda: any(it["JobVersion"] == 1 for it in fleet.running("api")))
    assert fleet.api("job/api/deployment")["Status"] == "running"
    fleet.server.end(signal.SIGKILL)
    for agent in agents:
        agent.program.says("connection refused")
    assert shop.ask() in (answer(1), answer(2))

    fleet.join_token = "another token, which the agents lack"
    fleet.start_server()
    fleet.wait_for_rollout("api")
    shop.wait_until_serving(2)
    history = sorted((it["JobVersion"], it["ClientStatus"]) for it in fleet.allocations("api"))
    assert history == [(0, "complete")] * 2 + [(1, "running")] * 2, history
    assert bystanders() == before
    assert fleet.machines() == {"a": "ready", "b": "ready", "c": "ready"}


def blackout(fleet: Fleet) -> None:
    """The server is cut off from all its agents, which stops nothing."""
    agents = fleet.start()
    shop = Shop(fleet)

    def state() -> object:
        records = {it["ID"]: (it["DesiredStatus"], it["ClientStatus"]) for it in fleet.allocations()}
        return records, [it.host.tasks() for it in agents]

    before = state()
    with shop.under_requests() as answers:
        fleet.host.cut_off()
        until("every machine's time is up", lambda: "ready" not in fleet.machines().values())
        assert all("suspected" in it["StatusDescription"] for it in fleet.api("nodes")), fleet.api("nodes")
        assert state() == before
        fleet.host.reconnect()
        fleet.wait_for_machines(a="ready", b="ready", c="ready")
        # Each agent has then acted on what the server wants of it.
        for shipper in fleet.running("shipper"):
            fleet.nomad("alloc", "logs", shipper["ID"])
    assert state() == before
    assert set(answers) == {answer(1)}, set(answers)
    print(f"none of {len(answers)} requests failed")


def pool(fleet: Fleet) -> None:
    """A pool grows from none and shrinks again. Its instances run the manual's user data, and have no join token."""
    cloud = Cloud(fleet)
    settings = {
        "region": "eu-west-1",
        "endpoint": cloud.ENDPOINT,
        "credentials": {"keys": {"access_key_id": "test", "secret_access_key": "test"}},
        "images": {"amd64": "ami-0123456789abcdef0"},
        "prices": {TYPE: 0.1},
        "user_data": snippet("docs/reference/ec2.md", "#!/bin/sh"),
    }
    (fleet.folder / "ec2.json").write_text(json.dumps(settings))
    (fleet.folder / "pool.json").write_text(json.dumps({"maximum": 3, "idle_time_ms": 3000}))
    flags = ("-ec2", fleet.folder / "ec2.json", "-pool", fleet.folder / "pool.json")
    fleet.start_server(*flags)
    assert fleet.machines() == {} and not cloud.instances

    fleet.deploy(fleet.parse(SLEEPER % "count = 3"))
    names = fleet.places("sleeper")
    assert fleet.machines() == dict.fromkeys(names, "ready") and len(names) == 3
    assert [set(it.host.tasks().values()) for it in cloud.running()] == [{"sleeper"}] * 3

    assert fleet.server.end(signal.SIGTERM) == 0
    fleet.start_server(*flags)
    first = fleet.running("sleeper")[0]
    logs = f"on {first['NodeName']}\n"
    until("its agent is back", lambda: fleet.try_nomad("alloc", "logs", first["ID"]).stdout == logs)

    password = (fleet.folder / names[0] / "password").read_text()
    assert status_for(fleet, "join", names[0], password) == 200
    assert status_for(fleet, "join", names[1], password) == 403
    assert status_for(fleet, "join", names[1], "x" * 32, fleet.join_token) == 409

    fleet.api("job/sleeper", method="DELETE")
    until("the pool is empty", lambda: not fleet.machines() and not cloud.running())
    assert len(cloud.instances) == 3
    assert status_for(fleet, "join", names[0], password) == 403


def flags(fleet: Fleet) -> None:
    """An agent offers and allows what its flags say. The test's own socket stands in for Docker's, and never answers."""
    fleet.start_server()
    Agent(fleet, "a")
    fleet.wait_for_machines(a="ready")
    fleet.submit(fleet.parse(ECHO % ("container", "a", "docker", 'image = "shop.test/web:1"')) | {"Constraints": []})
    until("the job waits", lambda: any(it["Status"] == "blocked" for it in fleet.api("job/container/evaluations")))

    with socket.socket(socket.AF_UNIX) as engine:
        engine.bind(f"{fleet.folder}/engine.sock")
        engine.listen()
        engine.settimeout(120)
        offers = [f"-docker={engine.getsockname()}", "-datacenter=east", "-meta=rack=r=1", "-address=10.0.0.99"]
        Agent(fleet, "b", *offers, "-driver=docker", "-driver=exec", "-trust-privileged")
        assert b" HTTP/1.1" in engine.accept()[0].recv(4096)
        until("b has the container", lambda: [it["NodeName"] for it in fleet.allocations("container")] == ["b"])

    fleet.deploy(fleet.parse(ECHO % ("nosy", "b", "exec", 'pid_mode = "host"')))
    node = fleet.api(f"node/{fleet.running('nosy')[0]['NodeID']}")
    assert (node["Datacenter"], node["Meta"], node["Address"]) == ("east", {"rack": "r=1"}, "10.0.0.99"), node
    assert sorted(node["Drivers"]) == ["docker", "exec"], node


RELAY = """
variable "journal" {}
variable "release" {}

job "relay" {
  update {
    max_parallel     = 1
    min_healthy_time = "0s"
  }
  constraint { distinct_hosts = true }
  group "relay" {
    count = 3
    task "relay" {
      driver = "raw_exec"
      env {
        NOTE    = "${var.release} ${node.unique.name}"
        JOURNAL = var.journal
      }
      config {
        command = "/bin/sh"
        args    = ["-c", "date \\"+%s.%N start $NOTE\\" >>$JOURNAL; exec sleep 1000"]
      }
      service {
        name = "relay"
        check {
          type     = "script"
          command  = "/bin/sh"
          args     = ["-c", "date \\"+%s.%N healthy $NOTE\\" >>$JOURNAL"]
          interval = "1m"
          timeout  = "30s"
        }
      }
    }
  }
}
"""


def latency(fleet: Fleet) -> None:
    """Measures from a check's first pass on one agent to the start of the next task on another, by one clock."""
    fleet.start()
    journal, gaps = fleet.folder / "journal", []
    for release in range(11):
        fleet.deploy(fleet.parse(RELAY, journal=str(journal), release=str(release)))
    times: dict[tuple[str, str, str], float] = {}
    for moment, what, version, machine in map(str.split, journal.read_text().splitlines()):
        times.setdefault((what, version, machine), float(moment))
    for version in map(str, range(1, 11)):
        order = sorted((times["start", version, it], times["healthy", version, it]) for it in "abc")
        gaps += [(order[it + 1][0] - order[it][1]) * 1000 for it in range(2)]
    assert min(gaps) > 0, "a task started before the one ahead of it was healthy"
    spread = f"{min(gaps):.0f} to {max(gaps):.0f} ms over {len(gaps)} steps"
    print(f"from healthy on one agent to the next start on another: median {statistics.median(gaps):.0f} ms, {spread}")
