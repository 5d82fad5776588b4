"""evaluate, predict and report."""

import base64
import csv
import io
import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import estimators
from estimators import console
from estimators.inference.classifier import Classifier
from estimators.run.directory import Run
from model_fns.objective import Objective
from tests.helpers import COLOURS, as_supplied, digits, finished, picture, write_classes


def test_evaluate_agrees_with_a_plain_computation(digit_run):
    run, labels = Run.open(digit_run), digits()["y_test"]
    with Classifier(run.settings, run.snapshot(), portable=True) as classifier:
        probabilities = classifier.run(digits()["x_test"][..., None])
    guesses, score = probabilities.argmax(1), estimators.evaluate(digit_run)
    assert score["examples"] == 10_000 and score["accuracy"] == np.mean(guesses == labels) > 0.98
    assert score["loss"] == pytest.approx(
        -np.log(probabilities[range(10_000), labels]).mean(), 1e-4
    )
    top = np.argsort(-probabilities)[:, :5]
    assert score["top_5_accuracy"] == np.mean((top == labels[:, None]).any(1))
    assert score["classes"][8]["precision"] == np.mean(labels[guesses == 8] == 8)
    assert score["classes"][8]["recall"] == np.mean(guesses[labels == 8] == 8)


def test_probabilities_are_as_high_as_the_accuracy(digit_run):
    run = Run.open(digit_run)
    with Classifier(run.settings, run.snapshot()) as classifier:
        probabilities = classifier.run(digits()["x_test"][..., None])
    accuracy = np.mean(probabilities.argmax(1) == digits()["y_test"])
    assert probabilities.max(1).mean() == pytest.approx(accuracy, abs=0.015)


def test_calibration_finds_the_true_temperature_and_doubts_a_few_images():
    fit_temperature, random = Objective().temperature, np.random.default_rng(0)
    logits = 3 * random.standard_normal((5000, 4), np.float32)
    labels = (logits + random.gumbel(size=logits.shape)).argmax(1)  # a draw from their softmax
    for temperature in (0.4, 1, 3):
        assert fit_temperature(logits * temperature, labels) == pytest.approx(temperature, rel=0.1)
    assert 0.5 < fit_temperature(2 * np.eye(3, dtype=np.float32), np.arange(3)) < 1


def test_predict_reads_supplied_digits_and_equals_evaluate(cli, digit_run):
    for n, (digit, label) in enumerate(zip(digits()["x_test"][:300], digits()["y_test"])):
        Path(f"scans/{label}").mkdir(parents=True, exist_ok=True)
        as_supplied(digit, n).save(f"scans/{label}/{n}.{['png', 'jpg'][n % 2]}")
    Path("scans/3/bad.png").write_text("no")
    outcome = cli("predict", f"--model_dir={digit_run}", "scans", "absent.png")
    assert outcome.status == 1 and "bad.png" in outcome.err and "absent.png" in outcome.err
    assert outcome.out.startswith("path,label,probability\n")
    rows = list(csv.DictReader(io.StringIO(outcome.out)))
    accuracy = np.mean([row["label"] == Path(row["path"]).parent.name for row in rows])
    score = estimators.evaluate(digit_run, data_dir="scans")
    assert len(rows) == score["examples"] == 300 and score["unreadable"] == 1
    assert accuracy == score["accuracy"] >= 0.97

    lines = cli("predict", f"--model_dir={digit_run}", "--json", "--top_k=99", "scans/7/0.png").out
    probabilities = [json.loads(line)["probability"] for line in lines.splitlines()]
    assert len(probabilities) == 10 and probabilities == sorted(probabilities, reverse=True)
    Path("scans/3").rename("scans/three")
    assert cli("evaluate", f"--model_dir={digit_run}", "--data_dir=scans").refused("three")


def test_names_stay_text_in_a_spreadsheet_and_in_the_report(cli, browser):
    markup = "<img src=x onerror=document.write(1)>"
    write_classes(Path("data"), 8, {"=1+1": COLOURS["red"], markup: COLOURS["blue"]})
    estimators.train(dataset="images", data_dir="data", model="fastnet", model_dir="r", epochs=30)
    Image.open("data/=1+1/000.png").save('@a,"b".png')
    row = list(csv.reader(io.StringIO(cli("predict", "--model_dir=r", '@a,"b".png').out)))[1]
    assert row[:2] == ['./@a,"b".png', "'=1+1"]
    assert ",'=1+1,train" in Path("r/splits.csv").read_text()
    browser.get(Path(cli("report", "--model_dir=r").out.strip()).resolve().as_uri())
    assert markup in browser.find_element("id", "classes").text
    assert "top-5" not in browser.page_source


