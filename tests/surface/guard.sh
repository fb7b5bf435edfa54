#!/usr/bin/env bash
# Edits the release's listings, and checks that tools/surface.py passes additions and announced breaks only.
set -euo pipefail
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# expect VERDICT LANGUAGE SED_SCRIPT [NEW_ROWS [RELEASED_ROWS]]: the rows are the changelog's.
expect() {
    local verdict=passes said
    sed -E "$3" "released/$2.txt" >"$work/present"
    if [[ $3 ]] && cmp -s "released/$2.txt" "$work/present"; then
        echo "'$3' changes nothing in $2.txt" >&2
        exit 1
    fi
    printf '# Changelog\n\n## 1.1.0\n\n%b\n\n## 1.0.0\n\n%b\n' "${4:-}" "${5:-}" >"$work/changelog"
    said=$(../../tools/surface.py check "released/$2.txt" "$work/present" "$work/changelog" 1.0.0 2>&1) || case $said in
        *BREAKS*) verdict=fails ;;
        *) verdict=crashes ;;
    esac
    [[ $verdict == "$1" ]] || {
        echo "$2.txt after '$3', with '${4:-}': the check $verdict. $said" >&2
        exit 1
    }
}
# row NAME: a change with an upgrade step.
row() { printf '| `%s` changes | Do this |\\n' "$@"; }

grown='s/^(struct fleetcore_application has) /\1 9/'
expect passes c ''
expect fails c '/^function fleetcore_job_scale:/d'
expect fails c '/^function fleetcore_job_scale:/s/uint32_t/uint64_t/'
expect fails c 's/^(member fleetcore_application\.scale at) /\1 9/'
expect fails c 's/^(struct fleetcore_application has) [0-9]+/\1 8/'
expect fails c "$grown; \$a member fleetcore_application.in_padding at 39: bool in_padding"
expect passes c "$grown; \$a member fleetcore_application.beyond at 900: bool beyond"
expect fails go '/^method Jobs\.Scale\(/d'
expect fails go 's/^(type CredentialProvider interface, exactly \{)/\1More(); /'
expect passes go '$a field Application.More int'
expect fails rust '/^Engine: implements/s/Send \+ //'
expect passes rust '/^Engine: implements/s/Send/More + Send/'
expect fails rust '/^Broker: pub trait/s/requires \{/&fn more(); /'

# A break passes with its own name and a step, in a later section than the release's.
scale='/^method Jobs\.Scale\(/d'
expect passes go "$scale" "$(row Jobs.Scale)"
expect fails go "$scale" '| `Jobs.Scale` is gone | None |'
expect fails go "$scale" '| `Jobs.Scale` is gone | |'
expect fails go "$scale" '| Something changes | Call `Jobs.Scale` |'
expect fails go "$scale" "$(row Jobs Scale Jobs.ScaleIf)"
expect fails go "$scale" '' "$(row Jobs.Scale)"
expect fails go "$scale; /^method Jobs\.Purge\(/d" "$(row Jobs.Scale)"
expect passes rust '/^Jobs: pub fn scale\(/d' "$(row Jobs::scale)"
expect passes rust '/^Broker: pub trait/s/requires \{/&fn more(); /' "$(row Broker)"
expect passes rust '/^Zone: /d' "$(row Zone)"
expect fails rust '/^Zone: field name:/d' "$(row Zone)"

# In C it also takes a new soname, which is a break of its own.
scale='/^function fleetcore_job_scale:/d' raised='s/^soname .*/&9/' soname=$(sed -n 's/^soname //p' released/c.txt)
expect fails c "$scale" "$(row fleetcore_job_scale "$soname")"
expect fails c "$scale; $raised" "$(row fleetcore_job_scale)"
expect passes c "$scale; $raised" "$(row fleetcore_job_scale "$soname")"
echo "the surface guard passes additions and announced breaks only"
