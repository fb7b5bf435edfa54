#!/usr/bin/env python3
"""Record seeded random scenarios from a real Nomad agent, isolated as replay.py isolates it.

    generate.py --nomad BIN --config nomad-agent.hcl --first 0 --count 100 --out TRACES.json

With --job-types the jobs are batch, system and sysbatch in turn, in the format of job-types.json.
Without it they are services, in the format of traces.json.

Each action is drawn after looking at the state, so that most of them apply. A seed therefore gives
the same scenario again except where Nomad breaks a tie at random.
"""

import argparse
import copy
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import replay
import steps
import type_stories
from agent import Agent, Json, api, isolate
from cluster_steps import AGENT_SECONDS

GROUPS = ["web", "api"]
# Long enough for a short progress deadline, or every quick reschedule, to be over.
WAIT_SECONDS = 32
RESCHEDULE = {
    "never": "attempts = 0\n unlimited = false",
    "late": 'attempts = 0\n unlimited = true\n delay = "10m"\n delay_function = "constant"',
    "once": 'attempts = 1\n interval = "1h"\n unlimited = false\n delay = "15s"\n delay_function = "constant"',
}
DEADLINES = {
    "long": "",
    "none": 'progress_deadline = "0s"',
    "short": 'healthy_deadline = "20s"\n progress_deadline = "25s"',
}


def group_text(name: str, g: Json) -> str:
    program = '"/bin/sh"\n args = ["-c", "exit 1"]' if g["crashes"] else '"/bin/sleep"\n args = ["900"]'
    return f"""group "{name}" {{
 count = {g["count"]}
 meta {{ note = "{g["meta"]}" }}
 update {{
 health_check = "{g["health_check"]}"
 min_healthy_time = "2s"
 max_parallel = {g["max_parallel"]}
 canary = {g["canary"]}
 auto_promote = {str(g["auto_promote"] and g["canary"] > 0).lower()}
 auto_revert = {str(g["auto_revert"]).lower()}
 {DEADLINES[g["deadline"]]}
 }}
 migrate {{ min_healthy_time = "1s" }}
 restart {{
 attempts = 0
 mode = "fail"
 }}
 reschedule {{
 {RESCHEDULE[g["reschedule"]]}
 }}
 task "app" {{
 driver = "raw_exec"
 kill_timeout = "{g["kill_timeout"]}s"
 config {{
 command = {program}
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
    """Draws one scenario's actions."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.scenario: Json = {"name": f"seed-{seed}", "jobs": {}, "steps": []}
        self.automatic = self.chance(0.2)
        self.groups = {name: self.new_group() for name in GROUPS[: 2 if self.chance(0.4) else 1]}
        self.submitted: list[tuple[str, dict[str, Json]]] = []
        self.must_wait = False

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def draw(self, field: str) -> Any:
        choices: Json = {
            "count": [0, 1, 1, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5],
            "max_parallel": [0, 1, 1, 1, 1, 2, 2, 2, 3, 5],
            "canary": [0, 0, 0, 0, 1, 1, 1, 2, 2, 3, 5],
            "auto_promote": [False, False, True],
            "auto_revert": [False, True],
            "kill_timeout": [3, 4, 5, 6],
            "meta": "wxyz",
        }
        return self.random.choice(choices[field])

    def new_group(self) -> Json:
        fields = ["count", "max_parallel", "canary", "auto_promote", "auto_revert", "kill_timeout", "meta"]
        return {field: self.draw(field) for field in fields} | {
            "rev": "a",
            "crashes": False,
            "health_check": "task_states" if self.automatic else "manual",
            "reschedule": self.random.choice(list(RESCHEDULE)),
            "deadline": "none" if self.chance(0.25) else "long",
        }

    def edit(self) -> None:
        odds = {"count": 0.3, "max_parallel": 0.15, "canary": 0.2, "auto_promote": 0.1}
        odds |= {"auto_revert": 0.1, "kill_timeout": 0.2, "meta": 0.1}
        if self.chance(0.12):
            name = self.random.choice(GROUPS)
            if name not in self.groups:
                self.groups[name] = self.new_group()
            elif len(self.groups) > 1:
                del self.groups[name]
        for group in self.groups.values():
            group.update({field: self.draw(field) for field, odd in odds.items() if self.chance(odd)})
            group["crashes"] = self.automatic and self.chance(0.3)
            if group["max_parallel"] == 0 and self.chance(0.75):
                group["canary"] = 0  # Nomad replaces such canaries at random, which ends the comparison
            if self.chance(0.6):
                group["rev"] = chr(ord("a") + len(self.submitted))

    def submit(self) -> Json:
        if self.submitted and self.chance(0.15):
            key, groups = self.random.choice(self.submitted[-2:])
            self.groups = copy.deepcopy(groups)
            return {"op": "submit", "job": key}
        if self.submitted:
            self.edit()
        key, groups = chr(ord("a") + len(self.scenario["jobs"])), self.groups
        if self.submitted and not self.automatic and self.chance(0.04):
            groups = {name: group | {"deadline": "short"} for name, group in groups.items()}
            self.must_wait = True
        else:
            self.submitted.append((key, copy.deepcopy(groups)))
        text = "".join(group_text(name, group) for name, group in groups.items())
        self.scenario["jobs"][key] = f'job "{self.scenario["name"]}" {{\n{text}}}\n'
        return {"op": "submit", "job": key}

    def set_health(self, keys: list[str], thorough: bool) -> Json:
        if not thorough and self.chance(0.45):
            keys = self.random.sample(keys, self.random.randint(1, len(keys)))
        if not thorough and self.chance(0.12):
            return {"op": "set_health", "healthy": keys[1:], "unhealthy": keys[:1]}
        return {"op": "set_health", "healthy": keys}

    def expects_verdict(self, state: Json) -> bool:
        def judged(alloc: Json) -> bool:
            if alloc["deployment"] is None:
                return True
            return self.automatic and alloc["group"] in state["deployments"][alloc["deployment"]]["groups"]

        return any(alloc["health"] == "unset" and judged(alloc) for alloc in state["live_allocations"])

    def next_action(self, state: Json | None) -> Json:
        if state is None:
            return self.submit()
        # A reschedule that is a few seconds away must not race with the next action.
        quick = any(
            group["reschedule"] == "once" for _, groups in self.submitted for group in groups.values()
        )
        failed = any(
            (a["desired_status"], a["client_status"]) == ("run", "failed") for a in state["ended_allocations"]
        )
        if self.must_wait or (quick and failed and self.scenario["steps"][-1]["action"]["op"] != "wait"):
            self.must_wait = False
            return {"op": "wait", "seconds": WAIT_SECONDS}

        deployments, live = state["deployments"], state["live_allocations"]
        newest = deployments[-1] if deployments else {"status": None, "groups": {}}
        active, paused = newest["status"] in ("running", "paused"), newest["status"] == "paused"
        uses = Counter(a["alloc"] for a in live)
        named = [a for a in live if uses[a["alloc"]] == 1]
        undecided = [
            a["alloc"] for a in named if a["deployment"] == len(deployments) - 1 and a["health"] == "unset"
        ]
        waiting = [g for g in newest["groups"].values() if g["desired_canaries"] and not g["promoted"]]
        ripe = any(g["healthy"] >= g["desired_canaries"] for g in waiting)
        if active and undecided and len(self.scenario["steps"]) == 1 and self.chance(0.75):
            return self.set_health(undecided, thorough=True)

        rare = 0.15 if deployments else 0
        weights = {
            "submit": 2.5 if active else 10,
            "health": 10 if active and undecided else 0,
            "any_health": (0.5 if active else rare) if named and not self.automatic else 0,
            "promote": (10 if ripe else 0.6) if active else rare,
            "pause": 1 if active else rare,
            "resume": 5 if paused else 2 * rare,
            "fail": 0.7 if active else rare,
            "stop": 2 if state["job"]["stopped"] else 0.5,
            "scale": 0.3 if active else 2,
        }
        [op] = self.random.choices(list(weights), list(weights.values()))
        if op == "submit":
            return self.submit()
        if op == "health":
            return self.set_health(undecided, thorough=False)
        if op == "any_health":
            return self.set_health([self.random.choice(named)["alloc"]], thorough=False)
        if op == "scale":
            return {"op": op, "group": self.random.choice(list(self.groups)), "count": self.draw("count")}
        if op == "promote" and newest["groups"] and self.chance(0.4):
            return {"op": op, "groups": [self.random.choice(list(newest["groups"]))]}
        return {"op": op}


