"""What the stack's programs share: a small HTTP server and client."""

import json
import os
import signal
from collections.abc import Callable
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

Answer = tuple[int, str]


def serve(port_label: str, answer: Callable[[str, str, str], Answer]) -> None:
    """Serves for ever. `answer` gets each request's method, path and body, but for /health."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            status, text = (200, "ok") if self.path == "/health" else answer(self.command, self.path, body)
            self.send_response_only(status)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

        do_POST = do_GET

    class Server(ThreadingTCPServer):
        allow_reuse_address = True
        request_queue_size = 128

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    address = (os.environ[f"NOMAD_IP_{port_label}"], int(os.environ[f"NOMAD_PORT_{port_label}"]))
    Server(address, Handler).serve_forever()


def request(address: str, method: str, path: str, body: str) -> Answer:
    """Asks once. A server that does not answer makes a 502."""
    connection = HTTPConnection(address, timeout=30)
    try:
        connection.request(method, path, body.encode())
        response = connection.getresponse()
        return response.status, response.read().decode()
    except (OSError, HTTPException) as error:
        return 502, f"{address}: {error}"
    finally:
        connection.close()


def query(sql: str, *values: str) -> Answer:
    """Runs a statement on the database that the environment names."""
    if "DB_ADDRESS" not in os.environ:
        return 503, "there is no database"
    body = json.dumps({"password": os.environ["DB_PASSWORD"], "sql": sql, "values": values})
    return request(os.environ["DB_ADDRESS"], "POST", "/", body)
