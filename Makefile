PYTHON ?= python3
BIN = .venv/bin
PIP = $(BIN)/python -m pip install --quiet --constraint constraints.txt
ON_ONE_CPU = OMP_NUM_THREADS=1 CUDA_VISIBLE_DEVICES=

.PHONY: demo test test-slow test-gpu test-newest test-light test-install test-export lint api

demo: .venv/installed
	$(BIN)/skbert fit --time-limit 120

test: .venv/installed
	$(ON_ONE_CPU) $(BIN)/python -m pytest -q -n 2 -m "not slow"

test-slow: .venv/installed
	$(ON_ONE_CPU) $(BIN)/python -m pytest -q -n 2 -m slow

# On a machine with an NVIDIA card.
test-gpu: .venv/installed
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'torch finds no CUDA card'"
	$(BIN)/python -m pytest -q tests/test_cuda.py tests/linear

# The tests with the newest release of every dependency: make test-newest PYTHON=python3.14
test-newest:
	$(PYTHON) -m venv --clear .venv-newest
	.venv-newest/bin/pip install --quiet torch $(if $(TORCH_INDEX),--index-url $(TORCH_INDEX))
	.venv-newest/bin/pip install --quiet --editable ".[dev]"
	$(ON_ONE_CPU) .venv-newest/bin/python -m pytest -q -n 2

# The scorer in an environment that has neither torch nor transformers.
test-light:
	$(PYTHON) -m venv .venv-light
	.venv-light/bin/pip install --quiet --constraint constraints.txt \
		scikit-learn faiss-cpu pandas pytest hypothesis
	.venv-light/bin/pip install --quiet --no-deps --force-reinstall .
	! .venv-light/bin/python -m pip show --quiet torch transformers 2>/dev/null
	.venv-light/bin/python examples/score_embeddings.py
	.venv-light/bin/python -m pytest -q tests/metrics/test_functions.py

# The main job, from the wheel and from git, in a new environment outside the checkout.
test-install: .venv/installed
	PYTHON=$(PYTHON) TORCH_INDEX=$(TORCH_INDEX) .ci/test-install

# An export, with only onnxruntime and tokenizers installed, and from Node.
test-export: .venv/installed
	PYTHON=$(PYTHON) .ci/test-export

api: .venv/installed
	$(BIN)/python docs/build_api.py

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# torch goes first and alone, so that no other package's range chooses its build.
.venv/installed: pyproject.toml setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) torch==2.13.0 $(if $(TORCH_INDEX),--index-url $(TORCH_INDEX))
	$(PIP) --editable ".[dev]"
	touch $@
