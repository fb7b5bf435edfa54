"""The intended differences that a random batch, system or sysbatch scenario can show.

Those in LASTING concern only the records. Each takes what it explains out of the two states and says whether
it found any, and the comparison goes on. After one in PARTING, other things run, so the comparison ends.
"""

import copy
import re
from collections.abc import Callable
from dataclasses import dataclass

from agent import Json

UPDATED = "alloc is being updated due to job update"
NOT_NEEDED = "alloc not needed due to job update"
RESCHEDULED = "alloc was rescheduled because it failed"
LIVE, ENDED = "live_allocations", "ended_allocations"
NOMAD_VERSIONS = 6

Slot = tuple[str, int, str | None]


def slot(alloc: Json) -> Slot:
    """The group, the index and, where the trace has it, the machine."""
    group, index = re.split(r"[\[\]]", alloc["alloc"])[:2]
    return group, int(index), alloc.get("machine")


def version(alloc: Json) -> int:
    return int(alloc["alloc"].split("@v")[1])


def without(record: Json, *keys: str) -> Json:
    return {key: value for key, value in record.items() if key not in keys}


def awaits_promotion(group: Json) -> bool:
    return group["desired_canaries"] > 0 and not group["promoted"]


@dataclass
class Step:
    """One step's two states, without the allocations that they share."""

    scenario: Json
    history: list[Json]  # Nomad's steps, with this one last
    our_history: list[Json]
    nomad: Json
    ours: Json

    @classmethod
    def at(cls, recorded: Json, replayed: Json, number: int) -> "Step":
        history, our_history = recorded["steps"][: number + 1], replayed["steps"][: number + 1]
        nomad, ours = copy.deepcopy(history[-1]["state"]), copy.deepcopy(our_history[-1]["state"])
        step = cls(recorded, history, our_history, nomad, ours)
        for part in (LIVE, ENDED):
            step.cancel(part, lambda theirs, own: theirs == own)
        return step

    def cancel(self, part: str, match: Callable[[Json, Json], bool]) -> bool:
        """Remove the pairs of allocations that match, and say whether there were any."""
        found = False
        for theirs in list(self.nomad[part]):
            if own := next((own for own in self.ours[part] if match(theirs, own)), None):
                self.nomad[part].remove(theirs)
                self.ours[part].remove(own)
                found = True
        return found

    def reworded(self, theirs: str, own: str, fits: Callable[[Json], bool]) -> bool:
        return self.cancel(
            ENDED,
            lambda a, b: a["desired_description"] == theirs and b == a | {"desired_description": own} and fits(a),
        )

    @property
    def type(self) -> str:
        return str(next(iter(self.scenario["jobs"].values())).split('type = "')[1].split('"')[0])

    @property
    def action(self) -> Json:
        return dict(self.history[-1]["action"])

    @property
    def before(self) -> Json:
        return dict(self.history[-2]["state"])

    def since(self, alloc: Json) -> list[int]:
        """The steps at which the job had a later version than the allocation."""
        jobs = (step["state"]["job"] for step in self.history)
        return [number for number, job in enumerate(jobs) if job and job["version"] > version(alloc)]

    def unsuited(self, group: str, number: int) -> set[str]:
        """The machines that the group's constraint excluded in the text last submitted by that step."""
        keys = [step["action"]["job"] for step in self.history[: number + 1] if "job" in step["action"]]
        text = self.scenario["jobs"][keys[-1]].partition(f'group "{group}"')[2].partition('group "')[0]
        rack = re.search(r'meta\.rack}"\s+value += "(\w+)"', text)
        return {m["name"] for m in self.scenario["machines"] if rack and m["meta"]["rack"] != rack[1]}

    def has_lost_its_machine(self, alloc: Json) -> bool:
        group, _, machine = slot(alloc)
        excluded = {name for number in self.since(alloc) for name in self.unsuited(group, number)}
        return machine in excluded if machine else bool(excluded)

    def equal_but(self, *keys: str) -> bool:
        return without(self.nomad, *keys) == without(self.ours, *keys)

    def equal_but_status_and(self, *keys: str) -> bool:
        same_job = without(self.nomad["job"], "status") == without(self.ours["job"], "status")
        runs = self.type == "system" or bool(self.our_history[-1]["state"][LIVE])
        status = "running" if runs else "pending" if "blocked" in self.ours else "dead"
        return same_job and self.ours["job"]["status"] == status and self.equal_but("job", *keys)

    def additions(self) -> list[Json]:
        """The current version's allocations that only fleetcore has, if nothing else differs but the job's status."""
        added = self.ours[LIVE] + self.ours[ENDED]
        is_current = all(version(alloc) == self.ours["job"]["version"] for alloc in added)
        is_all = not self.nomad[LIVE] + self.nomad[ENDED] and self.equal_but_status_and(LIVE, ENDED)
        is_once = len(set(map(slot, added))) == len(added)
        return added if is_current and is_all and is_once else []


