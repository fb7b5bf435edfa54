#!/usr/bin/env bash
# Tests the C harness as its users run it: tests/harness.sh target/harness [PATTERN of the tests' names]
set -euo pipefail
[[ -v FLEETCORE_TEST_ETCD ]] || FLEETCORE_TEST_ETCD= exec "$(dirname "$0")/peers/with-etcd" "$0" "$@"
harness=$(realpath "$1")
examples=$(realpath "$(dirname "$0")/../examples/jobs")
work=$(mktemp -d)
cd "$work"
mkdir tmp
export TMPDIR=$work/tmp
background= others=

clean_up() {
    if [[ $others ]]; then kill -KILL "$others" 2>/dev/null || true; fi
    if [[ $background ]]; then kill "$background" 2>/dev/null && wait "$background" || true; fi
    for pid in $(survivors); do kill "$pid" || true; done
    rm -rf "$work"
}
trap clean_up EXIT

fail() {
    echo "FAILED: $*" >&2
    cat out >&2
    exit 1
}

# Every task adds its process id to the file `pids`.
survivors() {
    [[ -f pids ]] || return 0
    while read -r pid; do
        if [[ $(readlink "/proc/$pid/cwd") == "$work"/* ]]; then echo "$pid"; fi
    done <pids
}

# expect CODE ARGUMENT...
expect() {
    local code=0
    timeout 120 "$harness" "${@:2}" >out 2>&1 || code=$?
    [[ $code == "$1" ]] || fail "harness ${*:2} exited with $code, not $1"
}

says() { grep -Eq -- "$1" out || fail "no line matches: $1"; }
never_says() { ! grep -Eq -- "$1" out || fail "a line matches: $1"; }

left_nothing() {
    [[ -z $(survivors) ]] || fail "processes are left: $(survivors)"
    [[ -z $(ls tmp) && ! -e store.machines ]] || fail "files are left: $(ls tmp .)"
}

# start PATTERN ARGUMENT... runs the harness until it has said PATTERN. Its stdin stays open.
start() {
    rm -f said
    mkfifo said
    "$harness" "${@:2}" <>keyboard >said 2>&1 &
    background=$!
    exec 3<said
    : >out
    while IFS= read -r -t 120 -u 3 line; do
        echo "$line" >>out
        if [[ $line =~ $1 ]]; then return; fi
    done
    fail "it never said: $1"
}

# finish SIGNAL CODE
finish() {
    local code=0
    kill "-$1" "$background"
    { cat <&3 >>out; wait "$background" || code=$?; } 2>/dev/null
    background=
    [[ $code == "$2" ]] || fail "after SIG$1 it exited with $code, not $2"
}

# job FILE RELEASE [SED_SCRIPT]
job() {
    sed "${3:-}" >"$1" <<END
variable "count" { default = 2 }
job "app" {
  update {
    canary            = 1
    auto_revert       = true
    min_healthy_time  = "10ms"
    progress_deadline = "0s"
  }
  group "g" {
    count = var.count
    task "t" {
      driver = "raw_exec"
      env { RELEASE = "$2" }
      resources { memory = 64 }
      config {
        command = "sh"
        args    = ["-c", "echo \$\$ >>'$work/pids'; exec sleep 600"]
      }
    }
  }
}
END
}

# typed FILE TYPE SCRIPT [LINES_OF_THE_JOB [LINES_OF_THE_GROUP [LINES_OF_THE_TASK]]]
typed() {
    cat >"$1" <<END
job "${1%.hcl}" {
  type = "$2"
  ${4:-}
  group "g" {
    restart { attempts = 0 }
    ${5:-}
    task "t" {
      driver = "raw_exec"
      ${6:-}
      config {
        command = "sh"
        args    = ["-c", "echo \$\$ >>'$work/pids'; $3"]
      }
    }
  }
}
END
}

mkfifo keyboard
job one.hcl 1
job two.hcl 2
job missing-command.hcl 3 's|"sh"|"/no/such/command"|'
job huge.hcl 4 's/memory = 64/memory = 999999/'
job malformed.hcl 1 's/count = var.count/count = = 2/'
job misspelt.hcl 1 's/canary /canery /'
job invalid.hcl 1 's/count = var.count/count = -1/'
job docker.hcl 1 's/raw_exec/docker/'

test_the_command_line() {
    expect 0 --help
    says '^usage: harness run'
    for words in "" walk run "run --fast one.hcl" "run one.hcl --store" "parse --var x one.hcl" \
        "parse one.hcl two.hcl" "run --meta x one.hcl" "parse --payload x one.hcl" constraints \
        check "check --promote one.hcl" "parse --trust one.hcl" "run --volume x one.hcl" "run --put x=a:b one.hcl" \
        "run one.hcl --docker" "check --docker a --kubeconfig b one.hcl"; do
        # shellcheck disable=SC2086
        expect 2 $words
        says "^Try 'harness --help'"
    done
}

test_steps_are_shown_and_approved() {
    local steps='max_surge = 1\nstep { percent = 50 }\nstep { bake = "50ms" }\nstep { approval = true }'
    job stepped.hcl 2 "s/canary .*/$steps/"
    expect 0 run --promote one.hcl stepped.hcl
    says 'group g stage: step 1 of 3: rolling to 50% \(1 of 2\), with 50% of the traffic$'
    says 'group g stage: step 2 of 3: baking for 50ms'
    says 'group g stage: step 3 of 3: awaiting approval'
    says 'version 1: Deployment completed successfully'
    left_nothing
}

test_parse_and_constraints() {
    echo 'count = 5' >five.vars
    expect 0 parse --var-file five.vars one.hcl
    says '"Count": 5'
    NOMAD_VAR_count=6 expect 0 parse one.hcl
    says '"Count": 6'
    expect 0 parse --var=count=7 --var-file five.vars one.hcl
    says '"Count": 7'
    expect 1 parse misspelt.hcl
    says '^misspelt.hcl:4:5: unknown attribute "canery"'
    expect 0 constraints 'mem=4G cores=2'
    says '^cores=2 mem=4096M$'
    expect 1 constraints 'colour=red'
    says colour
}

test_bad_files_are_all_named_and_nothing_starts() {
    expect 1 run --store store one.hcl absent.hcl malformed.hcl invalid.hcl docker.hcl
    says '^absent.hcl: No such file'
    says '^malformed.hcl:10:[0-9]+: '
    says "^invalid.hcl:10:[0-9]+: .*can't be negative"
    says '^docker.hcl:12:[0-9]+: .*docker'
    [[ ! -e pids && ! -e store ]] || fail "something was started"
}

test_check_says_what_the_local_runner_refuses_and_starts_nothing() {
    expect 0 check --var count=3 one.hcl two.hcl
    says '^two.hcl: accepted$'
    expect 1 check one.hcl absent.hcl malformed.hcl invalid.hcl docker.hcl
    says '^one.hcl: accepted$'
    says '^absent.hcl: No such file'
    says '^malformed.hcl:10:[0-9]+: '
    says "^invalid.hcl:10:[0-9]+: .*can't be negative"
    says '^docker.hcl:12:[0-9]+: .*docker'
    [[ $(grep -c ': refused$' out) == 4 ]] || fail "four files should be refused"
    typed idle.hcl batch true 'all_at_once = true'
    TMPDIR=/no/such/folder expect 0 check idle.hcl
    says '^warning: idle.hcl:3:[0-9]+: .*all_at_once has no effect'
    [[ ! -e pids && ! -e unused ]] || fail "something was started or made"
}

test_containers_need_a_socket_that_is_named() {
    DOCKER_HOST=unix://$work/absent.sock expect 1 check "$examples/site.nomad.hcl"
    says 'site.nomad.hcl:[0-9]+:[0-9]+: .*docker_socket'
    says '^harness: --docker'
    expect 0 check --docker absent.sock "$examples/site.nomad.hcl"
    sed 's|image .*|&\nprivileged = true|' "$examples/site.nomad.hcl" >reaching.hcl
    expect 1 check --docker "$work/absent.sock" reaching.hcl
    says '^reaching.hcl:[0-9]+:[0-9]+: .*trust.privileged'
    says '^harness: --trust'
    expect 0 check --docker absent.sock --trust reaching.hcl
}

test_check_needs_no_cluster_and_runs_no_plug_in() {
    cat >plugged <<END
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}]
users: [{name: u, user: {exec: {apiVersion: client.authentication.k8s.io/v1, command: touch, args: ["$work/ran"]}}}]
END
    expect 1 check --kubeconfig plugged one.hcl
    if grep -q 'built without' out; then
        [[ ${CI:-} != true ]] || fail "nothing may be skipped when CI=true"
        echo "SKIPPED: build with FEATURES=default"
        return
    fi
    says 'one.hcl:[0-9]+:[0-9]+: .*does not support the driver "raw_exec"'
    expect 0 check --kubeconfig plugged "$examples/site.nomad.hcl"
    sed 's|image .*|&\nprivileged = true\nvolumes = ["/srv:/srv"]|' "$examples/site.nomad.hcl" >reaching.hcl
    expect 1 check --kubeconfig plugged reaching.hcl
    says '^reaching.hcl:[0-9]+:[0-9]+: .*trust.privileged'
    says '^reaching.hcl:[0-9]+:[0-9]+: .*trust.host_paths'
    says '^harness: --trust'
    expect 0 check --trust --kubeconfig plugged reaching.hcl
    [[ ! -e ran ]] || fail "the kubeconfig's plug-in was run"
}

