import base64
import contextlib
import http.client
import io
import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from selenium.webdriver.support.wait import WebDriverWait

import estimators
from estimators.web import protocol
from input_fns.pixels.frame import Frame
from tests.helpers import as_supplied, digits, start

PREDICT = "/v1/models/digits:predict"
FILES = {"signature_name": "serving_files"}
IMAGES, LABELS = digits()["x_test"][:40], digits()["y_test"][:40]


def png(image):
    stream = io.BytesIO()
    image.save(stream, "PNG")
    return stream.getvalue()


def b64(content):
    return {"b64": base64.b64encode(content).decode()}


@pytest.fixture(scope="module")
def url(digit_run):
    process = start("serve", f"--model_dir={digit_run}", "--port=0")
    while not (found := re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())):
        assert process.poll() is None
    yield found[0]
    process.terminate()
    assert process.communicate()[1] == "Stopped.\n" and process.returncode == 0


def test_status_metadata_and_health(url):
    for path in ("digits", "digits/versions/1", "fastnet"):
        [status] = requests.get(f"{url}/v1/models/{path}").json()["model_version_status"]
        assert (status["version"], status["state"]) == ("1", "AVAILABLE")
    metadata = requests.get(f"{url}/v1/models/digits/metadata").json()["metadata"]
    images = metadata["signature_def"]["signature_def"]["serving_default"]["inputs"]["images"]
    assert [d["size"] for d in images["tensor_shape"]["dim"]] == ["-1", "28", "28", "1"]
    assert requests.get(f"{url}/health").json()["checkpoint"] == "model.ckpt-120"


def test_every_request_form_gives_predicts_answer(url, digit_run):
    Image.fromarray(IMAGES[0]).save("7.png")
    [expected] = estimators.predict(digit_run, "7.png")
    pixels, file = IMAGES[0].tolist(), Path("7.png").read_bytes()
    for body in (
        {"instances": [pixels]},
        {
            "instances": [{"images": IMAGES[0][..., None].tolist()}],
            "signature_name": "serving_default",
        },
        FILES | {"instances": [b64(file)]},
        {"inputs": [pixels]},
        FILES | {"inputs": {"files": [b64(file)]}},
    ):
        answer = requests.post(url + PREDICT, json=body).json()
        [row] = answer["outputs" if "inputs" in body else "predictions"]
        assert row[7] == pytest.approx(expected["probability"], abs=1e-5)
    answer = requests.post(f"{url}/predict", files={"file": file}).json()
    assert (answer["label"], answer["probability"]) == ("7", pytest.approx(row[7], abs=1e-5))


def test_concurrent_requests_get_their_own_answers(url):
    def ask(rows):
        return requests.post(url + PREDICT, json={"instances": IMAGES[rows].tolist()}).json()

    whole = np.array(ask(slice(None))["predictions"])
    parts = [slice(n % 37, n % 37 + 1 + n % 3) for n in range(120)]
    with ThreadPoolExecutor(16) as pool:
        for rows, answer in zip(parts, pool.map(ask, parts)):
            np.testing.assert_allclose(answer["predictions"], whole[rows], atol=1e-5)


@pytest.mark.parametrize(
    ("path", "request_", "status"),
    [
        (PREDICT, {"data": b"{"}, 400),
        (PREDICT, {"json": {"instances": [], "inputs": []}}, 400),
        (PREDICT, {"json": {"instances": [(IMAGES[0] / 255).tolist()]}}, 400),
        (PREDICT, {"json": {"instances": ["7.png"]}}, 400),
        (PREDICT, {"json": FILES | {"instances": [b64(b"7.png")]}}, 400),
        (PREDICT, {"json": FILES | {"instances": [IMAGES[0].tolist()]}}, 400),
        (PREDICT, {"json": {"instances": [b64(png(Image.new("L", (28, 28))))]}}, 400),
        (PREDICT, {"json": {"instances": [0] * 257}}, 413),
        (
            PREDICT,
            {"json": FILES | {"instances": [b64(png(Image.new("1", (16_000, 16_000))))]}},
            413,
        ),
        ("/v1/models/other:predict", {"json": {}}, 404),
        ("/v1/models/digits/versions/2:predict", {"json": {}}, 404),
        ("/nowhere", {}, 404),
        ("/predict", {"data": {"file": "7.png"}}, 400),
        ("/predict", {"files": {"file": b"text"}}, 400),
        (
            "/predict",
            {"data": b"x", "headers": {"Content-Type": "multipart/form-data; boundary=a"}},
            400,
        ),
    ],
)
def test_bad_requests_get_tensorflow_servings_errors(url, path, request_, status):
    response = requests.post(url + path, **request_)
    assert (response.status_code, list(response.json())) == (status, ["error"])


def test_a_long_body_is_refused_without_being_read(url):
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=10)
    connection.request("POST", PREDICT, headers={"Content-Length": str(2**30)})
    assert connection.getresponse().status == 413
    chunks = (b" " * 2**20 for _ in range(129))
    assert requests.post(url + PREDICT, data=chunks).status_code == 413


def test_a_108_megapixel_photograph_is_read(url):
    Image.new("L", (12_000, 9_000), 255).save("large.jpg")
    content = Path("large.jpg").read_bytes()
    assert requests.post(f"{url}/predict", files={"file": content}).status_code == 200
    assert (
        requests.post(url + PREDICT, json=FILES | {"instances": [b64(content)]}).status_code == 200
    )


