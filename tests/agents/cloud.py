"""As much of EC2 as a pool needs. An instance is a host on the switch, which runs its user data."""

import base64
import os
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl

from fleet import AGENT, URL, Fleet
from network import GATEWAY, Host

ZONE, TYPE = "eu-west-1a", "m7i.large"
CATALOG = {
    "DescribeAvailabilityZones": f"""<availabilityZoneInfo><item>
        <zoneName>{ZONE}</zoneName><zoneState>available</zoneState></item></availabilityZoneInfo>""",
    "DescribeInstanceTypes": f"""<instanceTypeSet><item><instanceType>{TYPE}</instanceType>
        <supportedUsageClasses><item>on-demand</item></supportedUsageClasses>
        <supportedVirtualizationTypes><item>hvm</item></supportedVirtualizationTypes>
        <processorInfo><supportedArchitectures><item>x86_64</item></supportedArchitectures>
        <sustainedClockSpeedInGhz>2</sustainedClockSpeedInGhz></processorInfo>
        <vCpuInfo><defaultVCpus>2</defaultVCpus></vCpuInfo><memoryInfo><sizeInMiB>8192</sizeInMiB></memoryInfo>
        </item></instanceTypeSet>""",
    "DescribeInstanceTypeOfferings": f"""<instanceTypeOfferingSet><item>
        <instanceType>{TYPE}</instanceType><location>{ZONE}</location></item></instanceTypeOfferingSet>""",
}
SYSTEMD_RUN = '#!/bin/sh\nwhile [ "${1#-}" != "$1" ]; do shift; done\nexec "$@"\n'


@dataclass
class Instance:
    id: str
    tags: dict[str, str]
    host: Host
    state: str = "running"

    def xml(self) -> str:
        tags = "".join(f"<item><key>{key}</key><value>{value}</value></item>" for key, value in self.tags.items())
        return f"""<instancesSet><item><instanceId>{self.id}</instanceId><instanceType>{TYPE}</instanceType>
            <instanceState><name>{self.state}</name></instanceState><tagSet>{tags}</tagSet>
            <placement><availabilityZone>{ZONE}</availabilityZone></placement></item></instancesSet>"""


class Cloud:
    ENDPOINT = f"http://{GATEWAY}:8080"

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self.instances: dict[str, Instance] = {}  # By client token.
        # What the manual says that the image has.
        self.image = fleet.folder / "image"
        self.image.mkdir()
        (self.image / "agent").symlink_to(AGENT)
        (self.image / "server.pem").symlink_to(fleet.authority)
        (self.image / "systemd-run").write_text(SYSTEMD_RUN)
        (self.image / "systemd-run").chmod(0o755)
        answer = self.answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
                body = f"<{form['Action']}Response>{answer(form)}</{form['Action']}Response>".encode()
                self.send_response_only(200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        threading.Thread(target=HTTPServer((GATEWAY, 8080), Handler).serve_forever, daemon=True).start()

    def running(self) -> list[Instance]:
        return [it for it in list(self.instances.values()) if it.state == "running"]

    def answer(self, form: dict[str, str]) -> str:
        if form["Action"] == "RunInstances":
            token = form["ClientToken"]
            self.instances[token] = self.instances.get(token) or self.boot(form)
            return self.instances[token].xml()
        if form["Action"] == "DescribeInstances":
            # Every instance is the fleet's, so only the filter by state matters.
            found = "".join(f"<item>{it.xml()}</item>" for it in self.instances.values() if it.state in form.values())
            return f"<reservationSet>{found}</reservationSet>"
        if form["Action"] == "TerminateInstances":
            for instance in self.running():
                if instance.id in form.values():
                    instance.host.power_off()
                    instance.state = "terminated"
            return ""
        return CATALOG[form["Action"]]

    def boot(self, form: dict[str, str]) -> Instance:
        keys = [it for it in form if it.startswith("TagSpecification.1.Tag.") and it.endswith(".Key")]
        tags = {form[it]: form[it.removesuffix("Key") + "Value"] for it in keys}
        instance = Instance(f"i-{len(self.instances):017x}", tags, self.fleet.new_host())
        folder = self.fleet.folder / tags["fleetcore-machine"]
        script = base64.b64decode(form["UserData"]).decode()
        ours = {"/opt/fleetcore": self.image, "/var/lib/fleetcore": folder, "https://fleet.example.com:4646": URL}
        for theirs, path in ours.items():
            assert theirs in script
            script = script.replace(theirs, str(path))
        user_data = folder.with_suffix(".sh")
        user_data.write_text(script)
        environment = {"PATH": f"{self.image}:{os.environ['PATH']}"}
        instance.host.start(["sh", user_data], environment, folder.with_suffix(".log"))
        return instance
