"""Stands in for the kubelets, volume provisioner and load balancer of a test cluster.

Usage: kubelet.py SERVER PKI_DIRECTORY PORT

No container runs: containers.py says what becomes of a scheduled pod. The pods of a node that is
not ready are left as they are.
Nodes node-a, node-b and node-c are in zone-a, zone-b and zone-c; node-c has GPUs.
Claims are provisioned for any class of the provisioner fleetcore.test/disk, such as the default
class "standard", and for no other.
On PORT it answers for nodes whose InternalDNS is localhost. A command in a container succeeds without
running, and becomes an event of the pod with the reason Exec.
"""

import base64
import hashlib
import http.client
import http.server
import ipaddress
import itertools
import json
import ssl
import sys
import threading
import time
import urllib.parse

import containers

PROVISIONER = "fleetcore.test/disk"

SERVER = urllib.parse.urlsplit(sys.argv[1]).netloc
TLS = ssl.create_default_context(cafile=f"{sys.argv[2]}/ca.crt")
TLS.load_cert_chain(f"{sys.argv[2]}/admin.crt", f"{sys.argv[2]}/admin.key")
local = threading.local()
serial = itertools.count(1)
# The pods that have been taken on, by UID, and the lock that is held while one is reported.
lives = {}
reporting = threading.Lock()


def call(method, path, body=None):
    """Returns the answer, or None if the object has gone or changed, which a watch will show."""
    media = (
        "application/strategic-merge-patch+json"
        if method == "PATCH"
        else "application/json"
    )
    local.connection.request(
        method, path, body and json.dumps(body), {"Content-Type": media}
    )
    response = local.connection.getresponse()
    answer = response.read()
    if response.status in (404, 409):
        return None
    if response.status >= 300:
        raise OSError(f"{method} {path}: {response.status} {answer}")
    return json.loads(answer)


def path_of(plural, item):
    return f"/api/v1/namespaces/{item['metadata']['namespace']}/{plural}/{item['metadata']['name']}"


def address(network):
    return str(ipaddress.ip_address(network) + next(serial))


def add_node(letter):
    name = f"node-{letter}"
    labels = {
        "kubernetes.io/hostname": name,
        "kubernetes.io/arch": "amd64",
        "topology.kubernetes.io/zone": f"zone-{letter}",
    }
    capacity = {"cpu": "1000", "memory": "4000Gi", "pods": "1000"}
    if letter == "c":
        labels["accelerator"] = "nvidia-tesla-p100"
        capacity["nvidia.com/gpu"] = "1000"
    status = {"capacity": capacity, "conditions": [{"type": "Ready", "status": "True"}]}
    call(
        "POST",
        "/api/v1/nodes",
        {"metadata": {"name": name, "labels": labels}, "status": status},
    )
    call("PATCH", f"/api/v1/nodes/{name}", {"spec": {"taints": None}})


def announce(pod, field, kind, reason, message):
    subject = {key: pod["metadata"][key] for key in ("name", "namespace", "uid")}
    event = {
        "metadata": {"name": f"{subject['name']}.{next(serial):08x}"},
        "involvedObject": {"kind": "Pod", "fieldPath": field, **subject},
        "type": kind,
        "reason": reason,
        "message": message,
        "lastTimestamp": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
    }
    call("POST", f"/api/v1/namespaces/{subject['namespace']}/events", event)


