#!/usr/bin/env bash
# Edits the committed listings, and checks that tools/surface.py tells breaks from additions.
set -euo pipefail
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# expect VERDICT LANGUAGE SED_SCRIPT
expect() {
    local verdict=same said
    cp "$2.txt" "$work/committed"
    sed -E "$3" "$2.txt" >"$work/present"
    said=$(../../tools/surface.py check "$work/committed" "$work/present" 2>&1) || case $said in
        *BREAKS*) verdict=broken ;;
        *"nothing breaks"*) verdict=added ;;
        *) verdict=$said ;;
    esac
    if ../../tools/surface.py write "$work/committed" "$work/present" 2>/dev/null; then
        [ "$1" != broken ] && ../../tools/surface.py check "$work/committed" "$work/present"
    else
        [ "$1" = broken ] && cmp -s "$2.txt" "$work/committed"
    fi && [ "$verdict" = "$1" ] || {
        echo "$2.txt after '$3': expected $1 from check and write; check gave $verdict" >&2
        exit 1
    }
}

grown='s/^(struct fleetcore_application has) /\1 9/'
expect same c ''
expect broken c '/^function fleetcore_job_scale:/d'
expect broken c '/^function fleetcore_job_scale:/s/uint32_t/uint64_t/'
expect broken c 's/^(member fleetcore_application\.scale at) /\1 9/'
expect broken c 's/^(struct fleetcore_application has) [0-9]+/\1 8/'
expect broken c "$grown; \$a member fleetcore_application.in_padding at 39: bool in_padding"
expect added c "$grown; \$a member fleetcore_application.beyond at 900: bool beyond"
expect broken go '/^method Jobs\.Scale\(/d'
expect broken go 's/^(type CredentialProvider interface, exactly \{)/\1More(); /'
expect added go '$a field Application.More int'
expect broken rust '/^Engine: implements/s/Send \+ //'
expect added rust '/^Engine: implements/s/Send/More + Send/'
expect broken rust '/^Broker: pub trait/s/requires \{/&fn more(); /'
echo "the surface guard tells breaks from additions"
