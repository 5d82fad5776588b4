"""audit, sorting, unfamiliar images, heat maps and compare."""

import csv
import io
import json
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import estimators
from estimators.insight.audit import wrong_labels
from estimators.insight.heat_maps import Explainer
from estimators.insight.sorting import folder_names
from estimators.run.directory import Run
from input_fns.data import Split
from model_fns.objective import Objective
from model_fns.recipe import Recipe
from tests.helpers import (
    COLOURS,
    as_supplied,
    contents,
    digits,
    listed,
    photograph,
    recorded_splits,
    save,
    write_classes,
)

BRIEF = ["--model=examples.tiny", "--train_steps=2", "--nomirror"]


def test_an_audit_from_its_findings_to_a_corrected_run(cli, hub, browser):
    markup = "=<img src=x onerror=alert(1)>"
    write_classes(Path("data"), 16, {markup: COLOURS["red"], "blue": COLOURS["blue"]})
    for name in ("003.png", "004.png"):
        Path("data", markup, name).rename(f"data/blue/{name}")
    Image.open("data/blue/020.png").resize((40, 40)).save("data/blue/again.jpg", quality=95)
    Image.effect_noise((24, 24), 200).save("data/blue/noise.png")
    Path("data/blue/empty.jpg").touch()
    before = contents(Path("data"))

    outcome = cli("audit", "data", "--output=audit.html")
    assert outcome.out.startswith("path,label,finding,detail\n") and outcome.status == 0
    rows = csv.DictReader(io.StringIO(outcome.out))
    found = [(row["finding"], Path(row["path"]).name, Path(row["detail"]).name) for row in rows]
    assert sorted(found[:2]) == [("wrong_label", f"00{n}.png", f"'{markup}") for n in (3, 4)]
    assert {("copy", "again.jpg", "020.png"), ("outlier", "noise.png", "")} <= set(found)
    assert found[-1][:2] == ("unreadable", "empty.jpg") and contents(Path("data")) == before

    saving = {"behavior": "allow", "downloadPath": str(Path.cwd())}
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", saving)
    browser.get(Path("audit.html").resolve().as_uri())
    for name, choice in (("003", "accept"), ("004", "reject"), ("again", "accept")):
        card = browser.find_element("xpath", f"//figure[.//small[1][contains(., '{name}')]]")
        browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", card)
        card.find_element("class name", choice).click()
    assert browser.find_element("id", "tally").text == "2 accepted, 1 rejected"
    browser.find_element("id", "save").click()
    for _ in range(500):
        time.sleep(0 if Path("corrected.csv").exists() else 0.01)
    assert cli("train", "corrected.csv", *BRIEF).status == 0
    listing = listed("corrected.csv")
    label_of = {Path(path).stem: label for path, label in zip(listing.paths, listing.labels)}
    assert (label_of["003"], label_of["004"], len(label_of)) == (markup, "blue", 33)


def test_a_class_that_lies_in_one_group_is_not_called_wrong(hub, rows):
    frame = pd.DataFrame(
        [(f"data/{path}", name, name) for path, name in rows], columns=["path", "label", "group"]
    )
    assert not [row for row in estimators.audit(frame) if row["finding"] == "wrong_label"]


def test_a_class_is_not_doubted_for_being_rare():
    labels = (np.arange(430) < 30).astype(int)
    features = np.random.default_rng(0).normal(size=(430, 8)).astype(np.float32)
    features[:, 0] += 2 * labels
    rows = np.arange(430)
    settings = SimpleNamespace(objective=Objective(), classes=("ok", "defect"), recipe=Recipe())
    found = wrong_labels(Split(features, rows, labels, rows, rows), settings)
    assert sum(labels[finding.position] for finding in found) <= 7


def test_training_invites_an_audit_only_if_there_is_cause(cli, rows):
    assert "audit" not in cli("train", "data", *BRIEF, "--model_dir=a").err.replace(
        str(Path.cwd()), ""
    )
    Path("data/red/empty.png").touch()
    assert "To look at 1 unreadable file(s): " in cli("--model_dir=a").err