test_promotion_is_asked_for() {
    expect 0 run one.hcl two.hcl <<<y
    says 'Promote version 1 of app\?'
    says 'version 1: Deployment completed successfully'
    never_says $'\033'
    expect 1 run one.hcl two.hcl </dev/null
    says 'version 1: Deployment marked as failed - rolling back to job version 0'
}

test_a_missing_command_fails_and_reverts() {
    expect 1 run --promote one.hcl missing-command.hcl
    says 'canary failed: .*/no/such/command.*No such file or directory'
    says 'version 2: Deployment completed successfully'
}

test_only_a_short_deadline_is_waited_out_for_a_missing_command() {
    sed /progress_deadline/d missing-command.hcl >long.hcl
    expect 1 run --promote one.hcl long.hcl
    says 'giving up, as a task cannot start'
    says 'version 1: Deployment marked as failed - rolling back to job version 0'
    sed 's/progress_deadline.*/healthy_deadline = "1s"\nprogress_deadline = "3s"/; s/resources.*/kill_timeout = "1s"/' \
        missing-command.hcl >short.hcl
    expect 1 run short.hcl
    says 'version 0: Failed due to progress deadline'
}

test_waiting_for_a_deadline_is_announced() {
    job exits.hcl 1 '/progress_deadline/d; s/; exec sleep 600/; exit 3/; s/"10ms"/"1m"/; s/resources.*/restart { attempts = 0 }/'
    start 'waiting out its progress_deadline of 600s' run exits.hcl
    finish TERM 143
}

