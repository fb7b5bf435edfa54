"""The database: SQLite behind HTTP."""

import json
import os
import sqlite3
from contextlib import closing

import web


def answer(method: str, path: str, body: str) -> web.Answer:
    asked = json.loads(body)
    if asked["password"] != os.environ["DB_PASSWORD"]:
        return 403, "wrong password"
    try:
        with closing(sqlite3.connect(os.environ["NOMAD_ALLOC_DIR"] + "/data/shop.sqlite")) as database, database:
            return 200, json.dumps([row[0] for row in database.execute(asked["sql"], asked["values"])])
    except sqlite3.Error as error:
        return 500, str(error)


print("release", os.environ["RELEASE"], flush=True)
web.serve("sql", answer)
