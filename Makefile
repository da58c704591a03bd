PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install -qq
NEVER_IN_PODS := /(tests?|examples|ziglang|pip|mypy|awscli|matplotlib|fontTools|transformers/models|ray/rllib)/

.PHONY: zipapp wheel demo finetune test lint docs lock clean

zipapp: .venv/build.done
	$(BIN)/python build_zipapp.py $(BUILD_FLAGS)

wheel: .venv/build.done
	$(BIN)/python -m pip wheel -qq --no-deps --wheel-dir dist .

demo: zipapp .venv/demo.done
	examples/demo

finetune: zipapp .venv/test.done
	examples/finetune/run

test: zipapp .venv/test.done
	kind/install-tools
	kind/testbed up || echo "No cluster can start here, so the cluster tests are skipped."
	LINEAGE_TEST_PLUGIN=dist/kubectl-lineage $(BIN)/python -m pytest -n 3 --dist worksteal $(PYTEST_FLAGS)

lint: .venv/test.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

docs: .venv/test.done
	$(BIN)/python -m tests.support.command_reference > docs/commands.md

lock: .venv/test.done
	{ head -1 requirements/zipapp.txt; $(BIN)/uv pip compile -q --python-version 3.10 --no-header --no-annotate pyproject.toml; } > build/zipapp.txt
	mv build/zipapp.txt requirements/zipapp.txt

clean:
	rm -rf build dist pod_shim/native/built kubectl_lineage/web/libraries

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/build.done .venv/demo.done: .venv/%.done: requirements/%.txt | $(BIN)/python
	$(PIP) --no-compile -r $<
	touch $@

# uv is several times quicker than pip, but only pip knows of a machine's own build of torch.
# Test pods mount these packages read-only, so what they may import is compiled now. A few files are for other Pythons.
.venv/test.done: requirements/test.txt pyproject.toml .venv/build.done
	$(PIP) --no-compile --no-deps $$(grep -E '^(torch|uv)==' $<)
	$(BIN)/uv pip install -q --no-cache --python $(BIN)/python -r $< --no-build-isolation-package kubectl-lineage -e '.[server]'
	-$(BIN)/python -m compileall -qq -j 0 -x '$(NEVER_IN_PODS)' .venv/lib
	touch $@
