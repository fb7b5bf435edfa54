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

from chart import Ratio, draw

ROOT = Path(__file__).resolve().parent.parent
Figures = dict[str, dict[str, float]]


def run(command: list[str], scratch: Path) -> dict[str, float]:
    """Runs one measurement in a process and an empty folder of its own."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True)
    figures: dict[str, float] = json.loads(done.stdout)
    return figures


def measure(commands: dict[str, tuple[int, list[str]]], scratch: Path) -> Figures:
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


def commands(built: Path, runs: int, nomad_runs: int) -> dict[str, tuple[int, list[str]]]:
    speed, few = str(built / "speed"), min(runs, 3)
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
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
        "million-on-one-core": (runs, [*one_core, speed, "place", "1000"]),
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
    }


def ratios(figures: Figures) -> list[Ratio]:
    def times(slow: str, fast: str) -> float:
        return figures[slow]["seconds"] / figures[fast]["seconds"]

    def against_nomad(ours: str, key: str) -> float:
        return figures["nomad"][key] / figures[ours][key]

    found = []
    if "nomad" in figures:
        found += [
            Ratio("place_vs_nomad", against_nomad("batched", "place"), at_least=200),
            Ratio("roll_vs_nomad", against_nomad("batched", "roll"), at_least=100),
            Ratio("memory_vs_nomad", against_nomad("batched", "kib_per_allocation"), at_least=40),
            Ratio("place_vs_nomad_unbatched", against_nomad("unbatched", "place")),
            Ratio("roll_vs_nomad_unbatched", against_nomad("unbatched", "roll")),
            Ratio("machines_vs_nomad", figures["pack"]["machines"] / figures["nomad-pack"]["machines"], at_most=1),
        ]
    return [
        *found,
        Ratio("place_vs_floor", times("million", "million-floor"), at_most=12),
        Ratio("place_growth", times("million", "tenth") / times("million-floor", "tenth-floor"), at_most=1.25),
        Ratio("constrained_vs_plain", times("constrained", "million"), at_most=4),
        Ratio("queue_growth", times("queue-100000", "queue-10000") / 10, at_most=1.5),
        Ratio("dispatch_growth", times("dispatches-100000", "dispatches-10000") / 10, at_most=1.5),
        Ratio("watched_vs_unwatched", times("watched", "unwatched"), at_most=1.1),
        Ratio("report_growth", times("report-in-crowd", "report-alone"), at_most=3),
        Ratio("report_vs_channel", times("report-alone", "channel"), at_most=4),
        Ratio("stall_vs_job", figures["stall"]["p99"] / figures["stall"]["seconds"], at_most=0.1),
        Ratio("provision_vs_ideal", figures["provision"]["seconds"] / figures["provision"]["ideal"], at_most=1.15),
        Ratio("go_vs_rust", times("roll-from-go", "roll"), at_most=1.5),
        Ratio("one_core_vs_all", times("million-on-one-core", "million")),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", type=Path, help="the folder whose bench/ has the programs")
    parser.add_argument("--runs", type=int, required=True)
    parser.add_argument("--nomad-runs", type=int, required=True, help="0 leaves out the ratios against Nomad")
    options = parser.parse_args()
    target: Path = options.target.resolve()
    built = target / "bench"
    figures = measure(commands(built, options.runs, options.nomad_runs), built)
    figures["library"] = {"stripped_mib": (built / "libfleetcore.so").stat().st_size / 2**20}
    found = ratios(figures)
    (target / "bench.json").write_text(json.dumps({it.key: it.value for it in found} | {"figures": figures}, indent=2))
    (target / "bench.svg").write_text(draw(found))
    for it in found:
        print(f"{it.key:26}{it.value:9.3g}  {it.goal}{'  SHORT' if it.margin and it.margin < 1 else ''}")


if __name__ == "__main__":
    main()
