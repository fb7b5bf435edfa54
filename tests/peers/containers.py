"""What a real kubelet reports of a pod, worked out from its spec alone.

The words and their order are those of the node that node-up.sh starts. A container runs and is ready, unless:

| Its spec has                                         | It                                          |
|------------------------------------------------------|---------------------------------------------|
| an image with "missing" in its name                  | cannot be pulled                            |
| a command under /no/                                 | cannot be started                           |
| a command that ends with `exit N`                    | exits with N at once                        |
| `tail /dev/zero`, and a memory limit                 | is killed for its memory                    |
| `cat FILE`, for a secret that its user may not read  | exits with 1                                |
| `dd `, and a limit on an emptyDir or on its storage  | has its pod evicted                         |
| an HTTP probe, not for /, and an image in localhost/ | is not ready: the answer is 404             |
| a probe, and an image with "unready" in its name     | the same                                    |
| a liveness probe that fails in one of those ways     | is killed                                   |
| an image with a word of SETTLED in its name          | is in that state from the start             |

No container starts in a pod that mounts an absent Secret or ConfigMap, that sets a sysctl to "nonsense", or whose
name starts with "offline". A container that exits at once is first reported as running, unless a postStart hook sleeps.
A pod that succeeds has its sidecars stopped. A container's output is the plain words of each `echo WORDS;` in its
command. An ephemeral container ends well at once.
"""

import re

# The ages, in seconds, at which a pod that keeps changing is reported. A real kubelet too calls a container
# running for seconds after it has exited.
REPORTS = [0, 3, 3.5, 4, 4.5]
RUNNING = {"running": {}}
DONE = {"terminated": {"reason": "Completed", "exitCode": 0}}
SETTLED = {
    "missing": {"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}},
    "crashing": {"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 10s"}},
    "flapping": {"terminated": {"reason": "Error", "exitCode": 1}},
    "failing": {"terminated": {"reason": "Error", "message": "it failed", "exitCode": 1}},
}


def command_line(container):
    return " ".join(container.get("command", []) + container.get("args", []))


def all_of(spec):
    return spec.get("initContainers", []) + spec["containers"] + spec.get("ephemeralContainers", [])


def output_of(container):
    return re.findall(r"\becho ([\w ]+);", command_line(container))


def limits(container):
    return container.get("resources", {}).get("limits", {})


def may_read(spec, container, path):
    security = spec.get("securityContext", {}) | container.get("securityContext", {})
    if not security.get("runAsUser", container["image"].startswith("localhost/user")) or "fsGroup" in security:
        return True
    mounts = {it["name"] for it in container.get("volumeMounts", []) if path.startswith(it["mountPath"])}
    secrets = [it["secret"] for it in spec.get("volumes", []) if it["name"] in mounts and "secret" in it]
    modes = [item.get("mode", it["defaultMode"]) for it in secrets for item in it.get("items", [{}])]
    return all(mode & 0o004 for mode in modes)


def ending(spec, container):
    """How each run of the container ends, if it does."""
    line = command_line(container)
    if line.startswith("/no/"):
        program = line.split()[0]
        message = (
            "failed to create containerd task: failed to create shim task: OCI runtime create failed: runc create "
            f'failed: unable to start container process: exec: "{program}": stat {program}: no such file or '
            "directory: unknown"
        )
        return {"reason": "StartError", "exitCode": 128, "message": message}
    if "tail /dev/zero" in line and "memory" in limits(container):
        return {"reason": "OOMKilled", "exitCode": 137}
    if fails_probe(container, "livenessProbe"):
        return {"reason": "Error", "exitCode": 137}
    if not all(may_read(spec, container, path) for path in re.findall(r"\bcat (/\S+)", line)):
        return {"reason": "Error", "exitCode": 1}
    if code := re.search(r"(?<!\|\| )\bexit (\d+)$", line):
        return {"reason": "Error" if int(code[1]) else "Completed", "exitCode": int(code[1])}
    return None


def eviction(spec):
    """Why the pod is evicted, if it is."""
    for container in spec["containers"]:
        if re.search(r"\bdd ", command_line(container)):
            for volume in spec.get("volumes", []):
                if limit := volume.get("emptyDir", {}).get("sizeLimit"):
                    return f'Usage of EmptyDir volume "{volume["name"]}" exceeds the limit "{limit}". '
            if limit := limits(container).get("ephemeral-storage"):
                return f"Pod ephemeral local storage usage exceeds the total limit of containers {limit}. "
    return None


def fails_probe(container, kind="readinessProbe"):
    probe, image = container.get(kind), container["image"]
    path = (probe or {}).get("httpGet", {}).get("path", "/")
    return bool(probe) and ("unready" in image or (image.startswith("localhost/") and path != "/"))


def status_of(container, state, restarts=0, last=None):
    return {
        "name": container["name"],
        "image": container["image"],
        "imageID": "" if "waiting" in state and not last else "sha256:0a1b",
        "state": state,
        "lastState": {"terminated": last} if last else {},
        "ready": "running" in state and not fails_probe(container),
        "restartCount": restarts,
    }


