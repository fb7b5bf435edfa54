# The guards of the public surface. They need every feature.

LISTINGS := c go rust
LISTED := $(OUT)/surface
RELEASE := tests/surface/0.1

.PHONY: surface test-surface surface-check surface-write test-released-hosts

## Add what is new to the committed listings.
surface:
	$(MAKE) surface-write FEATURES=default

test-surface:
	tests/surface/guard.sh
	$(MAKE) surface-check test-released-hosts FEATURES=default

surface-check surface-write: surface-%: $(LISTINGS:%=$(LISTED)/%.txt)
	@status=0; for language in $(LISTINGS); do \
		tools/surface.py $* tests/surface/$$language.txt $(LISTED)/$$language.txt || status=1; done; exit $$status

$(LISTED)/c.txt: $(SHARED_LIB) FORCE | $(LISTED)
	tools/surface.py c include/fleetcore.h $< >$@

$(LISTED)/go.txt: FORCE | $(LISTED)
	($(WITH_GO) go run ./internal/surface) >$@

$(LISTED)/rust.txt: FORCE | $(LISTED)
	RUSTDOCFLAGS='-D warnings' $(CARGO) doc --locked --no-deps
	tools/surface.py rust $(CARGO_TARGET_DIR)/doc/fleetcore >$@

$(LISTED):
	mkdir -p $@

# The Rust host is a module of tests/suite. The C one finds the release's header beside it. Go would
# keep a program that it takes for fresh, since it does not see the archive.
test-released-hosts: $(SHARED_LIB) | $(LISTED)
	$(CC) -std=c99 $(WARNINGS) -g $(SANITIZE) $(RELEASE)/host.c $(C_LINK) -o $(LISTED)/c-host
	rm -f $(LISTED)/go-host
	$(WITH_GO) go build -o "$(abspath $(LISTED))/go-host" ../$(RELEASE)/host.go
	cd $(RELEASE) && timeout 120 "$(abspath $(LISTED))/c-host" && timeout 120 "$(abspath $(LISTED))/go-host"
