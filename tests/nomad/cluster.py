"""A server and one client per machine, each configured from the isolated agent's configuration."""

import itertools
import json
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from agent import HTTP_PORT, Agent, Json, api, connect

# An agent takes three ports in a row. They come round again before the kernel's ephemeral range.
_ports = itertools.cycle(range(HTTP_PORT + 3, 32000, 3))


def edit(text: str, pattern: str, replacement: str) -> str:
    """Only named settings change, so every agent keeps the ones that isolate it."""
    edited, count = re.subn(pattern, replacement, text, flags=re.MULTILINE)
    if not count:
        raise ValueError(f"the agent's configuration has nothing like {pattern}")
    return edited


def member_config(text: str, name: str, port: int, server_port: int) -> str:
    text = edit(text, r"^name += .*", f'name = "{name}"')
    for offset, protocol in enumerate(["http", "rpc", "serf"]):
        text = edit(text, rf'^(  {protocol} += (?:"127\.0\.0\.1:)?)\d+', rf"\g<1>{port + offset}")
    return edit(text, r"^  servers += .*", f'  servers = ["127.0.0.1:{server_port + 1}"]')


def server_config(text: str, port: int) -> str:
    text = member_config(text, "server", port, port)
    return edit(text, r"^(client \{\n  enabled += )true", r"\1false")


def client_config(text: str, machine: Json, port: int, server_port: int) -> str:
    text = member_config(text, machine["name"], port, server_port)
    text = edit(text, r"^(server \{\n  enabled += )true\n  bootstrap_expect = 1", r"\1false")
    text = edit(text, r"^(  cpu_total_compute += )\d+", rf"\g<1>{machine['cpu']}")
    meta = "".join(f"    {key} = {json.dumps(value)}\n" for key, value in machine.get("meta", {}).items())
    return edit(text, r"^(  memory_total_mb += )\d+", rf"\g<1>{machine['memory']}\n  meta {{\n{meta}  }}")


def node_id(name: str) -> str:
    ids: dict[str, str] = {node["Name"]: node["ID"] for node in api("nodes")}
    return ids[name]


@contextmanager
def cluster(nomad: str, config_text: str, machines: list[Json]) -> Iterator[None]:
    """Within it, this thread's calls go to a fresh server that has exactly these machines."""
    with ExitStack() as agents:
        server_port = next(_ports)
        agents.enter_context(Agent(nomad, server_config(config_text, server_port), client=False, port=server_port))
        for machine in machines:
            port = next(_ports)
            text = client_config(config_text, machine, port, server_port)
            agents.enter_context(Agent(nomad, text, port=port, name=machine["name"]))
        connect(server_port)
        for machine in machines:
            offered = api(f"node/{node_id(machine['name'])}")["NodeResources"]
            size = offered["Cpu"]["CpuShares"], offered["Memory"]["MemoryMB"]
            if size != (machine["cpu"], machine["memory"]):
                raise RuntimeError(f"{machine} registered with the size {size}")
        yield
