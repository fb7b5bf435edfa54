"""Draws seeded random scenarios for batch, system and sysbatch jobs, each on machines of its own."""

import copy
import random
import sys
import time

import cluster_steps
from agent import Json
from cluster import cluster

TYPES = ["batch", "system", "sysbatch"]
GROUPS = ["web", "api"]
RACKS = ["r1", "r1", "r2"]
# Long enough for a quick reschedule, or a drain, to be over.
WAIT_SECONDS = 22
PROGRAMS = {
    "runs": '"/bin/sleep"\n args = ["3600"]',
    "succeeds": '"/bin/true"',
    "fails": '"/bin/false"',
}
RESCHEDULE = {
    "never": "attempts = 0",
    "once": 'attempts = 1\n interval = "1h"\n delay = "20s"\n delay_function = "constant"',
}


def group_text(job_type: str, name: str, g: Json) -> str:
    blocks = ""
    if g["rack"]:
        blocks += f' constraint {{\n attribute = "${{meta.rack}}"\n value = "{g["rack"]}"\n }}\n'
    if job_type == "batch":
        blocks += f" reschedule {{\n unlimited = false\n {RESCHEDULE[g['reschedule']]}\n }}\n"
    if job_type == "system":
        blocks += f""" update {{
 health_check = "manual"
 max_parallel = {g["max_parallel"]}
 canary = {g["canary"]}
 auto_promote = {str(g["auto_promote"] and g["canary"] > 0).lower()}
 auto_revert = {str(g["auto_revert"]).lower()}
 }}
"""
    return f"""group "{name}" {{
 count = {g["count"]}
{blocks} restart {{
 attempts = {g["restarts"]}
 interval = "1h"
 delay = "1s"
 mode = "fail"
 }}
 task "app" {{
 driver = "raw_exec"
 kill_timeout = "{g["kill_timeout"]}s"
 config {{
 command = {PROGRAMS[g["program"]]}
 }}
 env {{ REV = "{g["rev"]}" }}
 logs {{ disabled = true }}
 resources {{
 cpu = 20
 memory = 16
 }}
 }}
}}
"""


