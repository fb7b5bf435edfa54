#!/usr/bin/env python3
"""Measures the real kube-scheduler on a trace, and prints the figures as one line of JSON.

    kube.py TRACE

It runs under tests/peers/with-kubernetes, as run.py starts it: without a kubelet, and without the
admission plugin that taints new nodes. benches/speed/trace.rs is fleetcore's side, and credits the trace.
"""

import csv
import http.client
import json
import os
import ssl
import sys
import time
from pathlib import Path
from typing import Any

PODS = "/api/v1/namespaces/default/pods"
PATIENCE_SECONDS = 1800


class Plane:
    """The control plane that tests/peers/k8s-up.sh has started."""

    def __init__(self) -> None:
        kubeconfig = Path(os.environ["FLEETCORE_TEST_KUBECONFIG"])
        pki = kubeconfig.parent / "pki"
        tls = ssl.create_default_context(cafile=pki / "ca.crt")
        tls.load_cert_chain(pki / "admin.crt", pki / "admin.key")
        address = kubeconfig.read_text().split('server: "https://')[1].split('"')[0]
        self.connection = http.client.HTTPSConnection(address, context=tls, timeout=120)
        processes = (line.split() for line in (kubeconfig.parent / "pids").read_text().splitlines())
        self.scheduler = Path("/proc", next(pid for pid, name in processes if name == "kube-scheduler"))
        assert (self.scheduler / "comm").read_text() == "kube-scheduler\n"

    def call(self, method: str, path: str, body: object = None) -> Any:
        sent = None if body is None else json.dumps(body)
        self.connection.request(method, path, sent, {"Content-Type": "application/json"})
        response = self.connection.getresponse()
        text = response.read()
        assert response.status < 300, text
        return json.loads(text)

    def scheduler_cpu_seconds(self) -> float:
        user, kernel = (self.scheduler / "stat").read_text().rsplit(") ", 1)[1].split()[11:13]
        return (int(user) + int(kernel)) / os.sysconf("SC_CLK_TCK")

    def has_untried_pods(self) -> bool:
        """A pod that was tried and fits nowhere has a condition that says so."""
        unbound = self.call("GET", f"{PODS}?fieldSelector=spec.nodeName%3D&limit=500")
        return "continue" in unbound["metadata"] or any("conditions" not in it["status"] for it in unbound["items"])


def read(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines()))


def amounts(line: dict[str, str]) -> dict[str, str]:
    return {"cpu": f"{line['cpu_milli']}m", "memory": f"{line['memory_mib']}Mi"}


def count_bound(plane: Plane, nodes: list[dict[str, str]], tasks: list[dict[str, str]]) -> int:
    """Also checks that no node has more than it can hold."""
    homes = {it["metadata"]["name"]: it["spec"].get("nodeName") for it in plane.call("GET", PODS)["items"]}
    bound = [task for task in tasks if homes[task["name"]]]
    for column in ("cpu_milli", "memory_mib"):
        left = {node["sn"]: int(node[column]) for node in nodes}
        for task in bound:
            left[homes[task["name"]]] -= int(task[column])
        assert min(left.values()) >= 0
    return len(bound)


def main() -> None:
    trace, plane = Path(sys.argv[1]), Plane()
    nodes, tasks = read(trace / "openb_node_list_all_node.csv"), read(trace / "openb_pod_list_default.csv")
    for node in nodes:
        status = {"capacity": amounts(node) | {"pods": "1000"}, "conditions": [{"type": "Ready", "status": "True"}]}
        plane.call("POST", "/api/v1/nodes", {"metadata": {"name": node["sn"]}, "status": status})
    # The scheduler takes the nodes in before its time counts.
    time.sleep(3)
    began, deadline = plane.scheduler_cpu_seconds(), time.monotonic() + PATIENCE_SECONDS
    for task in tasks:
        container = {"name": "app", "image": "none", "resources": {"requests": amounts(task)}}
        spec = {"containers": [container], "automountServiceAccountToken": False}
        plane.call("POST", PODS, {"metadata": {"name": task["name"]}, "spec": spec})
    while plane.has_untried_pods():
        assert time.monotonic() < deadline, "the scheduler has not tried every pod"
        time.sleep(2)
    seconds = plane.scheduler_cpu_seconds() - began
    print(json.dumps({"cpu_seconds": seconds, "bound": count_bound(plane, nodes, tasks), "tasks": len(tasks)}))


if __name__ == "__main__":
    main()
