"""`serve`: predicts over HTTP."""

import logging
import signal
import socket

from estimators.console import UserError, require, say
from estimators.run.directory import Run
from flags import Options


def main(paths: list[str], options: Options) -> int:
    require("serve", "fastapi", "uvicorn", "orjson", "python_multipart")
    run = Run.named_by(options)
    host, port = options.get("host", "127.0.0.1"), options.get("port", 8501)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise UserError(f"Cannot listen on {host}:{port}: {error}. Try another --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    import uvicorn

    from estimators.inference.model import Model
    from estimators.web.server import SECONDS_TO_STOP, make_app

    logging.getLogger("python_multipart").setLevel(logging.ERROR)  # the client hears of bad forms
    name = run.folder.resolve().name
    with Model(run) as model:
        app = make_app(name, model, lambda: server.should_exit)
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        say(f"Serving at {address}/ and {address}/v1/models/{name}")
        config = uvicorn.Config(
            app, log_level="error", access_log=False, timeout_graceful_shutdown=SECONDS_TO_STOP
        )
        server = uvicorn.Server(config)
        for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn passes them on once it is done
            signal.signal(number, lambda *_: None)
        server.run([listener])
    say("Stopped.")
    return 0
