#!/usr/bin/env -S python3 -B
"""Runs the example server and its agents across a network: tests/agents/run.py [SCENARIO...]

The scenarios run side by side, each in network and process namespaces of its own. Every bridge, link and process
is made in those, so all of it ends with the scenario, and this machine's own network is never touched.
"""

import os
import subprocess
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fleet import Fleet
from network import NAMESPACES
from refusals import confinement, refusals
from scenarios import blackout, crash, flags, latency, partition, pool, restart, stack

ALL = (stack, crash, partition, restart, blackout, pool, latency, flags, refusals, confinement)
SCENARIOS = {it.__name__: it for it in ALL}
UNSHARE = ["unshare", *(["--map-current-user", "--keep-caps"] if os.geteuid() else []), *NAMESPACES]


def play(name: str, folder: Path) -> int:
    assert os.getpid() == 1, "a scenario needs namespaces of its own"
    os.umask(0o022)
    try:
        SCENARIOS[name](Fleet(folder))
    except Exception:  # noqa: BLE001
        traceback.print_exc()
        for log in sorted(folder.glob("*.log")):
            print(f"--- {log.name}", *log.read_text().splitlines()[-25:], sep="\n")
        return 1
    return 0


def passes(name: str) -> bool:
    began = time.monotonic()
    with tempfile.TemporaryDirectory(prefix=f"agents-{name}-") as folder:
        # Tasks of exec run as nobody, and need their volumes.
        os.chmod(folder, 0o711)
        command = ["setpriv", "--pdeathsig=KILL", *UNSHARE, sys.executable, "-Bu", __file__, "--play", name, folder]
        result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    verdict = f"agents: {'FAILED' if result.returncode else 'ok'}: {name}, in {time.monotonic() - began:.0f} s"
    print("\n    ".join([verdict, *result.stdout.splitlines()]), flush=True)
    return result.returncode == 0


def obstacle() -> str:
    """Why the scenarios cannot run here, if they cannot."""
    trial = "ip link add switch type bridge && ip link add cable type veth && nsenter -V && setpriv -V"
    try:
        result = subprocess.run([*UNSHARE, "sh", "-c", trial], capture_output=True, text=True, check=False)
    except OSError as error:
        return str(error)
    return f"status {result.returncode}: {result.stderr.strip()}" if result.returncode else ""


def main(names: list[str]) -> int | str:
    if names[:1] == ["--play"]:
        return play(names[1], Path(names[2]))
    if not set(names) <= set(SCENARIOS):
        return f"the scenarios are {', '.join(SCENARIOS)}"
    if why := obstacle():
        print(f"agents: SKIPPED: it needs util-linux, iproute2 and leave to make network namespaces: {why}")
        return "nothing may be skipped when CI=true" if os.environ.get("CI") == "true" else 0
    with ThreadPoolExecutor(len(SCENARIOS)) as threads:
        return 0 if all(list(threads.map(passes, names or SCENARIOS))) else 1


sys.exit(main(sys.argv[1:]))
