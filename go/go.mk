# The Go package, against the library of this checkout.
.PHONY: generate go-lint go-test go-check go-release server agent

GO_TEST_FLAGS ?=
# The checkout's path may have spaces. Go keeps a flag whole if all of it is in quotes.
GO_LIBRARY = '$(abspath $(STATIC_LIB))' $(NATIVE_LIBS)
WITH_GO = cd go && CGO_ENABLED=1 CC="$(CC)" GOTOOLCHAIN=local GOFLAGS=-tags=fleetcore_custom \
	CGO_CFLAGS="'-I$(CURDIR)/include' -DFLEETCORE_HEADER_SUM=$(firstword $(shell cksum include/fleetcore.h))" \
	CGO_LDFLAGS="$(GO_LIBRARY)" \
	../tools/with-programs go=go-nocgo gofmt=go-nocgo --

## Write every generated file again: the header, the schemas, and the Go code that follows from those.
generate:
	$(CARGO) test --lib -- --ignored --exact ffi::schema::write_the_files jobspec::schema::tests::effects::write_the_files
	$(MAKE) header FEATURES=default
	$(WITH_GO) go run ./internal/generate

go-lint:
	$(WITH_GO) sh -c 'wrong=$$(gofmt -d .); [ -z "$$wrong" ] || { echo "$$wrong"; exit 1; }'
	$(WITH_GO) go vet ./...

# Go's cache sees neither the header nor the library: hence the sum above, and -count=1. The shared one
# saves seconds on each link; the tests from outside link the archive.
go-test go-check: GO_LIBRARY = '$(abspath $(SHARED_LIB))' '-Wl,-rpath,$(abspath $(dir $(SHARED_LIB)))'
go-test: $(SHARED_LIB) go-lint
	$(WITH_GO) ../tests/peers/with-etcd env GOEXPERIMENT=cgocheck2 go test -race -count=1 $(GO_TEST_FLAGS) ./...

go-check: $(SHARED_LIB)
	$(WITH_GO) go test -count=1 $(GO_TEST_FLAGS) ./...

# A copy of the module with the library inside. Give PROFILE=release and the FEATURES that you want.
go-release: lib $(NOTICES)
	tools/go-release $(STATIC_LIB) $(CARGO_TARGET_DIR)/go-release $(TARGET)

## The example server and its agent. Go would keep a program that it takes for fresh, since it does not see the archive.
server agent:
	$(MAKE) target/$@ FEATURES=$(call chosen,FEATURES,default)

target/server: $(wildcard go/examples/server/*.go)
target/agent: $(wildcard go/examples/agent/*.go)
target/server target/agent: $(STATIC_LIB) $(wildcard go/*.go go/examples/internal/*/*.go)
	@mkdir -p target && rm -f $@
	$(WITH_GO) go build -o "$(CURDIR)/$@" ./examples/$(@F)
