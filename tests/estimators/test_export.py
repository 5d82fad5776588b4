import ast
import csv
import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf
from PIL import Image

import estimators
from estimators.exporting import checked, formats
from estimators.exporting.encoded import pixels_of_files
from estimators.exporting.script import script_for
from estimators.inference.classifier import Classifier
from estimators.run.directory import Run
from input_fns.pixels.decode import decode
from input_fns.pixels.frame import Frame
from input_fns.pixels.scale import Scale
from tests.helpers import (
    as_supplied,
    clean_environment,
    contents,
    digits,
    photograph,
    save,
    write_classes,
)


def load_export(kind, path):
    """The export's classes, and a function that runs it, by each runtime's own means."""
    if kind == "onnx":
        onnx.checker.check_model(path)
        assert {node.domain for node in onnx.load(path).graph.node} == {""}
        session = onnxruntime.InferenceSession(path)
        classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
        return classes, lambda x: session.run(None, {"images": x})[0]
    if kind == "tflite":
        runner = tf.lite.Interpreter(path).get_signature_runner()
        classes = zipfile.ZipFile(path).read("labels.txt").decode().splitlines()
        return classes, lambda x: runner(images=x)["probabilities"]
    model = tf.saved_model.load(path)
    classes = [name.decode() for name in model.classes.numpy()]
    return classes, lambda x: model.serve(x)["probabilities"].numpy()


@pytest.mark.parametrize("kind", formats.WRITERS)
def test_exports_agree_with_the_checkpoint_on_all_of_mnist(cli, copied_run, kind):
    outcome = cli("export", f"--model_dir={copied_run}", f"--format={kind}")
    assert len(outcome.err.splitlines()) == 3, outcome.err
    classes, model = load_export(kind, outcome.out.strip())
    run, images = Run.open(copied_run), digits()["x_test"][..., None]
    with Classifier(run.settings, run.snapshot()) as classifier:
        expected = classifier.run(images)
    actual = np.concatenate([model(batch) for batch in np.split(images, [1, 1000, 5000])])
    assert classes == list("0123456789") and abs(actual - expected).max() < 1e-4
    assert (actual.argmax(1) == expected.argmax(1)).all()
    size = sum(len(c) for p, c in contents(copied_run / "export").items() if p.suffix != ".py")
    assert size < next(copied_run.glob("model.ckpt-120.data*")).stat().st_size


@pytest.mark.parametrize("model", ["tests.staged_model", "cifarnet", "resnet18", "alexnet"])
def test_views_crops_resizing_and_lrn_survive_export(cli, model):
    write_classes(Path("data"))
    recipe = {"cifarnet": "classic", "resnet18": "scratch"}.get(model, "fast")
    options = {"model": model, "recipe": recipe, "mirror": True, "train_steps": 1}
    estimators.train(dataset="images", data_dir="data", model_dir="run", **options)
    few = {"alexnet": ["onnx"], "resnet18": ["tflite", "onnx"]}  # their weights are many
    for kind in few.get(model, formats.WRITERS):
        assert "within" in cli("export", "--model_dir=run", f"--format={kind}").err


def test_an_export_credits_its_pretrained_weights(hub):
    write_classes(Path("data"))
    estimators.train("data", model="convnext", model_dir="run", image_size=32)
    run = Run.open(Path("run"))
    credit = formats.Content(None, run.settings, "").metadata["pretrained"]
    assert credit == {"repository": "timm/convnext_tiny.in12k_ft_in1k", "licence": "Apache-2.0"}
    from_scratch = run.settings.with_recipe(approach="scratch")
    assert formats.Content(None, from_scratch, "").metadata["pretrained"] is None


def test_a_failed_export_leaves_the_earlier_one(cli, digit_run, monkeypatch):
    export = ["export", f"--model_dir={digit_run}"]
    assert [cli(*export, "--output=served").out for _ in "ab"] == ["served/1\n", "served/2\n"]
    assert cli(*export, "--output=m.tflite").out == "m.tflite\n"
    before = contents(Path())

    def writes_a_wrong_model(content, path):
        for kernel in content.graph.kernels.values():
            kernel *= 1.1
        formats.write_tflite(content, path)

    monkeypatch.setitem(formats.WRITERS, "tflite", writes_a_wrong_model)
    assert cli(*export, "--format=tflite", "--output=m.tflite").refused("not written")
    assert contents(Path()) == before


