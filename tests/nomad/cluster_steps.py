"""Steps of a scenario that names its machines: any type of job, several jobs, and actions on machines.

The first keys of job-types.json describe the actions and the state.
"""

import base64
import re
import time
from functools import partial
from typing import Any

import steps
from agent import Json, api
from cluster import cluster, node_id

QUIET_SECONDS = 4.0  # a drain and a client's verdict each add a batch to the watcher's
# After five minutes a server collects ended deployments, so none is observed for that long.
AGENT_SECONDS = 290
CHILD_SUFFIX = re.compile(r"\d{10}(-[0-9a-f]{8})?$")
NO_JOB: Json = {"job": None, "versions": [], "deployments": [], "live_allocations": [], "ended_allocations": []}


def job_names() -> dict[str, str]:
    """Each job's name in a trace, by its id. A child has its number among its siblings for its time."""
    names: dict[str, str] = {}
    parents: list[str] = []
    for job in sorted(api("jobs"), key=lambda job: job["CreateIndex"]):
        parents.append(job["ParentID"])
        number = parents.count(job["ParentID"])
        names[job["ID"]] = CHILD_SUFFIX.sub(f"<{number}>", job["ID"]) if job["ParentID"] else job["ID"]
    return names


def allocation_details(scenario: Json, alloc: Json) -> Json:
    details = {"machine": alloc["NodeName"]} if scenario.get("forced_placement") else {}
    restarts = sum(task["Restarts"] for task in (alloc["TaskStates"] or {}).values())
    return details | ({"restarts": restarts} if restarts else {})


def observe_job(scenario: Json, job_id: str) -> tuple[Json, bool]:
    state, busy = steps.observe(job_id, partial(allocation_details, scenario))
    for alloc in state["live_allocations"]:
        if alloc["deployment"] is None:  # the client's verdict then comes on its own time, in the middle of some step
            alloc["health"] = None
    for part in ("live_allocations", "ended_allocations"):  # namesakes are created in any order
        state[part].sort(key=lambda alloc: [str(value) for value in alloc.values()])
    job = api(f"job/{job_id}")
    if job["ParentID"]:
        payload, meta = base64.b64decode(job["Payload"] or ""), dict(sorted((job["Meta"] or {}).items()))
        state["child"] = {"priority": job["Priority"], "meta": meta, "payload_bytes": len(payload)}
    elif job["Periodic"] or job["ParameterizedJob"]:
        counts = api(f"job/{job_id}/summary")["Children"]
        state["children"] = {status.lower(): counts[status] for status in ("Pending", "Running", "Dead")}
    if any(evaluation["Status"] == "blocked" for evaluation in api(f"job/{job_id}/evaluations")):
        state["blocked"] = True
    return state, busy


def observe(scenario: Json, job_id: str) -> tuple[Json, bool]:
    """Return (the state of the whole cluster, whether work is still in flight)."""
    seen = {name: observe_job(scenario, real) for real, name in job_names().items()}
    others = {name: state for name, (state, _) in sorted(seen.items())}
    state = others.pop(job_id, NO_JOB)
    closed = {
        node["Name"]: "draining" if node["Drain"] else "ineligible"
        for node in sorted(api("nodes"), key=lambda node: node["Name"])
        if node["SchedulingEligibility"] != "eligible"
    }
    extras = {key: value for key, value in (("other_jobs", others), ("closed_machines", closed)) if value}
    return state | extras, any(busy for _, busy in seen.values())


def take(allocs: list[Json], key: str) -> str:
    """Remove the first allocation with that key from the list, and return its id."""
    for alloc in allocs:
        if steps.alloc_key(alloc) == key:
            allocs.remove(alloc)
            return str(alloc["ID"])
    raise KeyError(key)


def live_allocations(job_id: str) -> list[Json]:
    """Those without a verdict first, then by machine."""

    def order(alloc: Json) -> tuple[bool, str]:
        return (alloc["DeploymentStatus"] or {}).get("Healthy") is not None, alloc["NodeName"]

    return sorted(filter(steps.is_live, api(f"job/{job_id}/allocations")), key=order)


def set_health(job_id: str, action: Json) -> None:
    deployment, allocs = steps.deployments(job_id)[-1]["ID"], live_allocations(job_id)
    body = {
        "DeploymentID": deployment,
        "HealthyAllocationIDs": [take(allocs, key) for key in action.get("healthy", [])],
        "UnhealthyAllocationIDs": [take(allocs, key) for key in action.get("unhealthy", [])],
    }
    api(f"deployment/allocation-health/{deployment}", body)


def dispatch(job_id: str, action: Json) -> Json:
    payload = action.get("payload", "") * action.get("payload_repeat", 1)
    body = {
        "Payload": base64.b64encode(payload.encode()).decode(),
        "Meta": action.get("meta"),
        "IdPrefixTemplate": action.get("id_prefix", ""),
        "Priority": action.get("priority", 0),
    }
    query = f"?idempotency_token={action['token']}" if "token" in action else ""
    answer = api(f"job/{job_id}/dispatch{query}", body)
    return {"child": job_names()[answer["DispatchedJobID"]], "evaluated": bool(answer["EvalID"])}


def perform(scenario: Json, action: Json) -> Json | None:
    """Carry out one action, and return its result if it is of a kind that has one."""
    op = action["op"]
    job_id = {name: real for real, name in job_names().items()}[action["id"]] if "id" in action else scenario["name"]
    body: dict[str, Any]
    if op == "dispatch":
        return dispatch(job_id, action)
    if op == "force_launch":
        evaluation = api(f"job/{job_id}/periodic/force", {})["EvalID"]
        return {"child": job_names()[api(f"evaluation/{evaluation}")["JobID"]], "evaluated": True}
    if op == "evaluate":
        body = {"JobID": job_id, "EvalOptions": {"ForceReschedule": action.get("force_reschedule", False)}}
        api(f"job/{job_id}/evaluate", body)
    elif op == "stop_alloc":
        api(f"allocation/{take(live_allocations(job_id), action['alloc'])}/stop", {})
    elif op == "set_health":
        set_health(job_id, action)
    elif op == "set_eligible":
        body = {"Eligibility": "eligible" if action["eligible"] else "ineligible"}
        api(f"node/{node_id(action['machine'])}/eligibility", body)
    elif op == "drain":
        spec = {"Deadline": action["deadline_seconds"] * 10**9, "IgnoreSystemJobs": action.get("ignore_system", False)}
        api(f"node/{node_id(action['machine'])}/drain", {"DrainSpec": spec})
    else:
        steps.perform(scenario | {"name": job_id}, action)
    return None


def run_step(scenario: Json, action: Json) -> Json:
    result, error = steps.attempt(lambda: perform(scenario, action))
    state = steps.settle(scenario["name"], partial(observe, scenario), QUIET_SECONDS)
    return {"action": action, "error": error} | ({"result": result} if result else {}) | {"state": state}


def run_scenario(nomad: str, config_text: str, scenario: Json) -> Json:
    until = time.monotonic() + AGENT_SECONDS
    with cluster(nomad, config_text, scenario["machines"]):
        observed = [run_step(scenario, step["action"]) for step in scenario["steps"]]
        if time.monotonic() > until:
            raise TimeoutError(f"{scenario['name']} ran for so long that Nomad may have collected part of its state")
    return scenario | {"steps": observed}