def test_sorting_copies_sets_aside_and_overwrites_nothing(cli, digit_run):
    for number, digit in enumerate(digits()["x_test"][:60]):
        save(as_supplied(digit), f"in/{number // 30}/{number % 30}.png")
    save(Image.fromarray(np.indices((28, 28)).sum(0) // 3 % 2 == 0), "in/stripes.png")
    save(as_supplied(digits()["x_test"][8]), "in/0/0.png")  # a 5 that is much like a 6
    Path("in/bad.png").touch()
    Path("in/sorted/7").mkdir(parents=True)
    Path("in/sorted/7/0.png").write_text("mine")
    before = contents(Path("in"))
    command = ["predict", f"--model_dir={digit_run}", "in", "--sort_into=in/sorted", "--json"]
    outcome = cli(*command, "--min_probability=0.999")
    rows, after = [json.loads(line) for line in outcome.out.splitlines()], contents(Path("in"))
    assert len(rows) == 61 and len(after) == len(before) + 61 and before.items() <= after.items()
    for row in rows:
        folder = row["label"] if row["probability"] >= 0.999 else "_unsure"
        [copy] = map(Path, row["copies"])
        assert copy.parent.name == ("_unfamiliar" if row["unfamiliar"] else folder)
        assert copy.read_bytes() == Path(row["path"]).read_bytes()
    assert Path("in/sorted/_unfamiliar/stripes.png").exists() and Path("in/sorted/_unsure").exists()
    assert (
        cli(*command, "--min_probability=0.999").out == outcome.out
        and contents(Path("in")) == after
    )


def test_nineteen_in_twenty_of_a_runs_own_kind_are_familiar(digit_run):
    rows = estimators.predict(digit_run, digits()["x_test"][:1000])
    assert 0.02 < np.mean([row["unfamiliar"] for row in rows]) < 0.09


@given(
    st.lists(st.text("aA./\\: _\0", max_size=4) | st.sampled_from(["_unsure", "NUL"]), unique=True)
)
def test_no_class_leads_outside_or_shares_a_folder(classes):
    names = list(folder_names(tuple(classes)).values())
    assert len({name.casefold() for name in names} - {"_unsure", "nul"}) == len(classes)
    for name in names:
        assert Path("/sorted", name).resolve().parent == Path("/sorted") and "\\" not in name


def test_a_heat_map_peaks_on_the_patch_that_decides(cli):
    def patched(number):
        image, corner = photograph(number).resize((32, 32)), (number * 7 % 25, number * 11 % 25)
        image.paste(Image.new("RGB", (7, 7), ("red", "blue")[number % 2]), corner)
        return np.array(image), corner

    images, corners = map(np.array, zip(*map(patched, range(200))))
    labels = np.arange(200) % 2
    estimators.train(
        images[:160], labels[:160], model="fastnet", model_dir="r", train_steps=60, mirror=False
    )
    run = Run.open(Path("r"))
    heat = Explainer(run.settings, run.snapshot()).heat(images[160:], labels[160:].tolist())
    y, x = np.unravel_index(heat.reshape(40, -1).argmax(1), (32, 32))
    inside = np.stack([x, y], 1) - corners[160:]
    assert ((inside >= 0) & (inside < 7)).all(1).mean() >= 0.9

    for folder in "ab":
        save(Image.fromarray(images[ord(folder)]).resize((300, 200)), f"{folder}/x.png")
    for folder in "aba":
        assert cli("predict", "--model_dir=r", folder, "--explain=a").status == 0
    assert sorted(path.name for path in Path("a").iterdir()) == [
        "x.png",
        "x.png-2.heat.png",
        "x.png.heat.png",
    ]
    assert Image.open("a/x.png.heat.png").size == (512, 341)


def test_compare_says_when_the_images_differ_and_can_make_them_the_same(cli, rows):
    for seed in (0, 1):
        assert cli("train", "data", *BRIEF, f"--seed={seed}", f"--model_dir=r{seed}").status == 0
    table = cli("compare", "r0", "r1").out.splitlines()
    assert len(table) == 4 and "scored on different images" in table[3] and " s " in table[1]

    write_classes(Path("fresh"), 2, first_seed=100)
    only_r0_has_seen = set(recorded_splits("r0")["train"]) - set(recorded_splits("r1")["train"])
    for path in only_r0_has_seen:
        shutil.copy(path, Path("fresh", path.parent.name))
    result = cli("compare", "r0", "r1", "--data_dir=fresh", "--json").json
    assert only_r0_has_seen and [run["examples"] for run in result["runs"]] == [6, 6]
    assert all(run[key] > 0 for run in result["runs"] for key in ("megabytes", "milliseconds"))
