# PROFILE is a Cargo profile. FEATURES lists the library's features besides `ffi`; `default` is all.
PROFILE ?= dev
FEATURES ?= hcl,local
# A Rust target other than this machine's, for `lib`, `shared`, `install` and `go-release`. CC is then its C compiler.
TARGET ?= $(CARGO_BUILD_TARGET)
CARGO ?= cargo
RUSTC ?= rustc
CARGO_TARGET_DIR ?= target
CFLAGS ?= -O2 -g

WARNINGS := -Wall -Wextra -Werror -pedantic
OUT := $(CARGO_TARGET_DIR)/$(TARGET:%=%/)$(patsubst dev,debug,$(PROFILE))
CARGO_CHOICE = $(TARGET:%=--target %) --no-default-features --features ffi,$(FEATURES)
CARGO_FLAGS = --profile $(PROFILE) $(CARGO_CHOICE)
BUILD_LIB = $(CARGO) rustc --lib --crate-type staticlib $(CARGO_FLAGS)
STATIC_LIB := $(OUT)/libfleetcore.a
FOR_MACOS := $(filter Darwin %-apple-darwin,$(or $(TARGET),$(shell uname -s)))
# What a program needs after the static library.
NATIVE_LIBS := $(if $(FOR_MACOS),-liconv -lm,-lutil -lrt -lpthread -lm -ldl)

ifneq ($(TARGET),)
ifeq ($(origin CC),default)
ifneq ($(TARGET),$(shell $(RUSTC) --print host-tuple))
$(error TARGET=$(TARGET) needs that target's C compiler in CC)
endif
else ifeq ($(words $(CC)),1)
# build.rs links the keeper with Cargo's linker for the target.
export CARGO_TARGET_$(shell echo $(TARGET) | tr a-z.- A-Z__)_LINKER ?= $(CC)
endif
endif

.DEFAULT_GOAL := lib
.DELETE_ON_ERROR:
.PHONY: lib header check-header FORCE

lib: $(STATIC_LIB)

# Cargo knows whether it is up to date, and leaves it untouched if so.
$(STATIC_LIB): FORCE
	packaging/build $@ $(BUILD_LIB)

# Prints the path of the header that build.rs generated for that build. Only the end of a build
# script's path says whose it is: the checkout may be named fleetcore too.
GENERATED_HEADER = $(BUILD_LIB) --message-format json | \
	sed -n 's|.*"out_dir":"\([^"]*/fleetcore[-/][0-9a-f]*/out\)".*|\1/fleetcore.h|p'

header: lib
	cp "$$($(GENERATED_HEADER))" include/fleetcore.h

check-header: lib
	@diff -u include/fleetcore.h "$$($(GENERATED_HEADER))" || \
		{ echo "include/fleetcore.h is stale: run make header" >&2; exit 1; }
	$(CC) -std=c99 $(WARNINGS) -fsyntax-only -x c include/fleetcore.h
	$(CXX) -std=c++17 $(WARNINGS) -fsyntax-only -x c++ include/fleetcore.h

# The harness and the demo share all but their main files.
HARNESS_SHARED := $(addprefix examples/harness/,events.c fleet.c output.c rollout.c signals.c)
HARNESS_HEADERS := include/fleetcore.h examples/harness/harness.h
COMPILE_EXAMPLE = $(CC) -std=c99 -D_XOPEN_SOURCE=700 -D_DEFAULT_SOURCE $(WARNINGS) $(CFLAGS) -Iinclude

.PHONY: harness demo test-harness

# Unless the caller chooses, it gets every feature, since its options reach etcd and Kubernetes.
harness:
	$(MAKE) target/harness FEATURES=$(call chosen,FEATURES,default)

target/harness: examples/harness/main.c examples/harness/run.c
target/demo: examples/harness/demo/demo.c examples/harness/demo/traffic.c examples/harness/demo/traffic.h
target/harness target/demo: $(HARNESS_SHARED) $(HARNESS_HEADERS) $(STATIC_LIB)
	@mkdir -p target
	$(COMPILE_EXAMPLE) -o $@ $(filter %.c,$^) $(STATIC_LIB) $(LDFLAGS) $(NATIVE_LIBS)

target/demo-server: examples/harness/demo/server.c
	@mkdir -p target
	$(COMPILE_EXAMPLE) -o $@ $< $(LDFLAGS)

demo: target/harness target/demo target/demo-server
	@exec target/demo examples/jobs/web.nomad.hcl "$$PWD/target/demo-server"

test-harness: target/harness
	tests/harness.sh target/harness

include packaging/install.mk ffi-tests/tests.mk go/go.mk tests/simulator.mk tests/nomad/nomad.mk tests/tests.mk
include benches/bench.mk tests/peers/node.mk tests/surface/surface.mk
# The packaged crate lacks it.
-include fuzz/fuzz.mk
