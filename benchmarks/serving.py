"""`serve` beside Flask, and under a long mix of good and bad requests. All on loopback."""

import asyncio
import base64
import collections
import contextlib
import io
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time

import aiohttp
import numpy as np
import psutil
from PIL import Image

from benchmarks.measure import ENVIRONMENT, PRODUCT, heading, row, spread, timed
from input_fns import mnist

PREDICT = "/v1/models/lenet:predict"
JSON = {"Content-Type": "application/json"}


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


@contextlib.contextmanager
def server(command):
    [port] = free_ports(1)
    process = subprocess.Popen(
        [*command, str(port)], env=ENVIRONMENT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        for _ in range(600):
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}", psutil.Process(process.pid)
    finally:
        process.terminate()
        process.wait()


async def load(url, requests, clients, count):
    """Sends `count` requests, cycling. Returns requests a second, median ms, and the statuses."""
    numbers, latencies, statuses = iter(range(count)), [], collections.Counter()

    async def client(session):
        for number in numbers:
            path, body, headers = requests[number % len(requests)]
            began = time.perf_counter()
            async with session.post(url + path, data=body, headers=headers) as response:
                await response.read()
            latencies.append(time.perf_counter() - began)
            statuses[response.status] += 1

    async with aiohttp.ClientSession() as session:
        began = time.perf_counter()
        await asyncio.gather(*[client(session) for _ in range(clients)])
    return count / (time.perf_counter() - began), 1000 * statistics.median(latencies), statuses


def as_json(*instances):
    return PREDICT, json.dumps({"instances": instances}).encode(), JSON


def mixed_requests(digit):
    stream = io.BytesIO()
    Image.fromarray(255 - digit[..., 0]).resize((200, 200)).save(stream, "PNG")
    file = stream.getvalue()
    part = (
        b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n%s\r\n--b--\r\n'
    )
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    good = [as_json(*[digit.tolist()] * count) for count in (1, 1, 2, 5)]
    encoded = {
        "signature_name": "serving_files",
        "instances": [{"b64": base64.b64encode(file).decode()}],
    }
    good += [
        (good[0][0], json.dumps(encoded).encode(), good[0][2]),
        ("/predict", part % file, form),
    ]
    bad = [as_json([1, 2]), as_json(*[0] * 300), ("/v1/models/other:predict", b"{}", JSON)]
    random, damaged = np.random.default_rng(0), []
    for path, body, headers in good * 15:
        start = random.integers(len(body))
        damaged.append((path, body[:start] + random.bytes(3) + body[start + 9 :], headers))
    return (good * 20 + bad * 10 + damaged)[::-1]


def run(rounds):
    digit = np.load(mnist.BUNDLED)["x_test"][0][..., None]
    one = [as_json(digit.tolist())]
    with tempfile.TemporaryDirectory() as folder:
        timed([*PRODUCT, "--model=lenet", "--train_steps=20", f"--model_dir={folder}"])
        timed([*PRODUCT, "export", f"--model_dir={folder}"])
        flask = [sys.executable, "-m", "benchmarks.flask_twin", f"{folder}/export/saved_model/1"]
        with (
            server([*PRODUCT, "serve", f"--model_dir={folder}", "--port"]) as (ours, process),
            server(flask) as (theirs, _),
        ):
            heading("Serving lenet", "Clients", "Server", "Requests a second", "Median ms")
            for clients in (1, 32):
                results = collections.defaultdict(list)
                for _ in range(rounds + 1):
                    for name, url in (("serve", ours), ("Flask", theirs)):
                        *figures, statuses = asyncio.run(load(url, one, clients, 800))
                        assert list(statuses) == [200], statuses
                        results[name].append(figures)
                for name, (_warm_up, *measured) in results.items():
                    rates, latencies = zip(*measured, strict=True)
                    row(clients, name, spread(rates, ",.0f"), spread(latencies))

            heading("Mixed good and bad requests", "Sent", "Statuses", "Server's MB")
            for sent in range(5000, 25_001, 5000):
                _, _, statuses = asyncio.run(load(ours, mixed_requests(digit), 16, 5000))
                row(sent, dict(sorted(statuses.items())), round(process.memory_info().rss / 2**20))
