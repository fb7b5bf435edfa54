# `make test-node`: the tests of every module named on_node, with real containers. It needs root.

.PHONY: test-node

# The node is emulated, and two tests at a time keep it busy. To run no test at all is a failure.
NODE_TESTS ?= on_node::
NODE_LOG = $(CARGO_TARGET_DIR)/test-node.log
test-node: export RUST_TEST_THREADS ?= 2
test-node:
	$(CARGO) test --locked --test suite --no-run
	@rm -f $(NODE_LOG)
	CI=true tests/peers/with-kubernetes --node \
		bash -o pipefail -c '$(CARGO) test --locked --offline --test suite $(NODE_TESTS) | tee $(NODE_LOG)'
	@grep -q '^test result: ok\. [1-9]' $(NODE_LOG) || { echo "no test ran on the node" >&2; exit 1; }
