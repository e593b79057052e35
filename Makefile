# Every target sets up .venv first. Choose the interpreter with PYTHON=python3.13.
PYTHON ?= python3
PYTEST_ARGS ?=
BENCH_ARGS ?=
BENCH_PYTHON ?=
CALIBRATION_ARGS ?=
MUTANTS_ARGS ?=
# The course that `book` and `pdf` publish. STORED=1 uses the stored outputs and runs no chapter.
COURSE = course.yml
STORED =
SEEDS ?= 1 2 3
NOTEBOOKS ?= $(wildcard book/*/*.ipynb)
CHAPTERS ?= $(wildcard book/chapters/*.ipynb)
BIN := .venv/bin
STAMP := .venv/.installed
WORKS := book/reference/measured/works.md
ONE_THREAD := OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 VECLIB_MAXIMUM_THREADS=1

# A kernel registered elsewhere on the machine must not run the notebooks.
export JUPYTER_PREFER_ENV_PATH := 1
export BAYESLM_COURSE = $(COURSE)
export BAYESLM_STORED = $(STORED)

.PHONY: misprints calibration installed book short-course pdf tex browser seeds test notebooks bench mutants lint clean

book: $(STAMP)
	$(BIN)/jupyter-book build . -W -n --keep-going --all

# Builds the six-week course from stored outputs, and compares it with the whole book,
# which `make book` must have built.
short-course: override COURSE = course-short.yml
short-course: override STORED = 1
short-course: $(STAMP)
	$(BIN)/jupyter-book build . -W -n --keep-going --all --path-output _build/short
	$(BIN)/jupyter-book build . -W -n --keep-going --all --path-output _build/short --builder latex
	$(BIN)/pytest tests/short_course.py

pdf: tex $(STAMP)
	$(BIN)/jupyter-book build . -W -n --keep-going --all --builder latex
	cd _build/latex && latexmk -pdf -quiet -halt-on-error bayeslm.tex
	@echo "The book is in _build/latex/bayeslm.pdf"

tex:
	@{ command -v latexmk && command -v xelatex && \
		kpsewhich tabulary.sty && kpsewhich pzdr.tfm && \
		fc-list | grep FreeSerif.otf && fc-list | grep DejaVuSansMono; } >/dev/null 2>&1 || { \
		echo "The PDF needs XeLaTeX, latexmk, and the GNU FreeFont and DejaVu fonts."; \
		echo "On Debian or Ubuntu:"; \
		echo "  apt-get install latexmk texlive-xetex texlive-latex-extra texlive-fonts-recommended tex-gyre fonts-freefont-otf fonts-dejavu"; \
		exit 1; }

# Opens the site that `make book` built. Needs Chromium or Chrome on PATH.
browser: $(STAMP)
	$(BIN)/pytest -p helpers.site -n 2 --dist loadfile tests/browser*.py

# The cells of a notebook share a kernel, so loadscope keeps them on one worker.
# The workers already fill the cores, so each gets one BLAS thread.
test: $(STAMP)
	$(ONE_THREAD) $(BIN)/pytest -n auto --maxprocesses 4 --dist loadscope $(PYTEST_ARGS)

# Also rewrites the table of what works. A failure leaves the old table in place.
notebooks: $(STAMP)
	$(BIN)/python book/_tools/refresh.py $(NOTEBOOKS)
	PYTHONUTF8=1 $(BIN)/python tests/every_kind.py > $(WORKS).new || { rm $(WORKS).new; exit 1; }
	mv $(WORKS).new $(WORKS)

# Reruns each notebook with other random numbers, away from the checkout.
seeds: $(STAMP)
	$(ONE_THREAD) $(BIN)/python book/_tools/seeds.py $(NOTEBOOKS) --seeds $(SEEDS)

# Plants slips in the printed theorems and proofs, and lists those that no check catches.
misprints: $(STAMP)
	$(ONE_THREAD) $(BIN)/python book/_tools/misprints.py $(CHAPTERS)

# BENCH_PYTHON names an interpreter to use in place of .venv's, such as one with Bambi.
bench: $(if $(BENCH_PYTHON),,$(STAMP))
	$(or $(BENCH_PYTHON),$(BIN)/python) -m benchmarks $(BENCH_ARGS)

# Counts how often 95% intervals hold the truth. CALIBRATION_ARGS="--only Ridge" prints a few rows.
calibration: $(STAMP)
	$(ONE_THREAD) $(BIN)/python -m benchmarks.calibration $(CALIBRATION_ARGS)

# Plants faults one at a time, and lists those that the tests miss.
# MUTANTS_ARGS="FILES --tests TESTS"; by default bayeslm/numerics and tests/numerics.
mutants: $(STAMP)
	$(ONE_THREAD) $(BIN)/python tools/mutate.py $(MUTANTS_ARGS)

lint: $(STAMP)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Installs a wheel, and this repository by its git URL, away from the checkout.
installed: $(STAMP)
	$(BIN)/python tests/installed.py

clean:
	rm -rf _build

$(STAMP): pyproject.toml book/constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Python 3.11 or newer is needed, as in: make PYTHON=python3.13"; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -c book/constraints.txt -e ".[dev]"
	touch $@
