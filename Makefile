# Shortcuts over CMakePresets.json and scripts/. `make help` lists them.

ASSAY_BUILD_DIR ?= build
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
FUZZ_SECONDS ?= 1200
export ASSAY_BUILD_DIR
export ORT_DISABLE_TELEMETRY = 1
MAKEFLAGS += --no-print-directory

CONFIGURE = cmake --preset release -B $(ASSAY_BUILD_DIR) $(CMAKE_FLAGS)
BUILD = cmake --build $(ASSAY_BUILD_DIR) --parallel $(JOBS)
C_FILES = $(shell find include src tests examples -name '*.[ch]' -o -name '*.inc' -o -name '*.cl')
DEMO = examples/digits/digits.onnx -i examples/digits/three.png
ZOO_RESNET = ../shared/corpus/caffe2/resnet50

.PHONY: all install demo test test-all test-opencl fuzz models int8 bench figures lint format clean help
.NOTPARALLEL:

all: ## build the program, the library and the examples with what is installed (the default)
	$(CONFIGURE)
	$(BUILD) --target installable examples

install: all ## build, then install under PREFIX, by default /usr/local
	cmake --install $(ASSAY_BUILD_DIR) $(if $(PREFIX),--prefix "$(PREFIX)")

demo: ## install what is missing, build, then classify and verify a sample picture
	@scripts/install-packages.sh build libraries || scripts/install-packages.sh --check build
	@$(MAKE) all
	$(ASSAY_BUILD_DIR)/assay run $(DEMO) --top 3
	$(ASSAY_BUILD_DIR)/assay verify $(DEMO)

test: ## install what is missing, build, then run the C and Python tests
	@scripts/install-packages.sh build libraries mpi cmocka python
	@scripts/prepare-venv.sh .venv requirements/test.txt
	$(CONFIGURE) -DASSAY_TESTS=ON
	$(BUILD)
	cd $(ASSAY_BUILD_DIR) && ctest --parallel $(JOBS) --output-on-failure --no-tests=error -LE opencl
	.venv/bin/python -m pytest -q -n 2 $(PYTEST_FLAGS)

test-all: test models ## also run the tests that are slow, or need PyTorch, Caffe2 or the pretrained models
	@scripts/install-packages.sh clang aarch64 cortex tcc browser manual
	@scripts/prepare-caffe2.sh || echo 'Without Caffe2, the tests that need it are skipped.'
	@scripts/prepare-venv.sh .venv-bench requirements/test.txt
	.venv-bench/bin/python -m pytest -q -n 2 --dist loadfile -m '(slow or pretrained or peer_torch) and not opencl' \
		$(PYTEST_FLAGS)

test-opencl: ## run the tests of the back end opencl on $ASSAY_DEVICE or the best device (installs PoCL, which needs no GPU)
	@scripts/install-packages.sh build libraries mpi cmocka python opencl
	@scripts/prepare-venv.sh .venv requirements/test.txt
	$(CONFIGURE) -DASSAY_TESTS=ON
	$(BUILD)
	cd $(ASSAY_BUILD_DIR) && ctest --parallel $(JOBS) --output-on-failure --no-tests=error -L opencl
	.venv/bin/python -m pytest -q -n 2 -m opencl $(PYTEST_FLAGS)

fuzz: ## run each of FUZZ_TARGETS (default: all) for FUZZ_SECONDS under ASan and UBSan
	@scripts/install-packages.sh build libraries python clang fuzz
	@scripts/prepare-venv.sh .venv requirements/test.txt
	cmake --preset fuzz
	cmake --build build-fuzz --parallel $(JOBS) --target fuzzer
	JOBS=$(JOBS) scripts/fuzz.sh $(FUZZ_SECONDS) $(FUZZ_TARGETS)

models: ## download the pretrained models and export them, for tests and benchmarks (installs PyTorch)
	@scripts/install-packages.sh python
	@scripts/prepare-venv.sh .venv-bench requirements/bench.txt
	.venv-bench/bin/python -m bench.export
	.venv-bench/bin/python -m bench.export_transformers
	[ ! -d $(ZOO_RESNET) ] || .venv-bench/bin/python scripts/caffe2_resnet.py $(ZOO_RESNET)/predict_net.pbtxt \
		$${ASSAY_MODELS_DIR:-build/models}/resnet50-unfolded.onnx $${ASSAY_MODELS_DIR:-build/models}/caffe2-resnet50

int8: ## export the int8 models, for benchmarks and one test (installs TensorFlow)
	@scripts/install-packages.sh python
	@scripts/prepare-venv.sh .venv-tensorflow requirements/tensorflow.txt
	.venv-tensorflow/bin/python -m bench.export_int8 $(INT8_FLAGS)

bench: ## time Assay beside ONNX Runtime, OpenVINO and LiteRT; BENCH_FLAGS=--help lists the options
	@scripts/install-packages.sh build python
	@scripts/prepare-venv.sh .venv-bench requirements/bench.txt
	@$(MAKE) all
	.venv-bench/bin/python -m bench $(BENCH_FLAGS)

figures: int8 ## run the whole benchmark, then rewrite the table and the chart of docs/performance.md
	rm -f docs/performance.json
	@$(MAKE) bench BENCH_FLAGS="--json docs/performance.json"
	.venv-bench/bin/python -m bench.publish

lint: ## check all code with clang-format, ruff, mypy and clang-tidy
	@scripts/install-packages.sh build libraries mpi cmocka python clang
	@scripts/prepare-venv.sh .venv requirements/lint.txt
	@clang-format --dry-run --Werror $(C_FILES)
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy
	cmake --preset clang
	scripts/clang-tidy.sh build-clang
	cmake --preset fuzz
	scripts/clang-tidy.sh build-fuzz ^tests/fuzz/

format: ## format all code in place
	@scripts/install-packages.sh python clang
	@scripts/prepare-venv.sh .venv requirements/lint.txt
	@clang-format -i $(C_FILES)
	.venv/bin/ruff check --select I --fix-only
	.venv/bin/ruff format

clean: ## remove every build, but keep the exported models and the virtual environments
	rm -rf build-*/ $(filter-out build/models,$(wildcard build/*))

help: ## show this list
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' Makefile
