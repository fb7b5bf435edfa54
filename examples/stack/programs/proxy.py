"""The proxy. It never tries a second API, so a stale list shows as failed requests."""

import itertools
import os
import signal
from pathlib import Path

import web

upstreams: list[str] = []
turns = itertools.count()


def reload(*_: object) -> None:
    global upstreams
    upstreams = Path(os.environ["NOMAD_TASK_DIR"], "upstreams").read_text().split()
    print("upstreams:", *upstreams, flush=True)


def answer(method: str, path: str, body: str) -> web.Answer:
    known = upstreams
    status, text = web.request(known[next(turns) % len(known)], method, path, body) if known else (503, "no API")
    with open(os.environ["ACCESS_LOG"], "a") as log:
        log.write(f"{method} {path} {status}\n")
    return status, text


signal.signal(signal.SIGHUP, reload)
reload()
web.serve("http", answer)