def container_at(age, pod, container, runs_once):
    spec = pod["spec"]
    for word, state in SETTLED.items():
        if word in container["image"]:
            return status_of(container, state, 5 if word == "flapping" else 0)
    end = ending(spec, container)
    if runs_once and not (end and end["exitCode"]):
        return status_of(container, DONE)
    if end and age == 0 and "sleep" in container.get("lifecycle", {}).get("postStart", {}):
        return status_of(container, {"waiting": {"reason": "ContainerCreating"}})
    if not end or (age == 0 and end["reason"] != "StartError"):
        status = status_of(container, RUNNING)
        # No probe passes in a container that has exited.
        return status | {"ready": False} if end and "readinessProbe" in container else status
    if spec["restartPolicy"] == "Never" or (spec["restartPolicy"] == "OnFailure" and not end["exitCode"]):
        return status_of(container, {"terminated": end})
    restarts = sum(age >= time for time in REPORTS[2:])
    if restarts % 2:
        where = f"{pod['metadata']['name']}_{pod['metadata']['namespace']}({pod['metadata']['uid']})"
        message = f"back-off 10s restarting failed container={container['name']} pod={where}"
        return status_of(container, {"waiting": {"reason": "CrashLoopBackOff", "message": message}}, restarts, end)
    if end["reason"] == "StartError":
        waiting = {"reason": "RunContainerError", "message": end["message"]}
        return status_of(container, {"waiting": waiting}, restarts, end)
    return status_of(container, {"terminated": end}, restarts, end if restarts else None)


def keeps_changing(spec):
    return eviction(spec) or any(ending(spec, it) for it in spec.get("initContainers", []) + spec["containers"])


def phase_of(spec, first, main):
    ends = [it["state"].get("terminated") for it in main]
    failed = [it for it in first + main if it["state"].get("terminated", {}).get("exitCode")]
    if any("failing" in it["image"] or (it in first and spec["restartPolicy"] == "Never") for it in failed):
        return "Failed"
    if all(ends) and spec["restartPolicy"] == "Never":
        return "Failed" if failed else "Succeeded"
    if all(ends) and spec["restartPolicy"] == "OnFailure" and not failed:
        return "Succeeded"
    unmade = ("ImagePullBackOff", "ContainerCreating", "PodInitializing")
    return "Pending" if any(it["state"].get("waiting", {}).get("reason") in unmade for it in main) else "Running"


def status_at(age, pod, is_held):
    """The pod's status at this age. One that is held has no sandbox, or lacks a volume."""
    spec, inits = pod["spec"], pod["spec"].get("initContainers", [])
    waiting = {"waiting": {"reason": "PodInitializing" if inits else "ContainerCreating"}}
    first, is_initialized = [], True
    for it in inits:
        is_due = is_initialized and not is_held
        first.append(container_at(age, pod, it, "restartPolicy" not in it) if is_due else status_of(it, waiting))
        is_initialized = first[-1]["state"] == (RUNNING if "restartPolicy" in it else DONE)
    is_due = is_initialized and not is_held
    main = [container_at(age, pod, it, False) if is_due else status_of(it, waiting) for it in spec["containers"]]
    status = {"phase": phase_of(spec, first, main)}
    if status["phase"] == "Succeeded":
        stopped = {"terminated": {"reason": "Error", "exitCode": 143}}
        first = [status_of(it, stopped) if "restartPolicy" in it else was for it, was in zip(inits, first)]
    if age > 0 and (cause := eviction(spec)):
        status = {"phase": "Failed", "reason": "Evicted", "message": cause}
        main = [status_of(it, {"terminated": {"reason": "Error", "exitCode": 137}}) for it in spec["containers"]]
    is_ready = all(it["ready"] for it in main)
    conditions = {
        "PodReadyToStartContainers": not is_held and status["phase"] in ("Pending", "Running"),
        "Initialized": is_initialized,
        "ContainersReady": is_ready,
        "Ready": is_ready,
    }
    generation = {"observedGeneration": pod["metadata"]["generation"]}
    return status | generation | {
        "containerStatuses": main,
        "initContainerStatuses": first,
        "ephemeralContainerStatuses": [status_of(it, DONE) for it in spec.get("ephemeralContainers", [])],
        "conditions": [{"type": name, "status": str(holds)} | generation for name, holds in conditions.items()],
    }


def hold_on(pod, exists):
    """The reason and message of the warning about what keeps every container from starting, if anything does."""
    for volume in pod["spec"].get("volumes", []):
        for key, field in [("secret", "secretName"), ("configMap", "name")]:
            source, kind = volume.get(key), key.lower()
            if source and not source.get("optional") and not exists(f"{kind}s", source[field]):
                cause = f'{kind} "{source[field]}" not found'
                return "FailedMount", f'MountVolume.SetUp failed for volume "{volume["name"]}" : {cause}'
    if any(it["value"] == "nonsense" for it in pod["spec"].get("securityContext", {}).get("sysctls", [])):
        return "FailedCreatePodSandBox", (
            "Failed to create pod sandbox: rpc error: code = Unknown desc = failed to create containerd task: "
            "failed to create shim task: OCI runtime create failed"
        )
    if pod["metadata"]["name"].startswith("offline"):
        return "FailedCreatePodSandBox", (
            "Failed to create pod sandbox: rpc error: code = Unknown desc = failed to setup network for sandbox "
            '"0a1b": plugin type="picky-bridge" failed (add): no address is left'
        )
    return None


def events_of(spec, container):
    """The type, reason and message of each event of the container's first start."""
    if any(word in container["image"] for word in SETTLED):
        return
    yield "Normal", "Pulling", f'Pulling image "{container["image"]}"'
    yield "Normal", "Pulled", f'Successfully pulled image "{container["image"]}"'
    end = ending(spec, container)
    if end and end["reason"] == "StartError":
        yield "Warning", "Failed", f"Error: {end['message']}"
        return
    yield "Normal", "Started", f"Started container {container['name']}"
    if fails_probe(container):
        yield "Warning", "Unhealthy", "Readiness probe failed: HTTP probe failed with statuscode: 404"
    if fails_probe(container, "livenessProbe"):
        yield "Warning", "Unhealthy", "Liveness probe failed: HTTP probe failed with statuscode: 404"