def releases_are_retained(step: Step) -> bool:
    theirs, own = step.nomad["versions"], step.ours["versions"]
    if len(theirs) < NOMAD_VERSIONS or len(own) == len(theirs):
        return False
    step.ours["versions"] = [v for v in own if v in theirs or v["version"] > theirs[-1]["version"] - NOMAD_VERSIONS]
    return len(step.ours["versions"]) < len(own)


def ended_allocation_is_stopped(step: Step) -> bool:
    """It had ended by itself, and its slot has been given up or run again since."""

    def is_given_up(alloc: Json) -> bool:
        group, index, machine = slot(alloc)
        for number in step.since(alloc):
            state = step.history[number]["state"]
            is_gone = state["job"]["stopped"] or index >= state["versions"][-1]["counts"].get(group, 0)
            if is_gone or machine in step.unsuited(group, number) or machine in state.get("closed_machines", {}):
                return True
        return False

    def has_reason(alloc: Json) -> bool:
        reason = alloc["desired_description"]
        if reason == RESCHEDULED:
            retried = any(earlier["action"].get("force_reschedule") for earlier in step.history)
            return retried and alloc["client_status"] == "failed"
        if reason == UPDATED:
            return step.type == "batch" and bool(step.since(alloc))
        return reason == NOT_NEEDED and is_given_up(alloc)

    def match(theirs: Json, own: Json) -> bool:
        untouched = own | {"desired_status": "run", "desired_description": ""}
        return (
            without(theirs, "desired_status", "desired_description")
            == without(own, "desired_status", "desired_description")
            and any(untouched in earlier["state"][ENDED] for earlier in step.history)
            and own["desired_status"] == "stop"
            and has_reason(own)
        )

    return step.cancel(ENDED, match)


def unsuited_is_not_needed(step: Step) -> bool:
    return step.type != "batch" and step.reworded(UPDATED, NOT_NEEDED, step.has_lost_its_machine)


def promotion_is_announced_at_once(step: Step) -> bool:
    if not step.nomad["deployments"] or len(step.nomad["deployments"]) != len(step.ours["deployments"]):
        return False
    theirs, own = step.nomad["deployments"][-1], step.ours["deployments"][-1]
    found = (
        theirs["description"] == "Deployment is running"
        and own["description"].endswith((" but requires manual promotion", " pending automatic promotion"))
        and any(map(awaits_promotion, theirs["groups"].values()))
    )
    if found:
        theirs["description"] = own["description"]
    return bool(found)


def ended_deployment_keeps_its_counts(step: Step) -> bool:
    found = False
    earlier = step.our_history[-2]["state"]["deployments"]
    for theirs, own, was in zip(step.nomad["deployments"], step.ours["deployments"], earlier):
        if own == was and own["status"] not in ("running", "paused"):
            for name, group in theirs["groups"].items():
                total = own["groups"].get(name, group)["desired_total"]
                found |= total != group["desired_total"]
                group["desired_total"] = total
    return found


def cut_work_runs_again(step: Step) -> bool:
    """A random batch scenario has one machine, so what its drain stops can only wait."""
    return (
        step.type == "batch"
        and "draining" in step.before.get("closed_machines", {}).values()
        and bool(step.before[LIVE])
        and (step.nomad["job"]["status"], step.ours["job"]["status"]) == ("dead", "pending")
        and "blocked" in step.ours
        and step.equal_but_status_and("blocked")
    )


def sysbatch_reaches_new_machines(step: Step) -> bool:
    joined = step.type == "sysbatch" and step.action.get("eligible") and step.before["job"]["status"] == "running"
    return bool(joined) and {slot(alloc)[2] for alloc in step.additions()} == {step.action["machine"]}


def sysbatch_runs_again(step: Step) -> bool:
    if step.action.get("force_reschedule"):
        due = [a for a in step.before[ENDED] if (a["desired_status"], a["client_status"]) == ("run", "failed")]
    else:
        due = step.before[ENDED] if step.action["op"] == "submit" and step.before["job"]["stopped"] else []
    added = set(map(slot, step.additions()))
    return step.type == "sysbatch" and bool(added) and added <= set(map(slot, due))


def stopped_allocation_is_replaced(step: Step) -> bool:
    if step.action["op"] != "stop_alloc" or step.type == "batch":
        return False
    stopped = [alloc for alloc in step.before[LIVE] if alloc["alloc"] == step.action["alloc"]]
    return bool(stopped) and list(map(slot, step.additions())) == [slot(stopped[0])]


