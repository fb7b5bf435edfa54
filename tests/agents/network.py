"""Hosts on a switch. The caller is alone in network and process namespaces that run.py made, and all ends with it."""

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

# The test's own address on the switch.
GATEWAY = "10.0.0.254"
NAMESPACES = ["--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
# A user who is not root has capabilities in the test's namespaces. The programs under test get none of them.
UNPRIVILEGED = ["setpriv", "--inh-caps=-all", "--ambient-caps=-all"] if os.geteuid() else []


def until(what: str, find: Callable[[], T | None], patience: float = 120) -> T:
    deadline = time.monotonic() + patience
    while not (found := find()):
        assert time.monotonic() < deadline, f"waited in vain until {what}"
        time.sleep(0.2)
    return found


def ip(*commands: str, within: Sequence[str] = ()) -> None:
    subprocess.run([*within, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def make_switch() -> None:
    # Without an address of its own it borrows a cable's, and changes it when that one is cut.
    ip("link add switch address 02:00:00:00:00:01 up type bridge", f"address add {GATEWAY}/24 dev switch")
    ip("link set lo up")


def each_process(read: Callable[[Path], T]) -> Iterator[tuple[int, T]]:
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            yield int(folder.name), read(folder)


def child_of(parent: int) -> int | None:
    parents = each_process(lambda it: int((it / "stat").read_text().rpartition(")")[2].split()[1]))
    return next((pid for pid, its_parent in parents if its_parent == parent), None)


class Program:
    """A program on a host, whose output is added to a file."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], log: Path) -> None:
        self.log, self.offset = log, log.stat().st_size if log.exists() else 0
        with log.open("ab") as output:
            whole = {"PATH": os.environ["PATH"], **environment}
            self.entry = subprocess.Popen(command, env=whole, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        # A host cannot end while one of its processes waits to be reaped.
        threading.Thread(target=self.entry.wait, daemon=True).start()

    def output(self) -> str:
        return self.log.read_bytes()[self.offset :].decode()

    def says(self, text: str) -> None:
        until(f"{self.log.name} has {text!r}", lambda: text in self.output() or self.entry.returncode is not None)
        assert text in self.output(), f"it ended without saying {text!r}"

    def fails_with(self, text: str) -> None:
        assert self.entry.wait(120) != 0
        assert text in self.output(), self.output()

    def end(self, how: signal.Signals) -> int:
        """Signals the program alone, and gives its exit status."""
        os.kill(until("it runs", lambda: child_of(self.entry.pid)), how)
        return self.entry.wait(120)


class Host:
    """A machine with its own network and processes, at 10.0.0.NUMBER."""

    def __init__(self, number: int) -> None:
        self.address, self.cable = f"10.0.0.{number}", f"cable{number}"
        # Its first process reaps orphans, and lasts while its input is open.
        first = ["env", "--ignore-signal=CHLD", "cat"]
        self.holder = subprocess.Popen(["unshare", *NAMESPACES, *first], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.holder.stdin and self.holder.stdout
        os.write(self.holder.stdin.fileno(), b"up\n")
        assert self.holder.stdout.readline() == b"up\n"
        self.first = until("it has booted", lambda: child_of(self.holder.pid))
        self.network = os.readlink(f"/proc/{self.first}/ns/net")
        self.enter = ["nsenter", f"--target={self.first}", "--net", "--pid", "--mount"]
        ip(f"link add {self.cable} up master switch type veth peer name eth0 netns {self.first}")
        links = ["link set lo up", "link set eth0 up", f"address add {self.address}/24 dev eth0"]
        ip(*links, f"route add default via {GATEWAY}", within=self.enter)

    def add_console(self) -> str:
        """Adds a link to the test alone, which no cut affects, and gives the host's address on it."""
        ip(f"link add console up type veth peer name eth1 netns {self.first}", "address add 10.1.0.2/24 dev console")
        ip("link set eth1 up", "address add 10.1.0.1/24 dev eth1", within=self.enter)
        return "10.1.0.1"

    def start(self, command: Sequence[str | Path], environment: Mapping[str, str], log: Path) -> Program:
        return Program([*self.enter, *UNPRIVILEGED, *map(str, command)], environment, log)

    def cut_off(self) -> None:
        """Its packets vanish, and its link stays up."""
        ip(f"link set {self.cable} nomaster")

    def reconnect(self) -> None:
        ip(f"link set {self.cable} master switch")

    def power_off(self) -> None:
        """Kills all its processes at once."""
        self.cut_off()
        self.holder.communicate(timeout=120)

    def tasks(self) -> dict[int, str]:
        """The job of each process that a task has here, as the kernel tells it."""
        found = each_process(lambda it: (os.readlink(it / "ns/net"), (it / "environ").read_text().split("\0")))
        return {
            pid: variable.partition("=")[2]
            for pid, (network, variables) in found
            for variable in variables
            if network == self.network and variable.startswith("NOMAD_JOB_ID=")
        }