class Story:
    """Draws one scenario's actions. The seed's remainder gives the job's type."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.type = TYPES[seed % len(TYPES)]
        # One machine for batch, so that no action depends on where Nomad put an allocation.
        racks = RACKS[:1] if self.type == "batch" else RACKS
        machines = [
            {"name": f"m{number}", "cpu": 1000, "memory": 1024, "meta": {"rack": rack}}
            for number, rack in enumerate(racks, 1)
        ]
        self.scenario: Json = {"name": f"{self.type}-{seed}", "machines": machines}
        if self.type != "system":  # a rollout takes its machines in any order
            self.scenario["forced_placement"] = True
        self.scenario |= {"jobs": {}, "steps": []}
        self.groups = {name: self.new_group() for name in GROUPS[: 2 if self.chance(0.3) else 1]}
        self.submitted: list[tuple[str, dict[str, Json]]] = []

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def choices(self) -> Json:
        common = {"kill_timeout": [3, 4, 5, 6], "restarts": [0, 0, 1], "rack": [None, None, None, "r1", "r2"]}
        finite = {"program": ["runs", "runs", "succeeds", "succeeds", "fails"]}
        if self.type == "batch":
            return common | finite | {"count": [0, 1, 1, 2, 2, 2, 3, 3], "reschedule": list(RESCHEDULE), "rack": [None]}
        if self.type == "sysbatch":
            return common | finite | {"count": [1, 1, 1, 2]}
        return common | {
            "program": ["runs"],
            "count": [1],
            "max_parallel": [1, 1, 2, 3],
            "canary": [0, 0, 0, 30, 50, 100],
            "auto_promote": [False, False, True],
            "auto_revert": [False, True],
        }

    def new_group(self) -> Json:
        return {field: self.random.choice(values) for field, values in self.choices().items()} | {"rev": "a"}

    def edit(self) -> None:
        if self.chance(0.12):
            name = self.random.choice(GROUPS)
            if name not in self.groups:
                self.groups[name] = self.new_group()
            elif len(self.groups) > 1:
                del self.groups[name]
        for group in self.groups.values():
            fresh = self.new_group()
            group.update({field: fresh[field] for field in self.choices() if self.chance(0.3)})
            if self.chance(0.5):
                group["rev"] = chr(ord("a") + len(self.submitted))

    def submit(self) -> Json:
        if self.submitted and self.chance(0.25):
            key, groups = self.random.choice(self.submitted[-2:])
            self.groups = copy.deepcopy(groups)
            return {"op": "submit", "job": key}
        if self.submitted:
            self.edit()
        key = chr(ord("a") + len(self.submitted))
        self.submitted.append((key, copy.deepcopy(self.groups)))
        text = "".join(group_text(self.type, name, group) for name, group in self.groups.items())
        self.scenario["jobs"][key] = f'job "{self.scenario["name"]}" {{\ntype = "{self.type}"\n{text}}}\n'
        return {"op": "submit", "job": key}

    def must_wait(self, state: Json) -> bool:
        """A reschedule or a deadline that is a few seconds away must not race with the next action."""
        if self.scenario["steps"][-1]["action"]["op"] == "wait":
            return False
        quick = any(group.get("reschedule") == "once" for _, groups in self.submitted for group in groups.values())
        failed = any((a["desired_status"], a["client_status"]) == ("run", "failed") for a in state["ended_allocations"])
        return (quick and failed) or "draining" in state.get("closed_machines", {}).values()

    def set_health(self, keys: list[str]) -> Json:
        if len(self.scenario["steps"]) > 1 and self.chance(0.3):
            keys = self.random.sample(keys, self.random.randint(1, len(keys)))
        if self.chance(0.1):
            return {"op": "set_health", "healthy": keys[1:], "unhealthy": keys[:1]}
        return {"op": "set_health", "healthy": keys}

    def change_machine(self, state: Json) -> Json:
        closed = state.get("closed_machines", {})
        machine = self.random.choice(self.scenario["machines"])["name"]
        if machine not in closed and self.chance(0.5):
            return {"op": "drain", "machine": machine, "deadline_seconds": 15}
        return {"op": "set_eligible", "machine": machine, "eligible": machine in closed}

    def next_action(self, state: Json | None) -> Json:
        if state is None:
            return self.submit()
        if self.must_wait(state):
            return {"op": "wait", "seconds": WAIT_SECONDS}

        deployments, live = state["deployments"], state["live_allocations"]
        newest = deployments[-1] if deployments else {"status": None, "groups": {}}
        active, paused = newest["status"] in ("running", "paused"), newest["status"] == "paused"
        undecided = [a["alloc"] for a in live if a["deployment"] == len(deployments) - 1 and a["health"] == "unset"]
        ripe = any(0 < g["desired_canaries"] <= g["healthy"] and not g["promoted"] for g in newest["groups"].values())
        # In the middle of a rollout, what a machine holds was Nomad's choice.
        uniform = self.type != "system" or (
            not active and all(a["job_version"] == state["job"]["version"] for a in live)
        )
        closed = state.get("closed_machines", {})
        weights = {
            "submit": 2 if active else 10,
            "health": 14 if active and undecided else 0,
            "promote": (14 if ripe else 0.5) if active else 0,
            "pause": 0.6 if active else 0,
            "resume": 6 if paused else 0,
            "fail": 0.5 if active else 0,
            "stop": 0.3 if state["job"]["stopped"] else 1,
            "scale": 1.5 if self.type == "batch" else 0,
            "evaluate": 2,
            "stop_alloc": 2 if live and uniform else 0,
            "machine": (1.5 if self.type == "batch" else 4) + 4 * len(closed) if uniform else 0,
        }
        [op] = self.random.choices(list(weights), list(weights.values()))
        if op == "submit":
            return self.submit()
        if op == "health":
            return self.set_health(undecided)
        if op == "scale":
            return {"op": op, "group": self.random.choice(list(self.groups)), "count": self.random.randint(0, 3)}
        if op == "evaluate":
            return {"op": op, "force_reschedule": self.chance(0.5)}
        if op == "stop_alloc":
            return {"op": op, "alloc": self.random.choice(live)["alloc"]}
        if op == "machine":
            return self.change_machine(state)
        return {"op": op}


def record(nomad: str, config_text: str, seed: int) -> Json:
    story, state = Story(seed), None
    scenario = story.scenario
    length = story.random.randint(10, 14) if story.type == "system" else story.random.randint(7, 10)
    until = time.monotonic() + cluster_steps.AGENT_SECONDS
    with cluster(nomad, config_text, scenario["machines"]):
        try:
            while len(scenario["steps"]) < length:
                step = cluster_steps.run_step(scenario, story.next_action(state))
                if time.monotonic() > until:
                    break
                scenario["steps"].append(step)
                state = step["state"]
        except TimeoutError as error:
            print(f"seed {seed} ends early: {error!r:.100}", file=sys.stderr)
    return scenario
