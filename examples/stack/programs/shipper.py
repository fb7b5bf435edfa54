"""Prints the access log as it grows. A real shipper would send it away."""

import os
import signal
import time

signal.signal(signal.SIGINT, signal.SIG_DFL)
while not os.path.exists(os.environ["ACCESS_LOG"]):
    time.sleep(0.2)
with open(os.environ["ACCESS_LOG"]) as log:
    while True:
        print(log.read(), end="", flush=True)
        time.sleep(0.2)
