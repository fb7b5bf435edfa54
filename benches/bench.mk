# The benchmarks: docs/reference/performance.md.

RUNS ?= 7
NOMAD_RUNS ?= 3
KUBE_RUNS ?= 3
BENCH := $(CARGO_TARGET_DIR)/bench
# The Rust side needs no more, which about halves its build.
BUILD_SPEED = $(CARGO) build --bench speed --profile $(PROFILE) --no-default-features --features nomad-api

.PHONY: bench bench-built bench-programs

# TRACE=DIR adds the rows of the production trace, and ONLY="KEY ..." chooses rows.
## Run the benchmarks and write target/bench.json. Nomad needs Linux and root: NOMAD_RUNS=0 leaves it out
bench:
	$(MAKE) bench-built PROFILE=release FEATURES=$(call chosen,FEATURES,default)

bench-built: bench-programs $(if $(filter-out 0,$(NOMAD_RUNS)),$(BENCH)/python/msgpack)
	PYTHONDONTWRITEBYTECODE=1 PYTHONPATH="$(CURDIR)/tests/nomad:$(abspath $(BENCH))/python" \
		tools/with-programs python3=python $(if $(filter-out 0,$(NOMAD_RUNS)),nomad=nomad=1.11.3) -- \
		benches/run.py $(CARGO_TARGET_DIR) --runs $(RUNS) --nomad-runs $(NOMAD_RUNS) --kube-runs $(KUBE_RUNS) \
		$(if $(TRACE),--trace "$(TRACE)") --only $(ONLY)

bench-programs: $(BENCH)/roll $(SHARED_LIB)
	$(BUILD_SPEED)
	cp "$$($(BUILD_SPEED) --message-format json | \
		sed -n 's|.*"executable":"\([^"]*/speed-[^"]*\)".*|\1|p')" $(BENCH)/speed
	rm -f $(BENCH)/roll-from-go
	$(WITH_GO) go build -o "$(abspath $(BENCH))/roll-from-go" ./internal/bench
	strip -o $(BENCH)/libfleetcore.so $(SHARED_LIB)

$(BENCH)/roll: benches/roll.c examples/c/example.h include/fleetcore.h $(STATIC_LIB)
	@mkdir -p $(@D)
	$(COMPILE_EXAMPLE) -o $@ $< $(STATIC_LIB) $(LDFLAGS) $(NATIVE_LIBS)

$(BENCH)/python/msgpack:
	python3 -m pip install --quiet --target $(@D) msgpack