test_what_fits_nowhere_is_explained() {
    expect 1 run huge.hcl
    says 'cannot place 2: .*memory'
}

test_a_batch_job_is_waited_for_and_gives_the_exit_code() {
    expect 0 run "$examples/batch.nomad.hcl"
    says 'job squares: succeeded, with 4 complete and 0 failed$'
    typed odd.hcl batch 'exit $((NOMAD_ALLOC_INDEX * 3))' '' $'count = 2\nreschedule { attempts = 0 }'
    expect 1 run odd.hcl
    says 'odd.g\[0\] #[0-9]+: version 0 complete$'
    says 'job odd: failed, with 1 complete and 1 failed$'
    says 'odd.g\[1\] failed for good on m[1-3]: .*3'
    says '^harness: odd.hcl did not succeed'
}

test_a_batch_job_may_queue_but_not_in_vain() {
    typed queue.hcl batch 'sleep 2.5' '' $'count = 4\nconstraint { distinct_hosts = true }'
    expect 0 run queue.hcl
    says 'cannot place 1'
    typed gpu.hcl batch true '' '' $'resources {\ndevice "nvidia/gpu" {}\n}'
    expect 1 run gpu.hcl
    says 'cannot place 1: .*nvidia/gpu'
    says 'giving up, as no room will come'
    typed missing.hcl batch true
    sed -i 's|"sh"|"/no/such/command"|' missing.hcl
    expect 1 run missing.hcl
    says 'failed for good .*/no/such/command'
}

