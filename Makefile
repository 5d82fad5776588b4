VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: train test lint soak bench check-timm clean

train: $(VENV)/.ready
	$(BIN)/python -m estimators.main $(FLAGS)

test: $(VENV)/.ready
	$(BIN)/python -m pytest -q -n 2 --dist worksteal

lint: $(VENV)/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

soak: $(VENV)/.ready
	$(BIN)/python -m benchmarks.soak

bench: $(VENV)/.peers
	$(BIN)/python -m benchmarks.main $(BENCH)

check-timm: .venv-timm/.ready $(VENV)/.ready
	$(BIN)/python -m benchmarks.timm_check .venv-timm/bin/python $(PHOTOS)

$(VENV)/.ready: setup.py
	sh tools/make_venv.sh $(VENV)
	$(BIN)/python -m pip install -q -e ".[all,dev]"
	touch $@

$(VENV)/.peers: $(VENV)/.ready
	$(BIN)/python -m pip install -q torch==2.13.0 "setuptools<81" flask aiohttp psutil cleanlab
	touch $@

# timm needs torchvision, which is large and ties down PyTorch's version, so it lives apart.
.venv-timm/.ready:
	sh tools/make_venv.sh .venv-timm
	.venv-timm/bin/python -m pip install -q timm
	touch $@

clean:
	rm -rf $(VENV) .venv-timm .venv-uv build dist *.egg-info
