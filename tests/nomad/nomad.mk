# The comparison with a real Nomad: docs/reference/nomad-comparison.md.

SCENARIOS ?= 96
TYPE_SCENARIOS ?= 42
FIRST ?= 0
# A scenario of the other job types has a cluster of its own, of up to four agents. So many run at once.
CLUSTERS ?= 3
RECORDINGS = target/nomad/$(KIND)
NOMAD_AGENT = --nomad "$$(command -v nomad)" --config tests/nomad/nomad-agent.hcl
REPLAY = $(CARGO) run --quiet --no-default-features --features hcl --example replay --

.PHONY: compare-nomad compare-nomad-on-path compare-nomad-kind

## Record SCENARIOS random services and TYPE_SCENARIOS other jobs on a real Nomad and compare. Needs Linux and root
compare-nomad:
	tools/with-programs nomad=nomad=1.11.3 -- $(MAKE) compare-nomad-on-path

compare-nomad-on-path:
	[ $(SCENARIOS) = 0 ] || $(MAKE) compare-nomad-kind KIND=services COUNT=$(SCENARIOS)
	[ $(TYPE_SCENARIOS) = 0 ] || $(MAKE) compare-nomad-kind KIND=job-types COUNT=$(TYPE_SCENARIOS) \
		DRAW=--job-types PACE='--parallel $(CLUSTERS)'

# Nomad's client races with the clock, so what differs is recorded once more before it counts.
compare-nomad-kind: export PYTHONDONTWRITEBYTECODE = 1
compare-nomad-kind:
	mkdir -p $(RECORDINGS)
	tests/nomad/generate.py $(NOMAD_AGENT) $(DRAW) $(PACE) --first $(FIRST) --count $(COUNT) --out $(RECORDINGS)/first.json
	$(REPLAY) $(RECORDINGS)/first.json > $(RECORDINGS)/first-ours.json
	tests/nomad/compare.py $(RECORDINGS)/first.json $(RECORDINGS)/first-ours.json --unexplained $(RECORDINGS)/doubts.json
	tests/nomad/replay.py $(NOMAD_AGENT) $(PACE) $(RECORDINGS)/doubts.json --out $(RECORDINGS)/second.json > /dev/null
	$(REPLAY) $(RECORDINGS)/second.json > $(RECORDINGS)/second-ours.json
	tests/nomad/compare.py $(RECORDINGS)/second.json $(RECORDINGS)/second-ours.json