def keeps_only(step: Step, machines: Callable[[str], set[str]]) -> bool:
    """Whether all that differs is that a new version left allocations running on these machines of each group."""
    kept, stopped = step.ours[LIVE], step.nomad[ENDED]
    slots = [slot(alloc) for alloc in kept]
    if step.action["op"] != "submit" or step.nomad[LIVE] or step.ours[ENDED] or not kept:
        return False
    if sorted(slots) != sorted(map(slot, stopped)):
        return False
    for group, index, machine in slots:
        fits = machine in machines(group) if machine else slots.count((group, index, None)) <= len(machines(group))
        if not fits:
            return False

    # Those that were updated in place belong to the new deployment, which without them may have nothing to do.
    plain = copy.deepcopy(step)
    deployments = plain.ours["deployments"]
    joined = [alloc for alloc in kept if alloc["deployment"] == len(deployments) - 1]
    for alloc in joined:
        for counter in ("desired_total", "placed"):
            deployments[-1]["groups"][alloc["group"]][counter] -= 1
    if joined and not any(group["desired_total"] for group in deployments[-1]["groups"].values()):
        deployments[-1] |= {"status": "successful", "description": "Deployment completed successfully"}
        plain.ours["versions"][-1]["stable"] = True
    return plain.equal_but_status_and(LIVE, ENDED)


def cordon_keeps_allocations(step: Step) -> bool:
    return step.type != "batch" and keeps_only(step, lambda _: set(step.ours.get("closed_machines", {})))


def canaries_come_before_stops(step: Step) -> bool:
    def machines(group: str) -> set[str]:
        progress = step.ours["deployments"][-1]["groups"].get(group)
        held = step.unsuited(group, len(step.history) - 1) if progress and awaits_promotion(progress) else set()
        return held | set(step.ours.get("closed_machines", {}))

    return step.type == "system" and keeps_only(step, machines)


def failure_halts_the_rollout(step: Step) -> bool:
    """Nomad gave the failed version to more machines, outside the deployment."""
    spread, current = step.nomad[LIVE], step.nomad["job"]["version"]
    newest = step.nomad["deployments"][-1:]
    return (
        [(d["status"], d["job_version"]) for d in newest] == [("failed", current)]
        and all((version(alloc), alloc["deployment"]) == (current, None) for alloc in spread)
        and sorted(a["alloc"] for a in step.nomad[ENDED]) == sorted(a["alloc"] for a in step.ours[LIVE])
        and sorted(map(slot, spread)) == sorted(map(slot, step.ours[LIVE]))
        and bool(spread)
        and not step.ours[ENDED]
        and step.equal_but(LIVE, ENDED)
    )


def version_after_a_failure_is_deployed(step: Step) -> bool:
    """Only fleetcore has a deployment for it, which holds all its allocations, and no group runs fewer."""
    theirs, own, current = step.nomad["deployments"], step.ours["deployments"], step.ours["job"]["version"]
    return (
        len(own) == len(theirs) + 1 > 1
        and theirs[:-1] == own[:-2]
        and without(theirs[-1], "groups") == without(own[-2], "groups")
        and (theirs[-1]["status"], own[-1]["job_version"]) == ("failed", current)
        and all(alloc["deployment"] == len(theirs) for alloc in step.ours[LIVE] if version(alloc) == current)
        and all(
            list(map(slot, step.ours[LIVE])).count(name) >= list(map(slot, step.nomad[LIVE])).count(name)
            for name in map(slot, step.nomad[LIVE])
        )
        and step.equal_but(LIVE, ENDED, "deployments")
    )


LASTING = [
    releases_are_retained,
    ended_allocation_is_stopped,
    unsuited_is_not_needed,
    promotion_is_announced_at_once,
    ended_deployment_keeps_its_counts,
]
PARTING = [
    cut_work_runs_again,
    sysbatch_reaches_new_machines,
    sysbatch_runs_again,
    stopped_allocation_is_replaced,
    cordon_keeps_allocations,
    canaries_come_before_stops,
    failure_halts_the_rollout,
    version_after_a_failure_is_deployed,
]


def explain(recorded: Json, replayed: Json, number: int) -> tuple[set[str], str | None]:
    """For a step whose states differ: its lasting differences, and the class of the rest, if any is left."""
    step = Step.at(recorded, replayed, number)
    if number == 0 or not (step.before["job"] and step.nomad["job"] and step.ours["job"]):
        return set(), "unexplained"
    lasting = {known.__name__.replace("_", " ") for known in LASTING if known(step)}
    if step.nomad == step.ours:
        return lasting, None
    return lasting, next((known.__name__.replace("_", " ") for known in PARTING if known(step)), "unexplained")
