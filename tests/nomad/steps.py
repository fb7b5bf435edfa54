"""Performs a scenario's actions on its job, and observes the state that each leaves."""

import json
import re
import time
from collections.abc import Callable
from typing import Any

from agent import ApiError, Json, api, parse_job

QUIET_SECONDS = 3.0  # longer than the watcher's 1 s + 250 ms batching
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def alloc_key(alloc: Json) -> str:
    """'job.web[3]' at job version 1 -> 'web[3]@v1'."""
    return f"{alloc['Name'].split('.', 1)[1]}@v{alloc['JobVersion']}"


def is_live(alloc: Json) -> bool:
    return alloc["DesiredStatus"] == "run" and alloc["ClientStatus"] in ("pending", "running")


def deployments(job_id: str) -> list[Json]:
    return sorted(api(f"job/{job_id}/deployments"), key=lambda d: d["CreateIndex"])


def observe(job_id: str, details: Callable[[Json], Json] = lambda _: {}) -> tuple[Json, bool]:
    """Return (state without ids or times, whether work is still in flight). `details` adds to an allocation."""
    job = api(f"job/{job_id}")
    deploys = deployments(job_id)
    owner = {
        a["ID"]: number for number, d in enumerate(deploys) for a in api(f"deployment/allocations/{d['ID']}")
    }
    allocs = api(f"job/{job_id}/allocations")
    live, ended = [], []
    for a in sorted(allocs, key=lambda a: (a["Name"], a["JobVersion"], a["CreateIndex"])):
        status = a["DeploymentStatus"] or {}
        health = {True: "healthy", False: "unhealthy", None: "unset"}[status.get("Healthy")]
        if is_live(a):
            live.append(
                {
                    "alloc": alloc_key(a),
                    "group": a["TaskGroup"],
                    "index": int(a["Name"].rsplit("[", 1)[1][:-1]),
                    "job_version": a["JobVersion"],
                    "deployment": owner.get(a["ID"]),
                    "canary": status.get("Canary", False),
                    "health": health,
                }
                | details(a)
            )
        else:
            ended.append(
                {
                    "alloc": alloc_key(a),
                    "desired_status": a["DesiredStatus"],
                    "desired_description": UUID.sub("<id>", a["DesiredDescription"]),
                    "client_status": a["ClientStatus"],
                }
                | details(a)
            )
    state = {
        "job": {"version": job["Version"], "status": job["Status"], "stopped": job["Stop"]},
        "versions": [
            {
                "version": v["Version"],
                "stable": v["Stable"],
                "counts": {g["Name"]: g["Count"] for g in v["TaskGroups"]},
                "env_rev": {g["Name"]: g["Tasks"][0]["Env"]["REV"] for g in v["TaskGroups"]},
            }
            for v in reversed(api(f"job/{job_id}/versions")["Versions"])
        ],
        "deployments": [
            {
                "job_version": d["JobVersion"],
                "status": d["Status"],
                "description": d["StatusDescription"],
                "groups": {
                    name: {
                        "desired_total": g["DesiredTotal"],
                        "desired_canaries": g["DesiredCanaries"],
                        "placed": g["PlacedAllocs"],
                        "placed_canaries": len(g["PlacedCanaries"] or []),
                        "healthy": g["HealthyAllocs"],
                        "unhealthy": g["UnhealthyAllocs"],
                        "promoted": g["Promoted"],
                    }
                    for name, g in sorted(d["TaskGroups"].items())
                },
            }
            for d in deploys
        ],
        "live_allocations": live,
        "ended_allocations": ended,
    }
    busy = any(
        e["Status"] == "pending" and not e.get("WaitUntil", "0").startswith("2")
        for e in api(f"job/{job_id}/evaluations")
    )
    busy |= any(
        a["ClientStatus"] == "pending" or (a["DesiredStatus"] != "run" and a["ClientStatus"] == "running")
        for a in allocs
    )
    return state, busy


def settle(
    job_id: str, look: Callable[[str], tuple[Json, bool]] = observe, quiet: float = QUIET_SECONDS
) -> Json:
    """Wait until nothing is in flight and nothing has changed for `quiet` seconds."""
    deadline = time.monotonic() + 90
    last, since = None, time.monotonic()
    while time.monotonic() < deadline:
        state, busy = look(job_id)
        if busy or state != last:
            last, since = state, time.monotonic()
        elif time.monotonic() - since >= quiet:
            return state
        time.sleep(1)
    raise TimeoutError(f"{job_id} did not settle: {json.dumps(last)}")


def perform(scenario: Json, action: Json) -> Any:
    """Carry out one action; deployment actions address the job's newest deployment."""
    job_id, op = scenario["name"], action["op"]
    if op == "submit":
        return api("jobs", {"Job": parse_job(scenario["jobs"][action["job"]])})
    if op == "stop":
        return api(f"job/{job_id}", method="DELETE")
    if op == "scale":
        return api(f"job/{job_id}/scale", {"Count": action["count"], "Target": {"Group": action["group"]}})
    if op == "wait":
        time.sleep(action["seconds"])
        return None
    deployment = deployments(job_id)[-1]["ID"]
    body: Json
    if op == "set_health":
        ids = {alloc_key(a): a["ID"] for a in api(f"job/{job_id}/allocations") if is_live(a)}
        verb, body = (
            "allocation-health",
            {
                "HealthyAllocationIDs": [ids[key] for key in action.get("healthy", [])],
                "UnhealthyAllocationIDs": [ids[key] for key in action.get("unhealthy", [])],
            },
        )
    elif op == "promote":
        verb, body = "promote", {"All": "groups" not in action, "Groups": action.get("groups")}
    elif op in ("pause", "resume"):
        verb, body = "pause", {"Pause": op == "pause"}
    elif op == "fail":
        verb, body = "fail", {}
    else:
        raise ValueError(f"unknown op {op}")
    return api(f"deployment/{verb}/{deployment}", {"DeploymentID": deployment, **body})


def attempt(act: Callable[[], Any]) -> tuple[Any, Json | None]:
    """Return (what `act` returned, its refusal as a trace holds it)."""
    try:
        return act(), None
    except ApiError as e:
        return None, {"http_status": e.status, "message": UUID.sub("<id>", e.message).strip()}
    except LookupError as e:  # a tie went the other way, so what the action names is not there
        return None, {"http_status": 0, "message": f"nothing is {e}"}


def run_step(scenario: Json, action: Json) -> Json:
    _, error = attempt(lambda: perform(scenario, action))
    return {"action": action, "error": error, "state": settle(scenario["name"])}


def run_scenario(scenario: Json) -> Json:
    steps = [run_step(scenario, step["action"]) for step in scenario["steps"]]
    api(f"job/{scenario['name']}", method="DELETE")
    return {**scenario, "steps": steps}
