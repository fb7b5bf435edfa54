#!/usr/bin/env bash
# Runs the targets that depend on the checkout's path from a folder named "with space/fleetcore".
# It links to what this checkout has built: `make test-folder` says in PROFILE and FEATURES which build.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd -P)
target=$(cd "$checkout" && realpath "${CARGO_TARGET_DIR:-target}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
folder="$work/with space/fleetcore"
mkdir -p "$folder"
cd "$folder"
ln -s "$checkout"/{Makefile,benches,docs,examples,ffi-tests,fuzz,go,include,packaging,src,tests,tools,*.md,LICENSE-*} .
ln -s "$target" target
export FLEETCORE_PROGRAMS=${FLEETCORE_PROGRAMS:-$checkout/target/programs}

# Cargo stays in the checkout, where it has nothing to build, and reports its paths as if it were here.
cat >"$work/cargo" <<'END'
#!/usr/bin/env bash
said=$(cd "$CHECKOUT" && CARGO_TARGET_DIR=$TARGET_THERE cargo "$@") || exit
printf '%s\n' "${said//"$TARGET_THERE"/"$TARGET_HERE"}"
END
chmod +x "$work/cargo"
make_here() {
    CHECKOUT=$checkout TARGET_THERE=$target TARGET_HERE=$folder/target \
        "${MAKE:-make}" -s CARGO="$work/cargo" CARGO_TARGET_DIR=target "$@"
}

make_here PREFIX=installed check-header install-built
cmp include/fleetcore.h installed/include/fleetcore.h

# An installation takes no archive but the one that Cargo has built for it.
touch stale.a
said=$(make_here STATIC_LIB=stale.a PREFIX=stale install-built 2>&1) || true
[[ $said == *"not 'stale.a'"* && ! -e stale ]] || { echo "folder: with a stale archive: $said" >&2; exit 1; }
said=$(make_here -n TARGET=other-target CC=other-cc install-built)
[[ $said == *'--target other-target'*other-cc*'packaging/install '*' target/other-target/'*/libfleetcore.a* ]] ||
    { echo "folder: for another target: $said" >&2; exit 1; }

# A small package stands in for the real one, which takes long to compile.
rm go
mkdir go
ln -s "$checkout/go/go.mk" go/
printf 'module folder\n\ngo 1.23\n' >go/go.mod
cat >go/version.go <<'END'
package folder

// #include <fleetcore.h>
import "C"

func version() string { return C.GoString(C.fleetcore_version()) }
END
cat >go/version_test.go <<'END'
package folder

import "testing"

func TestTheLibraryAnswers(t *testing.T) {
	if version() == "" {
		t.Fatal("the library has no version")
	}
}
END

make_here go-test
echo "folder: ok: $folder"
