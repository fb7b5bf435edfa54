# The tests of the C ABI, the C examples, and the tests from outside the checkout.

# Empty, it leaves the sanitizers out, as valgrind needs.
SANITIZE ?= -fsanitize=address,undefined -fno-sanitize-recover=all
WITH_ETCD ?= tests/peers/with-etcd
C_OUT := $(OUT)/c$(if $(SANITIZE),-sanitized)
C_FLAGS = $(WARNINGS) -g $(SANITIZE) -Iinclude
C_LINK = $(SANITIZE) $(LDFLAGS) $(SHARED_LIB) -Wl,-rpath,'$$ORIGIN/../shared' -lpthread

FFI_OBJECTS := $(patsubst ffi-tests/%,$(C_OUT)/%.o,$(wildcard ffi-tests/*.c ffi-tests/*.cpp))
FFI_HEADERS := include/fleetcore.h $(wildcard ffi-tests/*.h ffi-tests/*.def) $(C_OUT)/functions.inc
C_EXAMPLES := $(patsubst examples/c/%.c,$(C_OUT)/%,$(wildcard examples/c/*.c))
# A CC that the caller chose is exported already. Exporting make's own would have Cargo build again.
OUTSIDE = MAKE='$(MAKE_COMMAND)' MAKEFLAGS= PROFILE=$(PROFILE) FEATURES=$(FEATURES) \
	CARGO_TARGET_DIR=$(CARGO_TARGET_DIR)

.PHONY: test-c test-ffi test-ffi-valgrind test-c-examples test-outside \
	$(addprefix test-outside-,c cmake go rust)

test-c: test-ffi test-c-examples

# ONLY=WORD runs the tests with WORD in their names.
test-ffi: $(C_OUT)/ffi-tests
	$(CC) -std=c99 -pedantic-errors $(WARNINGS) -fsyntax-only -x c include/fleetcore.h
	$(WITH_ETCD) $(RUN_UNDER) $< $(ONLY)

test-ffi-valgrind:
	$(MAKE) test-ffi SANITIZE= RUN_UNDER='valgrind -q --fair-sched=yes --error-exitcode=1 --leak-check=full \
		--show-leak-kinds=definite,indirect --errors-for-leak-kinds=definite,indirect'

test-c-examples: $(C_EXAMPLES)
	@set -e; for example in $^; do echo "$$example"; timeout 120 $$example; done

test-outside: $(addprefix test-outside-,c cmake go rust)

test-outside-c: $(SHARED_LIB)
	$(OUTSIDE) tools/with-programs pkg-config=pkg-config -- tests/outside/run c

test-outside-cmake: $(SHARED_LIB)
	$(OUTSIDE) tools/with-programs cmake=cmake -- tests/outside/run cmake

test-outside-go: $(SHARED_LIB)
	$(OUTSIDE) tools/with-programs go=go-nocgo gofmt=go-nocgo pkg-config=pkg-config -- tests/outside/run go

test-outside-rust:
	$(OUTSIDE) tests/outside/run rust

$(C_OUT)/functions.inc: include/fleetcore.h
	@mkdir -p $(@D)
	packaging/functions $< | sed 's/.*/"&",/' >$@

$(C_OUT)/%.c.o: ffi-tests/%.c $(FFI_HEADERS)
	$(CC) -std=c11 -D_GNU_SOURCE $(C_FLAGS) -I$(C_OUT) -c $< -o $@

$(C_OUT)/%.cpp.o: ffi-tests/%.cpp $(FFI_HEADERS)
	$(CXX) -std=c++17 $(C_FLAGS) -c $< -o $@

$(C_OUT)/ffi-tests: $(FFI_OBJECTS) $(SHARED_LIB)
	$(CXX) $(FFI_OBJECTS) $(C_LINK) -o $@

$(C_EXAMPLES): $(C_OUT)/%: examples/c/%.c examples/c/example.h include/fleetcore.h $(SHARED_LIB)
	@mkdir -p $(@D)
	$(WITH_SQLITE) $(CC) -std=c99 -D_POSIX_C_SOURCE=200809L $(C_FLAGS) $< $(C_LINK) -o $@

$(C_OUT)/event_loop: WITH_SQLITE = tools/with-sqlite
