"""The six jobs of examples/stack on the agents a, b and c."""

import contextlib
import functools
import hashlib
import json
import shutil
import threading
from collections.abc import Iterator
from http.client import HTTPConnection, HTTPException
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from fleet import ROOT, Fleet, Record
from network import GATEWAY, until

STACK = ROOT / "examples/stack"


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


def on(machine: str) -> Record:
    return {"LTarget": "${node.unique.name}", "Operand": "=", "RTarget": machine}


# Left alone, all would be packed onto one machine. This way every order crosses the network, and the loss of b
# takes nothing but an API, which then moves to a.
PLACES: dict[str, Record] = {
    "db": {"Constraints": [on("a")]},
    "proxy": {"Constraints": [on("c")]},
    "nightly": {"Constraints": [on("b")]},
    "api": {
        "Constraints": [{"Operand": "distinct_hosts", "RTarget": "true"}],
        "Affinities": [{**on("a"), "Weight": -100}],
    },
}


class Shop:
    def __init__(self, fleet: Fleet) -> None:
        """Starts the jobs, each when what it needs is ready, and places an order."""
        self.fleet = fleet
        archive = Path(shutil.make_archive(f"{fleet.folder}/files/programs", "gztar", STACK / "programs"))
        files = ThreadingHTTPServer((GATEWAY, 80), functools.partial(Quiet, directory=str(archive.parent)))
        threading.Thread(target=files.serve_forever, daemon=True).start()
        checksum = hashlib.sha256(archive.read_bytes()).hexdigest()
        self.variables = {"programs": f"http://{GATEWAY}/{archive.name}", "checksum": f"sha256:{checksum}"}

        fleet.api("var/shop/db", {"Items": {"password": 'open "sesame" #1'}}, "PUT")
        fleet.submit(self.job("shipper"))
        fleet.submit(self.job("nightly"))
        fleet.deploy(self.job("db"))
        fleet.submit(self.job("migration"))
        self.wait_for_batch("migration")
        fleet.deploy(self.job("api"))
        fleet.deploy(self.job("proxy"))
        [self.proxy] = fleet.api("service/proxy")
        assert self.ask("POST", "tea").startswith("200 ")
        until("every machine has a shipper", lambda: fleet.places("shipper") == ["a", "b", "c"])
        assert [fleet.places(it) for it in ("db", "api", "proxy")] == [["a"], ["b", "c"], ["c"]]

    def job(self, name: str, **variables: str) -> Record:
        text = (STACK / f"jobs/{name}.nomad.hcl").read_text()
        return self.fleet.parse(text, **self.variables, **variables) | PLACES.get(name, {})

    def wait_for_batch(self, job: str) -> None:
        until(f"{job} is done", lambda: [it["ClientStatus"] for it in self.fleet.allocations(job)] == ["complete"])

    def ask(self, method: str = "GET", body: str = "") -> str:
        with contextlib.closing(HTTPConnection(self.proxy["Address"], self.proxy["Port"], timeout=10)) as connection:
            try:
                connection.request(method, "/orders", body)
                response = connection.getresponse()
                return f"{response.status} {response.read().decode()}"
            except (OSError, HTTPException) as error:
                return repr(error)

    def wait_until_serving(self, release: int) -> None:
        """The proxy takes the APIs in turn, so this asks each of them."""
        until(f"release {release} serves", lambda: all(self.ask() == answer(release) for _ in range(4)))

    @contextlib.contextmanager
    def under_requests(self) -> Iterator[list[str]]:
        answers: list[str] = []
        done = threading.Event()

        def load() -> None:
            while not done.wait(0.1):
                answers.append(self.ask())

        loader = threading.Thread(target=load)
        loader.start()
        try:
            yield answers
        finally:
            done.set()
            loader.join()


def answer(release: int) -> str:
    return f"200 {json.dumps({'release': release, 'orders': ['tea']})}"