test_a_failed_task_shows_how_its_output_ends() {
    typed loud.hcl batch 'seq 30; printf oops >&2; exit 3' '' 'reschedule { attempts = 0 }'
    expect 1 run loud.hcl
    says 't #1 stdout\| 21$'
    says 't #1 stdout\| 30$'
    says 't #1 stderr\| oops$'
    [[ $(grep -c 'stdout|' out) == 10 ]] || fail "ten lines should be shown, once"
}

test_variables_are_set_and_volumes_offered() {
    mkdir -p disk
    local template=$'template {\ndestination = "local/x"\ndata = "{{ with nomadVar `shop/db` }}{{ .user }} {{ .url }}{{ end }}"\n}'
    typed filled.hcl batch "cp \$NOMAD_TASK_DIR/x '$work/x'" 'namespace = "shop"' \
        $'reschedule { attempts = 0 }\nvolume "v" {\ntype = "host"\nsource = "disk"\n}' "$template"
    expect 0 run --put shop/db:user=ann --put other:a=b --put shop/db:url=db:5432/?a=b --volume disk=disk filled.hcl
    [[ $(cat x) == "ann db:5432/?a=b" ]] || fail "the task wrote $(cat x)"
    expect 1 run --store store --put 'a b:c=d' one.hcl
    says 'the variable path "a b"'
    expect 1 run --store store --volume disk=absent one.hcl
    says '^absent: No such file'
    [[ ! -e store ]] || fail "the store was opened"
}

test_system_and_sysbatch_jobs_run_on_every_machine() {
    typed daemon.hcl system 'exec sleep 600' 'update { min_healthy_time = "10ms" }'
    typed sweep.hcl sysbatch true
    expect 0 run daemon.hcl sweep.hcl
    says 'group g: 3/3 healthy'
    says 'job sweep: succeeded, with 3 complete'
    typed nowhere.hcl sysbatch true $'constraint {\nattribute = "${node.class}"\nvalue = "none"\n}'
    expect 1 run nowhere.hcl
    says 'no machine ran it'
    typed roomless.hcl system 'exec sleep 600' '' 'ephemeral_disk { size = 2000000000 }'
    expect 1 run roomless.hcl
    says 'cannot place'
}

test_a_sticky_disk_is_removed_with_the_rest() {
    typed sticky.hcl batch 'touch $NOMAD_ALLOC_DIR/data/x' '' 'ephemeral_disk { sticky = true }'
    expect 0 run sticky.hcl
}

test_an_eviction_is_shown() {
    local port=$'network {\nport "p" { static = 19999 }\n}'
    local where=$'constraint {\nattribute = "${node.unique.id}"\nvalue = "m1"\n}\nupdate { min_healthy_time = "10ms" }'
    typed low.hcl service 'exec sleep 600' "$where"$'\npriority = 10' "$port"
    typed high.hcl system 'exec sleep 600' "$where" "$port"
    expect 0 run low.hcl high.hcl
    says 'low.g\[0\] #1: version 0 stopped, evicted for #2$'
}