def record(until: float, seed: int) -> Json:
    story, state = Story(seed), None
    scenario = story.scenario
    length = story.random.randint(6, 9) if story.automatic else story.random.randint(10, 16)
    try:
        while len(scenario["steps"]) < length:
            step = steps.run_step(scenario, story.next_action(state))
            for _ in range(3):  # on a busy machine the client can be later than the quiet period
                if story.expects_verdict(step["state"]):
                    step["state"] = steps.settle(scenario["name"])
            if time.monotonic() > until:
                break
            scenario["steps"].append(step)
            state = step["state"]
    except TimeoutError as error:
        print(f"seed {seed} ends early: {error!r:.100}", file=sys.stderr)
    api(f"job/{scenario['name']}", method="DELETE")
    return scenario


def record_services(nomad: str, config_text: str, seeds: range, parallel: int) -> list[Json]:
    until = time.monotonic() + AGENT_SECONDS
    with Agent(nomad, config_text), ThreadPoolExecutor(parallel) as pool:
        return list(pool.map(partial(record, until), seeds))


def record_job_types(nomad: str, config_text: str, seeds: range, parallel: int) -> list[Json]:
    with ThreadPoolExecutor(parallel) as pool:
        return list(pool.map(partial(type_stories.record, nomad, config_text), seeds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nomad", required=True, help="the nomad binary (executable by nobody)")
    parser.add_argument("--config", required=True, help="the isolated agent configuration")
    parser.add_argument("--job-types", action="store_true", help="batch, system and sysbatch jobs, not services")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="how many scenarios")
    parser.add_argument("--parallel", type=int, default=16, help="scenarios run at once")
    parser.add_argument("--out", required=True, help="the trace file, rewritten after each round")
    args = parser.parse_args()
    isolate()

    with open(args.config) as config:
        config_text = config.read()
    document: Json = {"title": "Random scenarios observed on HashiCorp Nomad 1.11.3", "scenarios": []}
    seeds = range(args.first, args.first + args.count)
    record_round = record_job_types if args.job_types else record_services
    for start in range(0, len(seeds), 2 * args.parallel):
        chosen = seeds[start : start + 2 * args.parallel]
        document["scenarios"] += record_round(args.nomad, config_text, chosen, args.parallel)
        with open(args.out, "w") as out:
            out.write(replay.dumps(document) + "\n")


if __name__ == "__main__":
    main()