WITHOUT_US = """
import runpy, sys
for name in "estimators input_fns model_fns tensorflow msgspec pillow_heif".split():
    sys.modules[name] = None
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_the_program_prints_what_predict_prints_without_this_package(cli, digit_run):
    turned = Image.Exif()
    turned[0x0112] = 6
    Path("in").mkdir()
    for number, digit in enumerate(digits()["x_test"][:3]):
        page = as_supplied(digit)
        page.resize((2000, 1500)).rotate(90, expand=True).save(f"in/={number}.jpg", exif=turned)
        save(Image.fromarray(np.array(page).astype(np.uint16) * 16), f"in/deep/{number}.tif")
    Path("in/bad.png").touch()
    assert cli("export", f"--model_dir={digit_run}", "--output=a b/m.onnx").status == 0
    Path("a b").rename("moved")
    command = [sys.executable, "-c", WITHOUT_US, "moved/m.onnx.py", "in"]
    theirs = subprocess.run(command, capture_output=True, text=True, env=clean_environment())
    ours = cli("predict", f"--model_dir={digit_run}", "in")
    assert theirs.returncode == ours.status == 1 and theirs.stderr.strip() in ours.err
    rows = [list(csv.reader(io.StringIO(text))) for text in (ours.out, theirs.stdout)]
    assert [row[1] for row in rows[1]] == ["label", *"721721"]
    for one, other in list(zip(*rows, strict=True))[1:]:
        assert one[:2] == other[:2] and float(one[2]) == pytest.approx(float(other[2]), abs=1e-4)


def test_no_two_of_the_programs_modules_define_one_name():
    names = []
    for node in ast.parse(script_for("m")).body:
        targets = [n for target in getattr(node, "targets", []) for n in ast.walk(target)]
        names += (
            [node.name] if hasattr(node, "name") else [n.id for n in targets if hasattr(n, "id")]
        )
    assert "decode" in names and len(set(names)) == len(names)


def test_a_program_of_the_users_is_not_overwritten(cli, digit_run):
    Path("served.py").write_text("mine")
    assert cli("export", f"--model_dir={digit_run}", "--output=served").refused("overwritten")
    assert cli("export", f"--model_dir={digit_run}", "--output=served.py", "--format=onnx").refused(
        "overwritten"
    )
    assert contents(Path()) == {Path("served.py"): b"mine"}


@pytest.mark.parametrize("fit", ["whole", "photo", "drawing"])
def test_files_decoded_in_the_graph_get_the_pixels_that_predict_gives(fit):
    frame = Frame(32, 48, 1 if fit == "drawing" else 3, fit, (Scale("uint16", 0, (4095.0,)),))
    image = photograph(0)
    image.resize((1500, 1100)).save("large.jpg")
    image.resize((20, 30)).convert("L").save("small.jpg")
    image.putalpha(photograph(1).convert("L"))
    image.save("clear.png")
    Image.fromarray(np.array(image.convert("L")).astype(np.uint16) * 16).save("deep.png")
    names = ["large.jpg", "small.jpg", "clear.png", "deep.png"]
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[271], exif[274], exif.endian = "a camera", orientation, "<>"[orientation % 2]
        names.append(f"turned-{orientation}.{'png' if orientation == 3 else 'jpg'}")
        photograph(2).resize((90, 60)).save(names[-1], exif=exif)
    in_graph = tf.function(lambda files: pixels_of_files(files, frame), autograph=False)
    pixels = in_graph(tf.constant([Path(name).read_bytes() for name in names])).numpy()
    for name, own in zip(names, pixels):
        gaps = abs(own.astype(int) - decode(name, frame))
        assert gaps.max() <= 2 and gaps.mean() < 0.3, name


def test_a_saved_model_takes_files(cli, digit_run):
    model = tf.saved_model.load(cli("export", f"--model_dir={digit_run}", "--output=s").out.strip())
    digit = digits()["x_test"][0]
    Image.fromarray(digit).save("7.png")
    as_supplied(digit).save("page.png")
    serve = model.signatures["serving_files"]
    answer = serve(files=tf.constant([Path("7.png").read_bytes()]))["probabilities"]
    assert np.array_equal(answer, model(digit[None, ..., None]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="must be 28x28"):
        serve(files=tf.constant([Path("page.png").read_bytes()]))


@pytest.mark.parametrize("kind", ["tflite", "onnx"])
def test_quantizing_shrinks_the_file_and_is_refused_if_it_costs_accuracy(
    cli, digit_run, monkeypatch, kind
):
    monkeypatch.setattr(checked, "IMAGES_TO_SCORE", 300)
    export = ["export", f"--model_dir={digit_run}", "--quantize"]
    outcome = cli(*export, f"--output=m.{kind}")
    table = [line.split() for line in outcome.err.splitlines() if line.endswith("%")]
    assert float(table[-1][-3]) < 0.5 * float(table[0][-3]) and "300 validation" in outcome.err
    _, model = load_export(kind, f"m.{kind}")
    assert (
        np.mean(model(digits()["x_test"][:500, ..., None]).argmax(1) == digits()["y_test"][:500])
        > 0.97
    )
    content = Path(f"m.{kind}").read_bytes()
    if kind == "tflite":
        assert b"TFLITE_METADATA" in content and b"M001" in content
        return
    monkeypatch.setattr(checked, "MAX_LOSS", -0.5)
    assert cli(*export, "--output=m.onnx").refused("not written", "without --quantize")
    assert Path("m.onnx").read_bytes() == content


def test_views_can_be_left_out_at_a_stated_cost(cli, rows):
    estimators.train("data", model="fastnet", mirror=True, train_steps=1, model_dir="run")
    outcome = cli("export", "--model_dir=run", "--output=m.onnx", "--noviews")
    assert "up to 6 times as fast. The accuracy on 3 validation images goes from" in outcome.err
    assert "Slice" not in {node.op_type for node in onnx.load("m.onnx").graph.node}