class Life:
    """A pod on its node."""

    def __init__(self, pod):
        self.pod, self.ip = pod, address("10.244.0.0")
        self.began, self.hold, self.answered = None, None, 0
        # Its age at the last report, and those at which the next are due.
        self.age, self.due = 0, []
        # By container, each name that its image has had. A new one restarts it.
        self.images = {}
        self.since = time.strftime("%Y-%m-%dT%H:%M:%S.000000000Z", time.gmtime())

    def note_images(self):
        """Whether a container is new, or has another image."""
        is_changed = False
        for container in containers.all_of(self.pod["spec"]):
            names = self.images.setdefault(container["name"], [])
            if names[-1:] != [container["image"]]:
                names.append(container["image"])
                is_changed = True
        return is_changed

    def report(self, age):
        self.note_images()
        status = containers.status_at(age, self.pod, self.hold is not None)
        for it in status["initContainerStatuses"] + status["containerStatuses"]:
            it["restartCount"] += len(self.images[it["name"]]) - 1
        if not self.hold:
            status |= {"podIP": self.ip, "podIPs": [{"ip": self.ip}]}
        self.patch(status)

    def patch(self, status):
        uid = {"uid": self.pod["metadata"]["uid"]}
        call("PATCH", f"{path_of('pods', self.pod)}/status", {"metadata": uid, "status": status})
        self.answered = self.pod["metadata"]["generation"]

    def begin(self):
        spec, home = self.pod["spec"], f"/api/v1/namespaces/{self.pod['metadata']['namespace']}"
        hold = containers.hold_on(self.pod, lambda plural, name: call("GET", f"{home}/{plural}/{name}"))
        if hold and hold == self.hold:
            return
        if hold:
            announce(self.pod, "", "Warning", *hold)
        for container in [] if hold else spec["containers"]:
            for event in containers.events_of(spec, container):
                announce(self.pod, f"spec.containers{{{container['name']}}}", *event)
        self.hold = hold
        self.report(0)
        if not hold:
            self.began = time.monotonic()
            self.due = containers.REPORTS[1:] if containers.keeps_changing(spec) else []

    def tend(self):
        if self.began is None:
            self.begin()
            return
        age, generation = time.monotonic() - self.began, self.pod["metadata"]["generation"]
        if self.due and age >= self.due[0]:
            self.report(age)
            self.age, self.due = age, [it for it in self.due if it > age]
        elif generation > self.answered and self.due:
            # A kubelet answers a new spec with what it has known since its last report.
            self.report(self.age)
            self.age = age
        elif generation > self.answered and self.note_images():
            self.report(self.age)
        elif generation > self.answered:
            self.patch({"observedGeneration": generation})


