"""Copies the orders to /backups."""

import sys
from pathlib import Path

import web

status, text = web.query("SELECT item FROM orders")
if status != 200:
    sys.exit(text)
Path("/backups/orders.json").write_text(text)
