PYTHON ?= python3
BIN := .venv/bin
PHOTOS ?= ../shared/photos

# uv installs no bytecode, so without this each process would compile PyTorch's source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test docs browser bench accuracy photos gpu-check models

demo: .venv/plain.installed
	$(BIN)/ctlog demo -o demo

test: .venv/dev.installed .venv/surface.installed node_modules/.package-lock.json browser
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	npm run --silent lint
	npm test --silent
	$(BIN)/pytest -q --numprocesses=2 --dist=loadfile

# The viewer's tests need Chromium, and skip without it. Only root, as in CI, can add it here.
browser:
	@if ! command -v chromium >/dev/null && command -v apt-get >/dev/null && [ "$$(id -u)" = 0 ]; \
	then apt-get update -qq && apt-get install -y -qq --no-install-recommends chromium >/dev/null; fi

docs: .venv/dev.installed
	$(BIN)/python docs/generate_api.py

bench: .venv/dev.installed .venv/bench.installed
	$(BIN)/python benchmarks/window_kernel.py
	$(BIN)/python benchmarks/pipeline.py
	$(BIN)/python benchmarks/waiting.py
	$(BIN)/python benchmarks/read_dicom.py
	$(BIN)/python benchmarks/batch.py --logs 12
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/sawing_speed.py
	PYTHONPATH=. $(BIN)/python benchmarks/viewer.py

accuracy: .venv/dev.installed
	$(BIN)/python benchmarks/accuracy.py
	$(BIN)/python benchmarks/fine_tuning.py
	$(BIN)/python benchmarks/sawing.py
	$(BIN)/python benchmarks/sawing_sweep.py

photos: .venv/dev.installed .venv/surface.installed
	$(BIN)/python benchmarks/species.py $(PHOTOS)/species
	$(BIN)/python benchmarks/crops.py $(PHOTOS)/defect-crops
	$(BIN)/python benchmarks/boards.py $(PHOTOS)/boards

# Installs nothing: it takes the Python that has CuPy and PyTorch, and ctlog from this folder.
gpu-check:
	rm -rf build/gpu && mkdir -p build/gpu
	cp -R ctlog build/gpu/ && cp -R models calibration build/gpu/ctlog/
	PYTHONPATH=build/gpu $(PYTHON) benchmarks/gpu.py

# One PyTorch thread, so that the result does not depend on the count of cores.
models: export OMP_NUM_THREADS = 1
models: .venv/dev.installed .venv/surface.installed
	$(BIN)/ctlog train --design paper --seed 0 -o models/paper.npz --force
	$(BIN)/ctlog train --design default --seed 0 -o models/default.npz --force
	$(BIN)/ctlog boards train $(PHOTOS)/boards/train --pixel-mm 0.12,0.3 --seed 0 -o models/boards.npz --force

node_modules/.package-lock.json: package.json package-lock.json
	npm ci --no-audit --no-fund

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/%.installed: setup.cfg | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".$(if $(filter plain,$*),,[$*])"
	touch $@
