# `make test`: every check and every test. Missing programs come from conda-forge.

PYTHON_FILES = $(wildcard benches/*.py tools/*.py examples/stack/programs/*.py tests/*/*.py)
ASYNC_RUNTIMES := tokio|async-std|smol|async-executor|async-io|futures-executor|glommio|monoio

.PHONY: test test-all lint lint-rust lint-python check-no-async test-rust test-native test-manual test-go \
	test-api test-agents test-folder store-file check check-rust check-hosts

# Unless the caller chooses, the C and Go tests use a library with every feature.
test:
	$(MAKE) test-all FEATURES=$(call chosen,FEATURES,default)

# Much of the tests' time is spent waiting for servers, so they run side by side, the longest first.
# What they share is built beforehand.
PARTS := test-rust test-outside-rust test-go test-native test-api test-agents test-surface \
	$(addprefix test-outside-,c cmake go) test-folder
test-all:
	$(MAKE) lint
	$(CARGO) test --locked --no-run
	$(MAKE) check-header shared target/harness target/demo-server target/server target/agent
	$(MAKE) -j3 --output-sync=recurse $(PARTS:%=part-%)
	$(MAKE) demo

# The quick loop. The tests that need a server skip themselves. Those in SOAK repeat one thing for a long
# time, and a tenth of the simulator's seeds stand in for its test.
SOAK := _levels_off_ _survives_200_kills every_rule_holds_under_faults ::chaos:: the_same_seed_gives ::growth:: \
	_a_plain_scan _never_misses_room _through_random_work an_edited_export_is _never_panics
check:
	$(MAKE) lint go-lint check-header shared FEATURES=default
	$(CARGO) test --locked --no-run
	FEATURES=default $(MAKE) -j2 --output-sync=recurse part-check-rust part-check-hosts

check-rust:
	env -u CI $(CARGO) test --locked --lib --test suite -- --quiet $(SOAK:%=--skip %)
	SEEDS=20 $(CARGO) test --locked --test suite -- --quiet --ignored --exact simulator::many_seeds

check-hosts:
	env -u CI $(MAKE) test-c go-check WITH_ETCD=

# Each part's own steps stay in order. The variables reach it through the environment.
part-%:
	MAKEFLAGS= $(MAKE) $*

lint: lint-rust lint-fuzz lint-python check-no-async

lint-rust:
	$(CARGO) fmt --check
	$(CARGO) clippy --locked --all-targets -- -D warnings
	$(CARGO) clippy --locked --all-targets --no-default-features -- -D warnings
	RUSTDOCFLAGS='-D warnings' $(CARGO) doc --locked --no-deps

lint-python:
	tools/with-programs ruff=ruff -- ruff check --no-cache --line-length 120 $(PYTHON_FILES)
	tools/with-programs mypy=mypy -- mypy --strict --cache-dir $(CARGO_TARGET_DIR)/mypy $(filter-out tests/%,$(PYTHON_FILES))
	tools/with-programs mypy=mypy -- mypy --strict --cache-dir $(CARGO_TARGET_DIR)/mypy tests/agents

check-no-async:
	@crates=$$($(CARGO) tree --locked --all-features --target all -e normal,build,dev --prefix none) && \
		if echo "$$crates" | grep -E '^($(ASYNC_RUNTIMES)) '; then \
			echo "an async runtime is in the dependency tree" >&2; exit 1; fi

# If the servers cannot be had, the wrappers say what to install and run nothing. The tests then run
# without them, and those that need one skip themselves.
SERVED = $(CARGO_TARGET_DIR)/$@-had-servers
test-rust: export RUST_TEST_THREADS ?= 5
test-rust:
	$(CARGO) test --locked --no-run
	@rm -f $(SERVED)
	tools/with-programs moto_server=moto bwrap=bubblewrap -- tests/peers/with-kubernetes \
		sh -c 'touch $(SERVED) && exec $(CARGO) test --locked'
	@test -e $(SERVED) || $(CARGO) test --locked

test-native: target/harness
	@rm -f $(SERVED)
	tests/peers/with-kubernetes sh -c 'touch $(SERVED) && exec $(MAKE) test-harness test-c test-manual'
	@test -e $(SERVED) || $(MAKE) test-harness test-c test-manual

test-manual:
	$(OUTSIDE) FEATURES=default tests/peers/with-etcd tools/with-programs pkg-config=pkg-config etcdctl=etcd -- tests/manual.sh

test-go: lib
	@rm -f $(SERVED)
	tests/peers/with-kubernetes sh -c 'touch $(SERVED) && exec $(MAKE) go-test'
	@test -e $(SERVED) || $(MAKE) go-test

# The real `nomad` command and Traefik, against the example server. No Nomad agent runs.
WITH_CLIENTS = tools/with-programs nomad=nomad=1.11.3 traefik=traefik python3=python -- tests/api/with-server
test-api: server target/demo-server
	$(WITH_CLIENTS) 1 tests/api/cli-tour.sh
	$(WITH_CLIENTS) 2 tests/api/traefik.py

# The server and its agents, in network namespaces. STORIES chooses among the scenarios of run.py.
test-agents: server agent
	tools/with-programs nomad=nomad=1.11.3 python3=python bwrap=bubblewrap openssl=openssl -- tests/agents/run.py $(STORIES)

test-folder: $(SHARED_LIB)
	$(OUTSIDE) tests/folder.sh

## Write the present format's file in tests/stores. That of a released format must stay as it is.
store-file:
	$(CARGO) test --test suite -- --ignored --exact every_record::write_the_file
