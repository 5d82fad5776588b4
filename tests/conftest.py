import ctypes
import gc
import json
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import estimators
from estimators.main import main
from tests import made_up_weights
from tests.helpers import load, small_mnist, write_classes

# Before the hub's client loads. No other variable is set, so the product must set itself up.
os.environ["HF_HUB_OFFLINE"] = os.environ["SE_OFFLINE"] = "1"
os.environ.pop("TF_CONFIG", None)

gc.set_threshold(500_000, 10, 10)  # as the command does; graphs are slow to look through
if sys.platform == "linux":  # glibc keeps freed memory, which saves page faults
    M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
    ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 2**30)

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """It has no pretrained weights, whatever the user's own cache has."""
    cache = tmp_path_factory.mktemp("cache")
    os.environ["XDG_CACHE_HOME"], os.environ["HF_HUB_CACHE"] = str(cache), str(cache / "hub")


@pytest.fixture(scope="session")
def made_up_hub(tmp_path_factory):
    from model_fns import convnext, mobilenet

    folder = tmp_path_factory.mktemp("hub")
    for name, weights in (("convnext", convnext.PRETRAINED), ("mobilenet", mobilenet.PRETRAINED)):
        repository = folder / f"models--{weights.repository.replace('/', '--')}"
        made_up_weights.write(name, repository / f"snapshots/{weights.revision}/model.safetensors")
    return folder


@pytest.fixture
def hub(made_up_hub, monkeypatch):
    """As if the default's weights had been downloaded."""
    monkeypatch.setenv("HF_HUB_CACHE", str(made_up_hub))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(made_up_hub))


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def refused(self, *phrases):
        assert self.status in (1, 2) and "Error: " in self.err, self
        assert all(phrase in self.err for phrase in phrases), self.err
        return True


@pytest.fixture
def cli(capfd):
    """Runs a command line in this process."""

    def run(*arguments):
        capfd.readouterr()
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def small_data(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "mnist.npz"
    np.savez(path, **small_mnist())
    return path


@pytest.fixture(scope="session")
def digit_run(tmp_path_factory):
    """A finished run on MNIST, not to be changed."""
    folder = tmp_path_factory.mktemp("runs") / "digits"
    estimators.train(model_dir=folder, train_steps=120, batch_size=256)
    return folder


@pytest.fixture
def copied_run(digit_run, tmp_path):
    return shutil.copytree(digit_run, tmp_path / "copy")


@pytest.fixture(scope="session")
def browser():
    from selenium import webdriver

    binary = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if not binary or not shutil.which("chromedriver"):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    switches = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    for switch in f"{switches} disable-component-update disable-sync window-size=1200,900".split():
        options.add_argument(f"--{switch}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def rows():
    """Class folders in `data`."""
    return write_classes(Path("data"))


@pytest.fixture
def clean(rows):
    return load("data").fingerprint()
