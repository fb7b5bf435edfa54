# The shared library, and `make install`.

PREFIX ?= /usr/local
# Relative to PREFIX.
LIBDIR ?= lib

VERSION := $(shell sed -n 's/^.define FLEETCORE_VERSION "\(.*\)"/\1/p' include/fleetcore.h)
# It rises only with a release that breaks the C ABI.
ABI := 0
SONAME := $(if $(FOR_MACOS),libfleetcore.$(ABI).dylib,libfleetcore.so.$(ABI))
SHARED_LIB := $(OUT)/shared/$(SONAME)
NOTICES := $(OUT)/THIRD-PARTY-NOTICES

.PHONY: shared install install-built

shared: $(SHARED_LIB)

# Linked from the archive, which saves a second Rust build. The list of exports pulls in the header's
# functions, and hides all else. Threads' destructors point into the library, so it is never unloaded:
# macOS sees to that by itself.
ifeq ($(FOR_MACOS),)
EXPORTS = printf 'EXTERN(%s)\nVERSION { { global: %s local: *; }; }\n' "$$names" "$$(printf '%s; ' $$names)"
LINK_SHARED = -shared -Wl,-soname,$(SONAME),--gc-sections,--no-undefined-version,-z,defs,-z,nodelete $(@D)/exports
else
EXPORTS = printf '_%s\n' $$names
LINK_SHARED = -dynamiclib -Wl,-install_name,@rpath/$(SONAME),-dead_strip,-exported_symbols_list,$(@D)/exports \
	-Wl,-current_version,$(VERSION),-compatibility_version,$(basename $(VERSION))
endif

$(SHARED_LIB): $(STATIC_LIB) include/fleetcore.h packaging/install.mk
	@mkdir -p $(@D)
	@names=$$(packaging/functions include/fleetcore.h) && $(EXPORTS) >$(@D)/exports
	$(CC) $(LDFLAGS) -o $@ $(LINK_SHARED) $(STATIC_LIB) $(NATIVE_LIBS)

$(NOTICES): $(STATIC_LIB) packaging/notices
	packaging/notices $@ "$$($(CARGO) tree $(CARGO_CHOICE) --edges normal,no-proc-macro --prefix none --format '{p}|{l}')" \
		$(BUILD_LIB)

# Unless the caller chooses, it installs a release build with every feature.
chosen = $(if $(filter file,$(origin $(1))),$(2),$($(1)))
install:
	$(MAKE) install-built PROFILE=$(call chosen,PROFILE,release) FEATURES=$(call chosen,FEATURES,default)

# Paths travel in the environment, where the shell leaves them alone.
install-built: export FLEETCORE_PREFIX = $(PREFIX)
install-built: export FLEETCORE_LIBDIR = $(LIBDIR)
install-built: export FLEETCORE_DESTDIR = $(DESTDIR)
install-built: export FLEETCORE_SYSROOT = $(shell $(RUSTC) --print sysroot)
install-built: $(STATIC_LIB) $(SHARED_LIB) $(NOTICES)
	packaging/install $(VERSION) $(STATIC_LIB) $(SHARED_LIB) $(NOTICES) $(NATIVE_LIBS)
