import sys
from pathlib import Path

from setuptools import find_packages, setup

if sys.version_info >= (3, 12):
    sys.exit(
        "This package needs Python 3.10 or 3.11, as TensorFlow 2.15 does. `make train` finds or "
        "fetches one; or make an environment with: uv venv --seed --python 3.11"
    )

EXTRAS = {
    "report": ["jinja2>=3.1", "matplotlib>=3.8"],
    "serve": [
        "fastapi>=0.115",
        "uvicorn[standard]>=0.30",
        "python-multipart>=0.0.18",
        "orjson>=3.9",
    ],
    "sweep": ["optuna>=4"],
    "tables": ["pyarrow>=15,<26", "python-calamine>=0.4"],  # later ones of pyarrow need NumPy 2
    # Later releases of onnx need a newer ml_dtypes than TensorFlow 2.15 allows.
    "onnx": ["tf2onnx>=1.16", "onnx>=1.16,<1.18", "onnxruntime>=1.17"],
}
EXTRAS["all"] = [package for packages in EXTRAS.values() for package in packages]
EXTRAS["gpu"] = ["tensorflow[and-cuda]==2.15.1"]
EXTRAS["dev"] = ["pytest", "pytest-xdist", "hypothesis", "selenium", "ruff", "mypy", "types-tqdm"]
EXTRAS["dev"] += ["types-requests", "types-psutil", "openpyxl", "pandas>=2,<3"]

setup(
    name="estimators",
    version="2.0.0",
    description="Fast, crash-proof training of image classifiers on tf.estimator",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.10,<3.12",  # TensorFlow 2.15 has no wheels for later versions
    packages=find_packages(include=["estimators*", "input_fns*", "model_fns*"]),
    py_modules=["flags", "tensorflow_setup"],
    package_data={"input_fns": ["standard/mnist_data/*"], "estimators.web": ["*.html", "*.css"]},
    install_requires=[
        # With the marker, pip on a later Python names the version as the cause.
        "tensorflow==2.15.1; python_version < '3.12'",
        "tensorflow-estimator==2.15.0",
        "absl-py>=1.4",
        "numpy>=1.24,<2",
        "setuptools<81",  # TensorBoard 2.15 imports pkg_resources
        "chardet>=7.8",
        "filelock>=3.12",
        "grpcio",
        "huggingface-hub>=0.25",
        "loky>=3.4",
        "msgspec>=0.18",
        "pillow>=11.3",
        "pillow-heif>=0.16",
        "platformdirs>=4",
        "psutil; sys_platform == 'win32'",
        "requests>=2.31",
        "safetensors>=0.4",
        "tqdm>=4.66",
    ],
    extras_require=EXTRAS,
    entry_points={"console_scripts": ["estimators = estimators.main:run"]},
)
