import json
import os
import shutil
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import settings

import estimators
from estimators.machine import load_tensorflow
from estimators.main import main
from tests.helpers import small_mnist

os.environ["HF_HUB_OFFLINE"] = os.environ["SE_OFFLINE"] = "1"
os.environ.pop("TF_CONFIG", None)
load_tensorflow()
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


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
