#!/usr/bin/env python3
"""Compare a recording of Nomad with the replay example's output for it.

    compare.py RECORDED.json REPLAYED.json [--unexplained OUT.json]

A scenario is compared up to its first differing step, since the two then go their own ways. That
step must fit one of the known differences: those below for services, and those in type_classes.py,
some of which let the comparison go on, for the other types. Exits 1 if one does not, unless
--unexplained names a file for those scenarios, to be recorded again.
"""

import argparse
import copy
import difflib
import json
import re
import sys
from collections import Counter

import replay
import type_classes
from agent import Json

ALLOCATIONS = ("live_allocations", "ended_allocations")


def causes(step):
    """The error's status and its causes, which Nomad lists in any order."""
    error = step["error"]
    return error and (
        error["http_status"],
        sorted(re.sub(r"^\d+ errors? occurred:\n\t\* ", "", error["message"]).split("\n\t* ")),
    )


def newest(state):
    return state["deployments"][-1] if state["deployments"] else {"status": None, "groups": {}}


def differing(nomad, ours):
    """The keys of the allocations that only one side has, or has in that state."""
    left, right = (
        Counter(json.dumps(a, sort_keys=True) for part in ALLOCATIONS for a in s[part]) for s in (nomad, ours)
    )
    return {json.loads(text)["alloc"] for text in (left - right) + (right - left)}


def group_of(key):
    return key.split("[")[0]


def only_in_groups(groups, nomad, ours):
    """Whether nothing differs but these groups' allocations and their part of the newest deployment."""
    others = [
        {name: g for name, g in newest(s)["groups"].items() if name not in groups} for s in (nomad, ours)
    ]
    return (
        nomad["job"]["version"] == ours["job"]["version"]
        and nomad["deployments"][:-1] == ours["deployments"][:-1]
        and others[0] == others[1]
        and {group_of(key) for key in differing(nomad, ours)} <= groups
    )


def revert_skips_canaries(_before, nomad, ours):
    reverted = len(nomad["deployments"]) > 1 and " - rolling back" in nomad["deployments"][-2]["description"]
    # A group with max_parallel 0 has its canaries outside the deployment's groups.
    canaries = {
        a["group"]
        for a in nomad["live_allocations"]
        if a["canary"] and a["job_version"] == nomad["job"]["version"]
    }
    return (
        reverted
        and nomad["deployments"][-2]["job_version"] + 1 == nomad["job"]["version"]
        and canaries
        and not any(g["desired_canaries"] for g in newest(ours)["groups"].values())
        and only_in_groups(canaries, nomad, ours)
    )


def revert_skips_stopped_version(before, nomad, ours):
    restored = nomad["job"]["stopped"] and " - rolling back" in newest(nomad).get("description", "")
    return restored and not before["job"]["stopped"] and not ours["job"]["stopped"]


def resuming_promotes(before, nomad, ours):
    groups = newest(ours)["groups"]
    promoted = {
        name
        for name, g in newest(nomad)["groups"].items()
        if not g["promoted"] and groups.get(name, g)["promoted"]
    }
    ripe = all(g["healthy"] >= g["desired_canaries"] for g in newest(nomad)["groups"].values())
    resumed = (newest(before)["status"], newest(nomad)["status"]) == ("paused", "running")
    return resumed and promoted and ripe and only_in_groups(promoted, nomad, ours)


def tie_among_namesakes(before, nomad, ours):
    """As many of a group that had namesakes were stopped as surplus, but other ones."""
    names = Counter((a["group"], a["index"]) for a in before["live_allocations"])
    crowded = {group for (group, _), holders in names.items() if holders > 1}

    def surplus(state):
        stopped = (a for a in state["ended_allocations"] if "not needed" in a["desired_description"])
        return Counter(a["alloc"] for a in stopped if group_of(a["alloc"]) in crowded)

    only_theirs, only_ours = surplus(nomad) - surplus(ours), surplus(ours) - surplus(nomad)
    groups = Counter(map(group_of, only_theirs.elements()))
    return (
        groups
        and groups == Counter(map(group_of, only_ours.elements()))
        and only_in_groups(set(groups), nomad, ours)
    )


def failed_surplus_is_stopped(_before, nomad, ours):
    """Nomad kept a failed allocation beyond the count, and may since have replaced it."""

    def surplus(state):
        failed = (a for a in state["ended_allocations"] if a["client_status"] == "failed")
        return Counter(a["alloc"] for a in failed if "not needed" in a["desired_description"])

    def failed(state):
        return Counter(a["alloc"] for a in state["ended_allocations"] if a["client_status"] == "failed")

    kept = [key for key in surplus(ours) - surplus(nomad) if failed(nomad)[key] == failed(ours)[key]]
    counts = nomad["versions"][-1]["counts"]
    groups = {
        group_of(key) for key in kept if int(re.search(r"\[(\d+)]", key)[1]) >= counts.get(group_of(key), 0)
    }
    return groups and only_in_groups(groups, nomad, ours)


