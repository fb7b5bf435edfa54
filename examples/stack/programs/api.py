"""The API: POST /orders adds an order, and GET /orders lists them."""

import os

import web


def answer(method: str, path: str, body: str) -> web.Answer:
    print(method, path, flush=True)
    if path != "/orders":
        return 404, "try /orders"
    if method == "POST":
        status, rows = web.query("INSERT INTO orders VALUES (?)", body)
    else:
        status, rows = web.query("SELECT item FROM orders")
    return status, f'{{"release": {os.environ["RELEASE"]}, "orders": {rows}}}' if status == 200 else rows


web.serve("http", answer)
