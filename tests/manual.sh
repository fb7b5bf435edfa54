#!/usr/bin/env bash
# Runs the commands of the README and of docs/, with a temporary folder and this run's servers in place
# of the reader's. `make test-native` provides the servers, and says in PROFILE which build to use.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Those of the README are `make test` and two of its steps.
unrun=$(grep -n '^ *```sh' docs/*.md docs/reference/*.md | awk -F: '{ print $1, ++seen[$1] }')

fail() { echo "manual: FAILED: $*" >&2; exit 1; }

# run PAGE NUMBER FOLDER PATTERN [THEIRS OURS]...: the output must have a line that matches PATTERN.
run() {
    local block="$1 $2" folder=$3 pattern=$4 commands
    commands=$(tests/snippet "$1" sh "$2")
    shift 4
    while (($#)); do
        [[ $commands == *"$1"* ]] || fail "$block no longer has $1"
        commands=${commands//"$1"/"$2"}
        shift 2
    done
    (cd "$folder" && timeout 1800 bash -ec "$commands") </dev/null >"$work/out" 2>&1 && grep -Eq -- "$pattern" "$work/out" ||
        fail "$block: $(tail -n 40 "$work/out")"
    unrun=$(grep -vxF "$block" <<<"$unrun" || true)
    echo "manual: ok: $block"
}

succeeded='Deployment completed successfully'
tests/snippet README.md c >"$work/app.c"
tests/snippet README.md hcl >"$work/web.nomad.hcl"

run docs/reference/c.md 1 . '' /opt/fleetcore "$work/prefix" '$PWD/stage' "$work/stage"
run docs/reference/c.md 2 "$work" "$succeeded" /opt/fleetcore "$work/prefix"
run docs/reference/harness.md 1 . "$succeeded"
run docs/reference/harness.md 2 . 'batch.nomad.hcl: accepted'
run docs/reference/harness.md 3 . 'rolling back to job version 1'
run docs/reference/constraints.md 1 . '^arch=arm64 cores=4 mem=16384M zones='
run docs/reference/nomad-comparison.md 1 . '"scenarios"'
if [[ ${FLEETCORE_TEST_ETCD:-} && ${FLEETCORE_TEST_KUBECONFIG:-} ]]; then
    run docs/reference/high-availability.md 1 . "$succeeded" http://127.0.0.1:2379 "$FLEETCORE_TEST_ETCD"
    etcdctl="etcdctl --endpoints $FLEETCORE_TEST_ETCD"
    revision=$($etcdctl put /manual x -w fields | awk '/"Revision"/ { print $3 }')
    run docs/reference/high-availability.md 2 . 'Finished defragmenting' etcdctl "$etcdctl" REVISION "$revision"
    run docs/reference/kubernetes-runner.md 1 . "$succeeded" '~/.kube/config' "$FLEETCORE_TEST_KUBECONFIG"
elif [[ ${CI:-} != true ]]; then
    echo "SKIPPED: run under tests/peers/with-kubernetes for these blocks: $unrun"
    exit
fi

[[ -z $unrun ]] || fail "nothing runs these blocks: $unrun"
