# Fuzzing, outside CI: docs/reference/testing.md. The readers hold no unsafe code, so there is no sanitizer.

FUZZ_SECONDS ?= 600
FUZZ_TARGETS := constraints job pod_spec import template request
FUZZ_SEEDS_constraints := tests/suite/properties/constraints.txt
FUZZ_SEEDS_job := $(wildcard tests/jobs/* examples/jobs/*)
FUZZ_SEEDS_pod_spec := $(wildcard tests/suite/kubernetes/specs/*)
FUZZ_SEEDS_import := tests/suite/properties/export.json
FUZZ_SEEDS_template := fuzz/seeds/template.txt
FUZZ_SEEDS_request := tests/suite/properties/requests.txt

.PHONY: fuzz lint-fuzz $(addprefix fuzz-,$(FUZZ_TARGETS))

# With the library's versions and features, most dependencies are checked already.
lint-fuzz:
	rustfmt --check --edition 2024 fuzz/*/*.rs
	cp Cargo.lock fuzz/Cargo.lock
	$(CARGO) clippy --manifest-path fuzz/Cargo.toml --target-dir $(CARGO_TARGET_DIR) \
		--no-default-features --features kubernetes,fleetcore/default -- -D warnings

## Run each fuzz target for FUZZ_SECONDS
fuzz: $(addprefix fuzz-,$(FUZZ_TARGETS))

$(addprefix fuzz-,$(FUZZ_TARGETS)): fuzz-%:
	mkdir -p fuzz/corpus/$*
	cp $(FUZZ_SEEDS_$*) fuzz/corpus/$*
	$(CARGO) fuzz run --sanitizer none --codegen-units 16 $* -- -max_total_time=$(FUZZ_SECONDS) \
		-max_len=32768 -timeout=60 -rss_limit_mb=2048 -print_final_stats=1
