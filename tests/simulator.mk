# The fault simulator: docs/reference/simulator.md.

SEEDS ?= 10000
FIRST ?= 0
SEED ?= 0
SIMULATOR = cargo test --no-default-features --test suite

.PHONY: simulate simulate-one

## Run SEEDS seeds of the fault simulator, from FIRST, in an optimised build
simulate:
	SEEDS=$(SEEDS) FIRST=$(FIRST) $(SIMULATOR) --profile checked -- --ignored --nocapture --exact simulator::many_seeds

## Replay the simulator's seed SEED and print its history
simulate-one:
	SEED=$(SEED) $(SIMULATOR) -- --ignored --nocapture --exact simulator::one_seed