def verdict_after_the_stop(_before, nomad, ours):
    """Nothing differs but that ended deployments count stopped allocations as unhealthy."""
    plain = copy.deepcopy(nomad)
    stopped = Counter(
        (group_of(a["alloc"]), int(a["alloc"].split("@v")[1]))
        for a in nomad["ended_allocations"]
        if a["client_status"] == "complete"
    )
    for theirs, deployment in zip(plain["deployments"], ours["deployments"]):
        for name, group in theirs["groups"].items():
            own = deployment["groups"].get(name, group)
            unjudged = min(own["placed"] - own["healthy"] - own["unhealthy"], stopped[name, theirs["job_version"]])
            if theirs["status"] in ("failed", "cancelled") and 0 < group["unhealthy"] - own["unhealthy"] <= unjudged:
                group["unhealthy"] = own["unhealthy"]
    return plain == ours


def is_unpaced_group(scenario, number, nomad, ours):
    """Only groups with max_parallel 0 differ: by Nomad's canaries, or by verdicts that it never gives."""
    unpaced, with_canaries = set(), set()
    submitted = [step["action"]["job"] for step in scenario["steps"][: number + 1] if "job" in step["action"]]
    for text in scenario["jobs"][submitted[-1]].split('group "')[1:]:
        if "max_parallel = 0" in text:
            unpaced.add(text.split('"')[0])
            if re.search(r"canary = [1-9]", text):
                with_canaries.add(text.split('"')[0])

    def plain(state):
        live = [
            a | {"health": None} if a["group"] in unpaced and a["deployment"] is not None else a
            for a in state["live_allocations"]
        ]
        return state | {"live_allocations": live}

    def waits(group):
        return any(
            a["group"] == group and a["job_version"] < nomad["job"]["version"]
            for a in nomad["live_allocations"]
        )

    held = set(filter(waits, with_canaries))
    return only_in_groups(held, plain(nomad), plain(ours)) if held else plain(nomad) == plain(ours)


KNOWN = [
    revert_skips_canaries,
    revert_skips_stopped_version,
    resuming_promotes,
    tie_among_namesakes,
    failed_surplus_is_stopped,
    verdict_after_the_stop,
]


def explain_service(recorded: Json, number: int, nomad: Json, ours: Json) -> str:
    if is_unpaced_group(recorded, number, nomad, ours):
        return "unpaced group"
    before = recorded["steps"][number - 1]["state"] if number else None
    fitting = (known for known in KNOWN if before and known(before, nomad, ours))
    return next((known.__name__.replace("_", " ") for known in fitting), "unexplained")


def judge(recorded: Json, replayed: Json) -> tuple[list[set[str]], str]:
    """Return the lasting differences of each step that otherwise agrees, and the class of what follows those."""
    agreed: list[set[str]] = []
    for number, (nomad, ours) in enumerate(zip(recorded["steps"], replayed["steps"], strict=True)):
        if causes(nomad) != causes(ours) or nomad.get("result") != ours.get("result"):
            return agreed, "unexplained"
        if nomad["state"] == ours["state"]:
            agreed.append(set())
        elif "machines" not in recorded:
            return agreed, explain_service(recorded, number, nomad["state"], ours["state"])
        else:
            lasting, verdict = type_classes.explain(recorded, replayed, number)
            if verdict:
                return agreed, verdict
            agreed.append(lasting)
    return agreed, "same"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recorded")
    parser.add_argument("replayed")
    parser.add_argument("--unexplained", help="write those scenarios here, each up to its differing step")
    args = parser.parse_args()
    with open(args.recorded) as recorded, open(args.replayed) as replayed:
        pairs = list(zip(json.load(recorded)["scenarios"], json.load(replayed)["scenarios"], strict=True))

    classes, passed, steps, unexplained = Counter(), Counter(), [], []
    for nomad, ours in pairs:
        lasting, verdict = judge(nomad, ours)
        agreed = len(lasting)
        steps += lasting
        passed.update(set().union(*lasting))
        classes[verdict] += 1
        if verdict == "unexplained":
            unexplained.append(nomad | {"steps": nomad["steps"][: agreed + 1]})
            print(f"{nomad['name']} differs at step {agreed}: {nomad['steps'][agreed]['action']}")
            texts = (
                replay.dumps(json.loads(json.dumps(s["steps"][agreed], sort_keys=True)))
                for s in (nomad, ours)
            )
            print(
                *difflib.unified_diff(*map(str.splitlines, texts), "Nomad", "fleetcore", n=0, lineterm=""),
                sep="\n",
            )
    print(f"{len(pairs)} scenarios, {steps.count(set())} equal steps")
    for verdict, count in classes.most_common():
        print(f"{count:5} {verdict}")
    if passed:
        print(f"{sum(map(bool, steps))} more steps differ only in their records. Scenarios that went on after:")
    for name, count in sorted(passed.items()):
        print(f"{count:5} {name}")
    if args.unexplained:
        with open(args.unexplained, "w") as out:
            out.write(replay.dumps({"scenarios": unexplained}) + "\n")
    sys.exit(bool(unexplained) and not args.unexplained)


if __name__ == "__main__":
    main()
