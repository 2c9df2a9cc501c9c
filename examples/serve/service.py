"""Serve an export over HTTP, with nothing but its own needs: python service.py FOLDER [PORT]

POST {"texts": ["A text."]} to /predict. It listens on this machine only; put a proxy before it.
"""

import json
import runpy
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

MAX_BYTES = 1_000_000


class Handler(BaseHTTPRequestHandler):
    timeout = 30

    def do_POST(self):
        size = self.headers.get("Content-Length", "")
        if self.path != "/predict":
            return self.reply(404, {"error": "Post to /predict."})
        if not size.isdecimal() or int(size) > MAX_BYTES:
            return self.reply(413, {"error": f"Send a Content-Length of at most {MAX_BYTES}."})
        try:
            outputs = model.run(json.loads(self.rfile.read(int(size)))["texts"])
        except (KeyError, RecursionError, TypeError, ValueError) as error:
            return self.reply(400, {"error": f'Send {{"texts": [...]}}. The cause: {error}'})
        answer = {"predictions": model.decide(outputs).tolist()}
        if model.config["output"] == "probabilities":
            answer |= {"classes": model.classes, "probabilities": outputs.tolist()}
        return self.reply(200, answer)

    def reply(self, status, answer):
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    folder, port = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 8000
    model = runpy.run_path(str(folder / "predict.py"))["Model"](folder)
    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}/predict", flush=True)
        server.serve_forever()
