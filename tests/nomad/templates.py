#!/usr/bin/env python3
"""Rewrites the outcome of each case in a file of templates with what a real Nomad renders."""

import json
import re
import shutil
import sys
import time
from pathlib import Path

from agent import Agent, Json, api, isolate

HERE = Path(__file__).parent
VARIABLES = {
    "shop/db": {"user": "app", "password": 's<3"cret', "port": "5432", "a-b": "c"},
    "shop/db/replica": {"host": "r1"},
}


def source(written: str) -> str:
    data = re.findall("const data = `(.*)`", (HERE / "../suite/templates/record.go").read_text())[0]
    return written.replace("⏎", "\n").replace("␍", "\r").replace("§", data)


def group(name: str, cases: list[str]) -> Json:
    task = {
        "Name": "main",
        "Driver": "raw_exec",
        "Config": {"command": "/bin/true"},
        "Env": {"REV": "1", "EMPTY": ""},
        "LogConfig": {"Disabled": True},
        "Templates": [{"EmbeddedTmpl": source(it), "DestPath": f"local/{at}"} for at, it in enumerate(cases)],
    }
    never = {"Attempts": 0}
    return {"Name": name, "Tasks": [task], "RestartPolicy": never, "ReschedulePolicy": never}


def record(agent: Agent, cases: list[str]) -> dict[str, str]:
    """One bad template fails its whole task, so the cases of a task that fails are split and tried again."""
    outcomes: dict[str, str] = {}
    batches = [cases]
    while batches:
        job = f"cases-{time.monotonic_ns()}"
        groups = [group(str(at), batch) for at, batch in enumerate(batches)]
        api("jobs", {"Job": {"ID": job, "Type": "batch", "TaskGroups": groups}})
        ended: list[Json] = []
        while len(ended) < len(batches):
            time.sleep(0.2)
            ended = [it for it in api(f"job/{job}/allocations") if it["ClientStatus"] in ("complete", "failed")]
        tried, batches = batches, []
        for allocation in ended:
            batch = tried[int(allocation["TaskGroup"])]
            if allocation["ClientStatus"] == "complete":
                local = Path(agent.dir, "data/alloc", allocation["ID"], "main/local")
                for at, case in enumerate(batch):
                    outcomes[case] = json.dumps((local / str(at)).read_bytes().decode(), ensure_ascii=False)
            elif len(batch) == 1:
                outcomes[batch[0]] = "error"
                events = allocation["TaskStates"]["main"]["Events"]
                print(batch[0], *(it["DisplayMessage"] for it in events if it["FailsTask"]), sep="\n    ")
            else:
                batches += [batch[at::4] for at in range(min(4, len(batch)))]
    return outcomes


def main() -> None:
    isolate()
    path = Path(sys.argv[1])
    lines = [line.split(" ⇒ ")[0] for line in path.read_text().splitlines()]
    with Agent(shutil.which("nomad") or "nomad", (HERE / "nomad-agent.hcl").read_text()) as agent:
        for name, items in VARIABLES.items():
            api(f"var/{name}", {"Items": items})
        outcomes = record(agent, [line for line in lines if line and not line.startswith("#")])
    path.write_text("".join(f"{line} ⇒ {outcomes[line]}\n" if line in outcomes else f"{line}\n" for line in lines))


if __name__ == "__main__":
    main()
