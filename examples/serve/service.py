"""Serve an export over HTTP: python service.py FOLDER [PORT]

It needs the export's own requirements, and: pip install flask waitress
POST {"texts": ["A text."]} to /predict, or {"rows": [{"title": "A text.", "shop": 7}]} if the model
takes a table. It listens on this machine only; put a proxy before it.
"""

import runpy
import sys
from pathlib import Path

import waitress
from flask import Flask, abort, request
from werkzeug.exceptions import HTTPException

MAX_BYTES = 1_000_000
MAX_TEXTS = 256


def create_app(folder):
    model = runpy.run_path(str(Path(folder, "predict.py")))["Model"](folder)
    key = "rows" if model.config.get("table") else "texts"
    abstains = bool(model.config.get("abstain"))
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BYTES

    @app.post("/predict")
    def predict():
        try:
            texts = request.get_json(force=True)[key]
            if isinstance(texts, list) and len(texts) > MAX_TEXTS:
                abort(413, f"Send at most {MAX_TEXTS} {key} in a request; got {len(texts)}.")
            outputs, _, reasons = model.judge(texts) if abstains else (model.run(texts), None, None)
        except (KeyError, RecursionError, TypeError, ValueError) as error:
            abort(400, f'Send {{"{key}": [...]}}. The cause: {error}')
        answer = {"predictions": model.decide(outputs).tolist()}
        if abstains:
            answer["abstain_reasons"] = reasons.tolist()
        if model.config["output"] == "probabilities":
            answer |= {"classes": model.classes, "probabilities": outputs.tolist()}
        return answer

    @app.errorhandler(HTTPException)
    def describe(error):
        return {"error": error.description}, error.code

    return app


if __name__ == "__main__":
    server = waitress.create_server(
        create_app(sys.argv[1]),
        host="127.0.0.1",
        port=int(sys.argv[2]) if len(sys.argv) > 2 else 8000,
        # Waitress stores a whole body before Flask sees it, and hangs up on one above this size.
        max_request_body_size=10 * MAX_BYTES,
    )
    print(f"http://127.0.0.1:{server.effective_port}/predict", flush=True)
    server.run()
