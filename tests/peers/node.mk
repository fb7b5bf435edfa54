# `make test-node`: the tests of every module named on_node, with real containers, and `make test-engines`. They need root.

.PHONY: test-node test-engines

# The node is emulated, and two tests at a time keep it busy. To run no test at all is a failure.
NODE_TESTS ?= on_node::
NODE_LOG = $(CARGO_TARGET_DIR)/test-node.log
test-node: export RUST_TEST_THREADS ?= 2
test-node: test-engines
	$(CARGO) test --locked --test suite --no-run
	@rm -f $(NODE_LOG)
	CI=true tests/peers/with-kubernetes --node \
		bash -o pipefail -c '$(CARGO) test --locked --offline --test suite $(NODE_TESTS) | tee $(NODE_LOG)'
	@grep -q '^test result: ok\. [1-9]' $(NODE_LOG) || { echo "no test ran on the node" >&2; exit 1; }

# The executor's containers, with Docker and then Podman in a guest of their own. One test restarts the engine.
ENGINES_LOG = $(CARGO_TARGET_DIR)/test-engines.log
test-engines:
	program=$$($(CARGO) test --locked --lib --no-run --message-format json-render-diagnostics | \
		sed -n 's/.*"executable":"\([^"]*\)".*/\1/p') && \
	bash -o pipefail -c 'tests/peers/with-engines "$$0" --ignored --test-threads 1 on_engine:: | tee $(ENGINES_LOG)' "$$program"
	@grep -q '^test result: ok\. [1-9]' $(ENGINES_LOG) || { echo "no test ran with an engine" >&2; exit 1; }