def test_the_report_shows_the_score_and_loads_nothing(cli, copied_run, browser):
    score = estimators.evaluate(copied_run)
    assert cli("report", f"--model_dir={copied_run}").status == 0
    browser.get((copied_run / "report.html").as_uri())
    assert f"{score['accuracy']:.1%}" in browser.find_element("tag name", "body").text
    every = "return [...document.querySelectorAll(arguments[0])].map(e => %s)"
    assert sum(browser.execute_script(every % "+e.textContent", ".matrix td")) == 10_000
    assert browser.execute_script(every % "e.naturalWidth > 0", "img") == [True] * 80
    wrong = round((1 - score["accuracy"]) * 10_000)
    assert f"40 of {wrong} are shown" in browser.find_element("tag name", "body").text
    link = browser.find_element("id", "all-mistakes").get_attribute("href")
    assert base64.b64decode(link.partition(",")[2]).count(b"\n") == 1 + wrong

    phone = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    dark = {"features": [{"name": "prefers-color-scheme", "value": "dark"}]}
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", dark)
    assert (
        max(browser.execute_script(every % "e.getBoundingClientRect().right", ".matrix td")) < 390
    )
    assert min(browser.execute_script(every % "e.getBoundingClientRect().height", "svg text")) > 10
    assert browser.execute_script(every % "getComputedStyle(e).color", "h1") == [
        "rgb(230, 233, 238)"
    ]
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def test_a_missing_extra_gives_the_install_command():
    with pytest.raises(console.UserError, match=r'pip install "\.\[serve\]"'):
        console.require("serve", "json", "a_package_that_is_absent")


def test_predict_into_a_closed_pipe_says_nothing_more(digit_run):
    picture(0).save("0.png")
    files, pipe = ["0.png"] * 5000, ["sh", "-c", '"$@" | head -1', "sh"]
    _, out, err = finished("predict", f"--model_dir={digit_run}", *files, prefix=pipe)
    assert out == "path,label,probability\n" and len(err.splitlines()) == 1, err


def test_a_name_that_is_not_utf_8_leaves_the_csv_whole(digit_run):
    Path("files").mkdir()
    picture(0).save(os.fsdecode(b"files/caf\xe9.png"))
    status, out, _ = finished("predict", f"--model_dir={digit_run}", "files")  # read as UTF-8
    assert status == 0 and out.splitlines()[1].startswith("files/caf\\xe9.png,")


def test_onnxruntime_leaves_no_device_id(copied_run):
    assert (
        finished(
            "export", f"--model_dir={copied_run}", "--format=onnx", XDG_CACHE_HOME=str(Path.cwd())
        )[0]
        == 0
    )
    assert set(os.listdir()) <= {"copy", ".keras"}


def test_a_runs_scale_is_used_by_predict_and_is_in_the_export(cli):
    """The classes differ only in brightness, which a scale for each image would wipe out."""
    for number in range(24):
        Path(f"data/{number % 2}").mkdir(parents=True, exist_ok=True)
        values = np.array(picture(number))[..., 0].astype(np.uint16) * (4, 16)[number % 2]
        Image.fromarray(values).save(f"data/{number % 2}/{number}.tif")
    estimators.train(
        dataset="images", data_dir="data", model="examples.tiny", model_dir="r", train_steps=60
    )
    rows = estimators.predict("r", "data")
    assert all(row["label"] == Path(row["path"]).parent.name for row in rows)
    exported = cli("export", "--model_dir=r", "--format=tflite").out.strip()
    [scale] = json.loads(zipfile.ZipFile(exported).read("metadata.json"))["scales"]
    assert (scale["depth"], scale["black"], scale["whites"]) == ("uint16", 0, [4095])


def test_scoring_passes_over_an_unlabelled_test_folder(digit_run):
    for n, (split, name) in enumerate(
        [("train", "1"), ("val", "2"), ("val", "3"), ("test", "unknown")]
    ):
        write_classes(Path("data", split), 2, {name: COLOURS["red"]}, first_seed=2 * n)
    score = estimators.evaluate(digit_run, data_dir="data")
    assert (score["split"], score["examples"]) == ("val", 4)