test_a_parent_is_judged_by_one_child() {
    local periodic='periodic { crons = ["@yearly"] }' parameterized='parameterized { meta_required = ["code"] }'
    typed tick.hcl batch true "$periodic"
    expect 0 run tick.hcl
    says 'job tick is periodic: running it once now'
    says 'job tick/periodic-[0-9]+: succeeded'
    sed 's/; true/; false/; s/restart.*/&\nreschedule { attempts = 0 }/' tick.hcl >broken.hcl
    expect 1 run tick.hcl broken.hcl
    says 'broken.hcl did not succeed'
    expect 1 run --meta code=0 tick.hcl
    says 'need a parameterized job'

    printf '\0\377\n' >payload
    typed copy.hcl batch "cmp \$NOMAD_TASK_DIR/in '$work/payload' && exit \$NOMAD_META_code" "$parameterized" \
        'reschedule { attempts = 0 }' 'dispatch_payload { file = "in" }'
    expect 0 run --meta code=0 --payload payload copy.hcl
    says 'job copy/dispatch-[0-9a-f-]+: succeeded'
    expect 1 run --meta code=7 --payload payload copy.hcl
    says 'failed for good .*7'
    expect 1 run copy.hcl
    says 'was not given the required meta "code"'
    expect 1 run --payload absent copy.hcl
    says '^absent: No such file'

    typed both.hcl batch true "$periodic"$'\n'"$parameterized"
    expect 0 run --meta code=0 both.hcl
    says 'job both/dispatch-[0-9a-f-]+/periodic-[0-9]+: succeeded'
    expect 0 parse both.hcl
    says '"@yearly"'
}

test_a_killed_run_finds_its_child() {
    for block in 'periodic { crons = ["@yearly"] }' 'parameterized {}'; do
        rm -f pids store go
        typed slow.hcl batch "until [ -e '$work/go' ]; do sleep 0.1; done" "$block"
        start 'version 0 running' run --store store slow.hcl
        finish KILL 137
        start 'job slow is p' run --store store slow.hcl
        touch go
        finish 0 0
        [[ $(wc -l <pids) == 1 ]] || fail "$(wc -l <pids) processes were started for one child"
    done
}

test_warnings_and_refusals_of_a_schedule_have_their_positions() {
    typed idle.hcl batch true 'all_at_once = true'
    expect 0 run idle.hcl
    says '^warning: idle.hcl:3:[0-9]+: .*all_at_once has no effect'
    typed never.hcl batch true 'periodic { crons = ["never"] }'
    expect 1 run never.hcl
    says '^never.hcl:3:[0-9]+: .*Invalid cron expression'
}

test_a_signal_stops_everything() {
    start Promote run one.hcl two.hcl
    finish TERM 143
}

test_output_that_goes_nowhere() {
    local code=0
    timeout 120 "$harness" run one.hcl >/dev/full 2>out || code=$?
    [[ $code == 1 ]] || fail "with a full disk it exited with $code, not 1"
    says 'cannot write: (No space left|some output was lost)'
    # With stdin closed, nobody can agree to a promotion.
    code=0
    timeout 120 "$harness" run --store store one.hcl two.hcl <&- >&- 2>out || code=$?
    [[ $code == 1 ]] || fail "with closed streams it exited with $code, not 1"
    says 'two.hcl did not roll out'
}

test_a_killed_run_carries_on() {
    start Promote run --store store one.hcl two.hcl
    expect 1 run --store store one.hcl
    finish KILL 137
    [[ $(survivors | wc -l) == 3 ]] || fail "the two allocations and the canary should be running"
    expect 1 run --store store invalid.hcl
    [[ $(survivors | wc -l) == 3 ]] || fail "a bad file changed what was running"
    expect 0 run --store store --promote one.hcl two.hcl
    says 'version 1: Deployment completed successfully'
    [[ $(wc -l <pids) == 4 ]] || fail "$(wc -l <pids) processes were started for 4 allocations"
}