class Streams(http.server.BaseHTTPRequestHandler):
    """/containerLogs/NAMESPACE/POD/CONTAINER and /exec/NAMESPACE/POD/CONTAINER."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        query, (what, *where, name) = urllib.parse.parse_qs(url.query), url.path.split("/")[1:]
        named = (it for it in list(lives.values()) if [it.pod["metadata"][key] for key in ("namespace", "name")] == where)
        life = next(named, None)
        if not life or life.began is None or "previous" in query:
            self.send_error(400)
        elif what == "exec":
            self.execute(life.pod, name, query["command"])
        else:
            container = next(it for it in containers.all_of(life.pod["spec"]) if it["name"] == name)
            text = "".join(f"{life.since} {line}\n" for line in containers.output_of(container)).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text)

    def execute(self, pod, name, command):
        local.connection = http.client.HTTPSConnection(SERVER, context=TLS)
        announce(pod, f"spec.containers{{{name}}}", "Normal", "Exec", " ".join(command)[-500:])
        local.connection.close()
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(hashlib.sha1(key.encode()).digest()).decode())
        self.end_headers()
        status = b'\x03{"status": "Success"}'
        self.wfile.write(bytes([0x82, len(status)]) + status)
        self.close_connection = True


def serve_streams():
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(f"{sys.argv[2]}/server.crt", f"{sys.argv[2]}/server.key")
    server = http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[3])), Streams)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def is_ready(node):
    conditions = node["status"].get("conditions", [])
    return any(it["type"] == "Ready" and it["status"] == "True" for it in conditions)


def tend_node(node):
    """Catches up with what happened to its pods while it was not ready."""
    if is_ready(node):
        selector = f"spec.nodeName%3D{node['metadata']['name']}"
        for pod in call("GET", f"/api/v1/pods?fieldSelector={selector}")["items"]:
            tend_pod(pod)


def tend_pod(pod):
    uid, generation = pod["metadata"]["uid"], pod["metadata"]["generation"]
    is_leaving, life = "deletionTimestamp" in pod["metadata"], lives.get(uid)
    if not is_leaving and ("nodeName" not in pod["spec"] or (life and life.answered >= generation)):
        return
    node = pod["spec"].get("nodeName") and call(
        "GET", f"/api/v1/nodes/{pod['spec']['nodeName']}"
    )
    if node and not is_ready(node):
        return
    with reporting:
        if is_leaving:
            lives.pop(uid, None)
            call("DELETE", path_of("pods", pod), {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}})
            return
        if uid not in lives:
            lives[uid] = Life(pod)
        lives[uid].pod = pod
        lives[uid].tend()


def keep_time():
    """Tends the pods that wait for a volume or for their next report."""
    while True:
        time.sleep(0.25)
        local.connection = http.client.HTTPSConnection(SERVER, context=TLS)
        with reporting:
            for uid, life in list(lives.items()):
                try:
                    if life.hold or life.due:
                        life.tend()
                except (OSError, ValueError, http.client.HTTPException) as error:
                    print(uid, error, flush=True)
                    del lives[uid]
        local.connection.close()


def tend_claim(claim):
    metadata, spec = claim["metadata"], claim["spec"]
    provisioner = metadata.get("annotations", {}).get(
        "volume.kubernetes.io/storage-provisioner"
    )
    if provisioner != PROVISIONER or "volumeName" in spec:
        return
    storage_class = call(
        "GET", f"/apis/storage.k8s.io/v1/storageclasses/{spec['storageClassName']}"
    )
    volume = {
        "capacity": spec["resources"]["requests"],
        "accessModes": spec["accessModes"],
        "storageClassName": spec["storageClassName"],
        "persistentVolumeReclaimPolicy": (storage_class or {}).get(
            "reclaimPolicy", "Delete"
        ),
        "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
        "csi": {"driver": "disk.fleetcore.test", "volumeHandle": metadata["uid"]},
    }
    call(
        "POST",
        "/api/v1/persistentvolumes",
        {"metadata": {"name": f"pvc-{metadata['uid']}"}, "spec": volume},
    )


def tend_volume(volume):
    if (
        volume["status"].get("phase") == "Released"
        and volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
    ):
        call("DELETE", f"/api/v1/persistentvolumes/{volume['metadata']['name']}")


def tend_service(service):
    if (
        service["spec"]["type"] == "LoadBalancer"
        and not service["status"]["loadBalancer"]
    ):
        status = {"loadBalancer": {"ingress": [{"ip": address("198.18.0.0")}]}}
        call("PATCH", f"{path_of('services', service)}/status", {"status": status})


def follow(plural, tend):
    """A watch without a version starts with every object that exists."""
    while True:
        local.connection, stream = (
            http.client.HTTPSConnection(SERVER, context=TLS) for _ in range(2)
        )
        try:
            stream.request(
                "GET",
                f"/api/v1/{plural}?watch=true&resourceVersion=0&timeoutSeconds=60",
            )
            for line in stream.getresponse():
                event = json.loads(line)
                if event.get("type") in ("ADDED", "MODIFIED"):
                    tend(event["object"])
        except (OSError, ValueError, http.client.HTTPException) as error:
            print(plural, error, flush=True)
        finally:
            stream.close()
            local.connection.close()
        time.sleep(0.2)


def main():
    local.connection = http.client.HTTPSConnection(SERVER, context=TLS)
    serve_streams()
    for letter in "abc":
        add_node(letter)
    default = {
        "metadata": {
            "name": "standard",
            "annotations": {"storageclass.kubernetes.io/is-default-class": "true"},
        },
        "provisioner": PROVISIONER,
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    # k8s-up.sh waits for this, so it comes last.
    call("POST", "/apis/storage.k8s.io/v1/storageclasses", default)
    for duty in [
        ("persistentvolumeclaims", tend_claim),
        ("persistentvolumes", tend_volume),
        ("services", tend_service),
        ("nodes", tend_node),
    ]:
        threading.Thread(target=follow, args=duty, daemon=True).start()
    threading.Thread(target=keep_time, daemon=True).start()
    follow("pods", tend_pod)


if __name__ == "__main__":
    main()
