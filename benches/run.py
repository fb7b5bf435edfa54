#!/usr/bin/env python3
"""Runs the benchmarks that `make bench` has built, and writes bench.json and bench.svg beside them."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from chart import draw
from goals import GOALS, Figures

ROOT = Path(__file__).resolve().parent.parent
#: How often to run each measurement, and how.
Commands = dict[str, tuple[int, list[str]]]


def run(command: list[str], scratch: Path) -> dict[str, float]:
    """Runs one measurement in a process and an empty folder of its own."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True)
    figures: dict[str, float] = json.loads(done.stdout)
    return figures


def measure(commands: Commands, scratch: Path) -> Figures:
    """Medians over each command's runs. They take turns, so that a slow spell meets both sides of a ratio."""
    samples: dict[str, list[dict[str, float]]] = {}
    for turn in range(max(runs for runs, _ in commands.values())):
        for name, (runs, command) in commands.items():
            if turn < runs:
                samples.setdefault(name, []).append(run(command, scratch))
                print(f"{name} {turn + 1}/{runs}: {samples[name][-1]}", flush=True)
    return {
        name: {key: statistics.median(it[key] for it in runs) for key in runs[0]} for name, runs in samples.items()
    }


def on_cores(count: int) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, sorted(os.sched_getaffinity(0))[:count]))]


def trace_commands(built: Path, trace: Path, runs: int, kube_runs: int) -> Commands:
    speed = str(built / "speed")
    plane = ["env", "STAND_IN=no", "APISERVER_FLAGS=--disable-admission-plugins=TaintNodesByCondition"]
    plane.append(str(ROOT / "tests/peers/with-kubernetes"))
    return {
        "kube-scheduler": (kube_runs, [*plane, sys.executable, str(ROOT / "benches/kube.py"), str(trace)]),
        **{name: (runs, [speed, name, str(trace)]) for name in ("trace", "trace-unbatched")},
        # These depend on nothing but their seeds.
        "gpus": (1, [speed, "gpus", str(trace), "default"]),
        "gpus-typed": (1, [speed, "gpus", str(trace), "gpuspec33"]),
    }


def commands(built: Path, runs: int, nomad_runs: int) -> Commands:
    speed, few = str(built / "speed"), min(runs, 3)
    nomad = [sys.executable, str(ROOT / "benches/nomad.py"), shutil.which("nomad") or "nomad"]
    nomad.append(str(ROOT / "tests/nomad/nomad-agent.hcl"))
    plain = ["report-alone", "report-in-crowd", "channel", "stall", "provision", "roll"]
    return {
        "nomad": (nomad_runs, [*nomad, "scale"]),
        "nomad-pack": (nomad_runs, [*nomad, "pack"]),
        "batched": (runs, [str(built / "roll"), "batched"]),
        "unbatched": (few, [str(built / "roll"), "unbatched"]),
        "million": (runs, [speed, "place", "1000"]),
        "million-floor": (runs, [speed, "floor", "1000"]),
        "tenth": (runs, [speed, "place", "100"]),
        "tenth-floor": (runs, [speed, "floor", "100"]),
        "constrained": (runs, [speed, "place-constrained", "1000"]),
        "million-on-one-core": (runs, [*on_cores(1), speed, "place", "1000"]),
        "small-jobs": (runs, [speed, "small-jobs", "100000"]),
        "small-jobs-tenth": (runs, [speed, "small-jobs", "10000"]),
        "durable-on-one-core": (runs, [*on_cores(1), speed, "place-durably", "."]),
        "durable-on-two-cores": (runs, [*on_cores(2), speed, "place-durably", "."]),
        "commit": (runs, [speed, "commit", "."]),
        **{
            f"{name}-{length}": (few, [speed, name, str(length)])
            for name in ("queue", "dispatches")
            for length in (10_000, 100_000)
        },
        "watched": (2 * runs + 1, [speed, "watched", "1000"]),
        "unwatched": (2 * runs + 1, [speed, "watched", "0"]),
        **{name: (runs, [speed, name]) for name in plain},
        "roll-from-go": (runs, [str(built / "roll-from-go")]),
        "open": (runs, [speed, "open", "."]),
        "reopen": (few, [speed, "reopen", "."]),
        "idle": (few, [speed, "idle"]),
        "pack": (few, [speed, "pack"]),
        "consolidate": (1, [speed, "consolidate"]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", type=Path, help="the folder whose bench/ has the programs")
    parser.add_argument("--runs", type=int, required=True)
    parser.add_argument("--nomad-runs", type=int, required=True, help="0 leaves out the ratios against Nomad")
    parser.add_argument("--kube-runs", type=int, required=True, help="0 leaves out those against kube-scheduler")
    parser.add_argument("--trace", type=Path, help="the folder with the trace's files; without it, its rows are skipped")
    parser.add_argument("--only", nargs="*", default=[], help="keys of bench.json, or names of its figures")
    options = parser.parse_args()
    target: Path = options.target.resolve()
    built = target / "bench"
    possible = commands(built, options.runs, options.nomad_runs)
    if options.trace:
        if not (options.trace / "openb_pod_list_default.csv").is_file():
            parser.error(f"{options.trace} has no openb_pod_list_default.csv")
        possible |= trace_commands(built, options.trace.resolve(), options.runs, options.kube_runs)
    possible = {name: it for name, it in possible.items() if it[0] > 0}
    needs = {name: {name} for name in possible}
    needs |= {goal.key: goal.measurements for goal in GOALS if goal.measurements <= possible.keys()}
    if unknown := [it for it in options.only if it not in needs]:
        parser.error(f"cannot measure {', '.join(unknown)}; with these options there are {', '.join(needs)}")
    chosen = {name for it in options.only or possible for name in needs[it]}
    figures = measure({name: it for name, it in possible.items() if name in chosen}, built)
    figures["library"] = {"stripped_mib": (built / "libfleetcore.so").stat().st_size / 2**20}
    found = [goal.judge(figures) for goal in GOALS if goal.measurements <= chosen]
    (target / "bench.json").write_text(json.dumps({it.key: it.value for it in found} | {"figures": figures}, indent=2))
    (target / "bench.svg").write_text(draw(found))
    for it in found:
        print(f"{it.key:34}{it.value:9.4g}  {it.goal}{'  SHORT' if it.margin and it.margin < 1 else ''}")


if __name__ == "__main__":
    main()
