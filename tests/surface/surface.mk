# The guards of the public surface. They need every feature.

LISTINGS := c go rust
LISTED := $(OUT)/surface
RELEASED := tests/surface/released
HOSTS := tests/surface/0.1

.PHONY: test-surface surface-check record-release surface-record test-released-hosts

test-surface:
	tests/surface/guard.sh
	$(MAKE) surface-check test-released-hosts FEATURES=default

surface-check: $(LISTINGS:%=$(LISTED)/%.txt)
	@status=0; for language in $(LISTINGS); do \
		tools/surface.py check $(RELEASED)/$$language.txt $(LISTED)/$$language.txt \
			CHANGELOG.md "$$(cat $(RELEASED)/version)" || status=1; done; exit $$status

## Once a version is released: guard its surface from now on.
record-release:
	$(MAKE) surface-record FEATURES=default

surface-record: surface-check
	@grep -qxF '## $(VERSION)' CHANGELOG.md || { echo "CHANGELOG.md has no section for $(VERSION)" >&2; exit 1; }
	for language in $(LISTINGS); do LC_ALL=C sort -u $(LISTED)/$$language.txt >$(RELEASED)/$$language.txt; done
	echo $(VERSION) >$(RELEASED)/version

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
	$(CC) -std=c99 $(WARNINGS) -g $(SANITIZE) $(HOSTS)/host.c $(C_LINK) -o $(LISTED)/c-host
	rm -f $(LISTED)/go-host
	$(WITH_GO) go build -o "$(abspath $(LISTED))/go-host" ../$(HOSTS)/host.go
	cd $(HOSTS) && timeout 120 "$(abspath $(LISTED))/c-host" && timeout 120 "$(abspath $(LISTED))/go-host"