test_a_second_run_on_etcd_takes_over() {
    local url=${FLEETCORE_TEST_ETCD:-} first
    expect 2 run --etcd http://127.0.0.1:1 --store store one.hcl
    expect 1 run --etcd nowhere one.hcl
    if [[ -z $url ]] || grep -q 'built without' out; then
        [[ ${CI:-} != true ]] || fail "nothing may be skipped when CI=true"
        echo "SKIPPED: install etcd, and build with FEATURES=default"
        return
    fi
    says 'endpoints\[0\] is not a URL'
    start Promote run --etcd "$url" one.hcl two.hcl
    first=$background
    exec 4<&3
    others=$first
    start "waiting to take over" run --etcd "$url" --promote one.hcl two.hcl
    { kill -KILL "$first" && wait "$first" || true; } 2>/dev/null
    others=
    finish 0 0
    says "this engine leads in epoch"
    says 'version 1: Deployment completed successfully'
    [[ $(wc -l <pids) == 4 ]] || fail "$(wc -l <pids) processes were started for 4 allocations"
}

test_pods_on_kubernetes_are_adopted_promoted_reverted_and_stepped() {
    local cluster=${FLEETCORE_TEST_KUBECONFIG:-} before image
    expect 1 run --kubeconfig nowhere one.hcl
    if [[ -z $cluster ]] || grep -q 'built without' out; then
        [[ ${CI:-} != true ]] || fail "nothing may be skipped when CI=true"
        echo "SKIPPED: build with FEATURES=default, and run under tests/peers/with-kubernetes"
        return
    fi
    says nowhere
    kube() { kubectl --kubeconfig kubeconfig --cache-dir cache "$@"; }
    cp "$cluster" kubeconfig
    kube config set-context --current --namespace "harness-$$" >/dev/null
    expect 1 run --kubeconfig kubeconfig one.hcl
    says 'one.hcl:[0-9]+:[0-9]+: .*does not support the driver "raw_exec"'

    for image in first second flapping; do sed "s/nginx:1.27/$image:1/" "$examples/site.nomad.hcl" >"$image.hcl"; done
    start Promote run --kubeconfig kubeconfig --store store first.hcl second.hcl flapping.hcl
    finish KILL 137
    before=$(kube get pods --output 'jsonpath={.items[*].spec.containers[0].image}')
    [[ $before == "first:1 first:1 first:1 second:1" ]] || fail "the pods are $before"
    expect 1 run --kubeconfig kubeconfig --store store --promote first.hcl second.hcl flapping.hcl
    never_says lost
    says 'version 1: Deployment completed successfully'
    says 'canary failed: task "server" has no restarts left'
    says 'version 3: Deployment completed successfully'
    [[ -z $(kube get pods,services --output name) ]] || fail "objects are left"

    local steps='step { percent = 50 }\nstep { bake = "50ms" }\nstep { approval = true }'
    sed "s/canary  *= 1/$steps/" second.hcl >stepped.hcl
    start Promote run --kubeconfig kubeconfig first.hcl stepped.hcl
    says 'step 2 of 3: baking'
    # A pod that is being deleted has a time before its image.
    before=$(kube get pods --output 'jsonpath={range .items[*]}{..deletionTimestamp}{.spec.containers[0].image}{"\n"}{end}')
    [[ $(grep '^[a-z]' <<<"$before" | sort | xargs) == "first:1 second:1 second:1" ]] || fail "the pods are $before"
    echo y >keyboard
    finish 0 0
    says 'version 1: Deployment completed successfully'

    kube config set-credentials token --token wrong >/dev/null
    kube config use-context token >/dev/null
    expect 1 run --kubeconfig kubeconfig first.hcl
    says 'runner: cannot watch the cluster: the cluster refused the credential'
}

for test in $(compgen -A function test_ | grep -E -- "${2:-.}"); do
    rm -f pids store
    $test
    left_nothing
    echo "ok $test"
done
