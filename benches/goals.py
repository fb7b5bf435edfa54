"""What is compared with what, and what each figure must reach. docs/reference/performance.md explains them."""

import operator
from collections.abc import Callable
from dataclasses import dataclass

from chart import Ratio

Figures = dict[str, dict[str, float]]


@dataclass
class Goal:
    key: str
    #: The figures that it is computed from, each as `measurement` for its seconds or as `measurement.figure`.
    inputs: list[str]
    compute: Callable[..., float] = operator.truediv
    at_least: float | None = None
    at_most: float | None = None

    @property
    def measurements(self) -> set[str]:
        return {it.partition(".")[0] for it in self.inputs}

    def judge(self, figures: Figures) -> Ratio:
        parts = (it.partition(".") for it in self.inputs)
        value = self.compute(*(figures[name][figure or "seconds"] for name, _, figure in parts))
        return Ratio(self.key, value, self.at_least, self.at_most)


def per_unit(times_as_many: float) -> Callable[[float, float], float]:
    """Compares the time for each unit of work, where the first side has `times_as_many` units as the second."""
    return lambda first, second: first / second / times_as_many


def per_bound_task(theirs: float, they_bound: float, ours: float, we_bound: float) -> float:
    assert abs(they_bound - we_bound) <= we_bound / 100, "the two sides have not done the same work"
    return theirs / they_bound / (ours / we_bound)


KUBE = ["kube-scheduler.cpu_seconds", "kube-scheduler.bound"]
GOALS = [
    Goal("trace_vs_kube_scheduler", [*KUBE, "trace.cpu_seconds", "trace.bound"], per_bound_task, at_least=200),
    Goal(
        "trace_vs_kube_scheduler_unbatched",
        [*KUBE, "trace-unbatched.cpu_seconds", "trace-unbatched.bound"],
        per_bound_task,
    ),
    Goal("gpu_allocated_percent", ["gpus.percent"], float, at_least=95.4),
    Goal("gpu_allocated_percent_typed", ["gpus-typed.percent"], float, at_least=94.5),
    Goal("place_vs_nomad", ["nomad.place", "batched.place"], at_least=200),
    Goal("roll_vs_nomad", ["nomad.roll", "batched.roll"], at_least=100),
    Goal("memory_vs_nomad", ["nomad.kib_per_allocation", "batched.kib_per_allocation"], at_least=40),
    Goal("place_vs_nomad_unbatched", ["nomad.place", "unbatched.place"]),
    Goal("roll_vs_nomad_unbatched", ["nomad.roll", "unbatched.roll"]),
    Goal("machines_vs_nomad", ["pack.machines", "nomad-pack.machines"], at_most=1),
    Goal("place_vs_floor", ["million", "million-floor"], at_most=4),
    Goal(
        "place_growth",
        ["million", "tenth", "million-floor", "tenth-floor"],
        lambda million, tenth, floor, tenth_floor: million / tenth / (floor / tenth_floor),
        at_most=1.25,
    ),
    Goal("constrained_vs_plain", ["constrained", "million"], at_most=4),
    Goal("small_jobs_vs_large", ["small-jobs", "million"], per_unit(1 / 10), at_most=15),
    Goal("small_jobs_growth", ["small-jobs", "small-jobs-tenth"], per_unit(10), at_most=1.5),
    Goal("two_cores_vs_one", ["durable-on-one-core", "durable-on-two-cores"], at_least=1.3),
    Goal("commit_vs_sync", ["commit", "commit.sync"], at_most=2.5),
    Goal("queue_growth", ["queue-100000", "queue-10000"], per_unit(10), at_most=1.5),
    Goal("dispatch_growth", ["dispatches-100000", "dispatches-10000"], per_unit(10), at_most=1.5),
    Goal("watched_vs_unwatched", ["watched", "unwatched"], at_most=1.1),
    Goal("report_growth", ["report-in-crowd", "report-alone"], at_most=3),
    Goal("report_vs_channel", ["report-alone", "channel"], at_most=4),
    Goal("stall_vs_job", ["stall.p99", "stall"], at_most=0.1),
    Goal("provision_vs_ideal", ["provision", "provision.ideal"], at_most=1.05),
    Goal("go_vs_rust", ["roll-from-go", "roll"], at_most=1.3),
    Goal("consolidated_vs_fresh", ["consolidate.ratio"], float, at_most=1.1),
    Goal("one_core_vs_all", ["million-on-one-core", "million"]),
]