def test_stalled_uploads_get_408_also_at_shutdown(digit_run):
    quick = "import estimators.web.server as server; server.SECONDS_OF_SILENCE = 1"
    process = start("serve", f"--model_dir={digit_run}", "--port=0", before=quick)
    while not (found := re.search(r"127\.0\.0\.1:(\d+)", process.stderr.readline())):
        assert process.poll() is None

    def stall(path):
        client = socket.create_connection(("127.0.0.1", int(found[1])), timeout=20)
        headers = "Host: a\r\nContent-Length: 99\r\nContent-Type: multipart/form-data; boundary=a"
        client.sendall(f"POST {path} HTTP/1.1\r\n{headers}\r\n\r\n--".encode())
        return client.makefile("rb")

    assert stall(PREDICT).read().startswith(b"HTTP/1.1 408")
    late = stall("/predict")
    requests.get(f"http://127.0.0.1:{found[1]}/health")  # by when it has the upload in hand
    process.terminate()
    assert late.read().startswith(b"HTTP/1.1 408") and process.communicate()[1] == "Stopped.\n"


KEYS = st.sampled_from(["instances", "inputs", "images", "b64", "signature_name"])
LEAVES = st.none() | st.integers(-1, 300) | st.floats() | st.text(max_size=4)
VALUES = st.recursive(
    LEAVES, lambda v: st.lists(v, max_size=2) | st.dictionaries(KEYS, v, max_size=2)
)


@given(KEYS, VALUES)
def test_any_json_is_images_or_a_refusal(key, value):
    frame = Frame(1, 1, 1, "photo")
    with contextlib.suppress(protocol.Refused):
        images, _ = protocol.parse_request(json.dumps({key: [value]}).encode(), frame)
        assert images.dtype == np.uint8 and images.shape == (1, *frame.shape)


def answers_on(browser):
    """Each card's name and answer, once no request is under way."""
    ready = (
        "return document.querySelector('.answer') && !document.querySelector('[aria-busy=true]')"
    )
    WebDriverWait(browser, 20, 0.02).until(lambda _: browser.execute_script(ready))
    cards = browser.find_elements("css selector", "#results figure")
    return [tuple(c.find_element("class name", n).text for n in ("name", "answer")) for c in cards]


@pytest.fixture
def page(url, browser):
    browser.get(url)
    WebDriverWait(browser, 10, 0.02).until(lambda b: "Draw" in b.find_element("id", "hint").text)
    return browser


def test_picking_and_dropping_in_any_order(url, page):
    def pick(name):
        page.find_element("id", "file").send_keys(str(Path(name).resolve()))

    def drop(*names):
        data = {
            "items": [],
            "files": [str(Path(n).resolve()) for n in names],
            "dragOperationsMask": 1,
        }
        for kind in ("dragEnter", "dragOver", "drop"):
            page.execute_cdp_cmd(
                "Input.dispatchDragEvent", {"type": kind, "x": 600, "y": 60, "data": data}
            )

    pillow_heif.register_heif_opener()
    names = ["7.jpg", "2.heic", "1.tif"]
    for name, image in zip(names, IMAGES):
        as_supplied(image).save(name)
    as_supplied(IMAGES[3]).resize((7000, 7000)).save("0.png", compress_level=1)
    Path("notes.png").write_text("no")

    pick("7.jpg")
    assert answers_on(page) == [("7.jpg", "7")]
    drop(*names[1:], "notes.png")
    assert answers_on(page) == [("2.heic", "2"), ("1.tif", "1"), ("notes.png", "")]
    assert "not an image" in page.find_element("id", "results").text
    assert page.execute_script("return [...document.images].map(i => i.naturalWidth)") == [512] * 4
    pick("7.jpg")
    assert answers_on(page) == [("7.jpg", "7")]
    pick("0.png")
    assert "Classifying" in page.find_element("id", "results").text
    pick("1.tif")
    requests.post(f"{url}/predict", files={"file": Path("0.png").read_bytes()})  # it has had time
    assert answers_on(page) == [("1.tif", "1")]
    loaded = page.execute_script("return performance.getEntriesByType('resource').map(r => r.name)")
    assert loaded and all(name.startswith(url) for name in loaded)


def test_drawing_by_touch_small_with_a_second_finger_and_clear(page):
    def touch(kind, *points):
        fingers = [{"x": x, "y": y, "id": n} for n, (x, y) in enumerate(points)]
        page.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})

    def ink():
        pixels = (
            "document.getElementById('canvas').getContext('2d').getImageData(0, 0, 280, 280).data"
        )
        return page.execute_script(f"return {pixels}.filter(value => value < 128).length / 3")

    canvas, clear = (page.find_element("id", name).rect for name in ("canvas", "clear"))
    corner = np.array([canvas["x"], canvas["y"]], float)
    angles = np.linspace(0, 2 * np.pi, 14)
    zero = (corner + 60 + np.stack([11 * np.sin(angles), 16 * np.cos(angles)], 1)).tolist()
    touch("touchStart", zero[0])
    touch("touchStart", zero[0], (corner + 200).tolist())
    for number, point in enumerate(zero):
        touch("touchMove", point, (corner + 200 + 4 * number).tolist())
    touch("touchEnd")
    assert answers_on(page) == [("Your drawing", "0")] and ink() < 500

    touch("touchStart", (corner + 20).tolist())
    for step in (80, 160, 250):
        touch("touchMove", (corner + step).tolist())
    touch("touchEnd")
    touch("touchStart", (clear["x"] + 10, clear["y"] + 10))
    touch("touchEnd")
    WebDriverWait(page, 5, 0.02).until(lambda _: ink() == 0)
    assert page.find_element("id", "results").text == ""
