"""Creates the table of orders."""

import sys

import web

status, text = web.query("CREATE TABLE IF NOT EXISTS orders (item TEXT)")
if status != 200:
    sys.exit(text)
