#!/usr/bin/env bash
# A throw-away Kubernetes control plane that listens on 127.0.0.1 only. kubelet.py stands in for
# its nodes, so no container runs, unless STAND_IN=no leaves it without any node.
#
#   k8s-up.sh WORKDIR                 run until SIGINT, SIGTERM or SIGHUP
#   k8s-up.sh WORKDIR COMMAND [ARG]   run COMMAND with KUBECONFIG and FLEETCORE_TEST_KUBECONFIG set;
#                                     exit with its status
#
# Needs on PATH: etcd kube-apiserver kube-controller-manager kube-scheduler openssl curl python3.
# WORKDIR must be new or empty. It gets kubeconfig (contexts "cert" and "token"), pki/,
# logs/, pids and, while the cluster is usable, a file named ready. Creating WORKDIR/outage kills
# the API server, and removing it starts the server again.
# Optional: API_PORT, ETCD_PORT, ETCD_PEER_PORT, KUBELET_PORT (default: free ports), and extra flags in
# APISERVER_FLAGS and CONTROLLER_FLAGS; CONTROLLERS replaces the --controllers list.
set -euo pipefail
die() { echo "k8s-up: $*" >&2; exit 1; }

(($#)) || die "usage: k8s-up.sh WORKDIR [COMMAND [ARG...]]"
for bin in etcd kube-apiserver kube-controller-manager kube-scheduler openssl curl python3; do
  command -v "$bin" >/dev/null || die "$bin is not on PATH"
done
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
work=$(cd "$1" && pwd)
shift
[[ -z $(ls -A "$work") ]] || die "$work is not empty"
chmod 700 "$work"
pki=$work/pki
mkdir "$pki" "$work/logs"

# Random ports come from below the ephemeral range, so no outgoing connection takes one.
# The kernel's table is read instead of connecting, so no stranger's server is touched.
taken=" "
in_use() {
  [[ $taken == *" $1 "* ]] ||
    grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") [0-9A-F:]+ 0A " /proc/net/tcp{,6}
}
pick_port() {
  local port=${!1:-}
  if [[ -n $port ]]; then
    ! in_use "$port" || die "port $port ($1) is in use"
  else
    while port=$((20000 + RANDOM % 12000)); in_use "$port"; do :; done
  fi
  taken+="$port "
  printf -v "$1" %s "$port"
}
pick_port API_PORT
pick_port ETCD_PORT
pick_port ETCD_PEER_PORT
pick_port KUBELET_PORT
api=https://127.0.0.1:$API_PORT
etcd_url=https://127.0.0.1:$ETCD_PORT
peer_url=https://127.0.0.1:$ETCD_PEER_PORT

# Stop in reverse order, each with five seconds between SIGTERM and SIGKILL.
pids=()
cleanup() {
  trap '' INT TERM HUP
  rm -f "$work/ready"
  local i n
  for ((i = ${#pids[@]} - 1; i >= 0; i--)); do
    kill "${pids[i]}" 2>/dev/null || continue
    for ((n = 0; n < 50; n++)); do
      kill -0 "${pids[i]}" 2>/dev/null || continue 2
      sleep 0.1
    done
    kill -KILL "${pids[i]}" 2>/dev/null || true
  done
  wait 2>/dev/null
}
trap 'cleanup 2>/dev/null' EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

# A clean environment keeps ETCD_* and proxy variables away from the servers.
start() {
  env -i PATH="$PATH" "$@" >>"$work/logs/$1.log" 2>&1 &
  pids+=($!)
  echo "$! $1" >>"$work/pids"
}
check_alive() {
  local pid name
  while read -r pid name; do
    kill -0 "$pid" 2>/dev/null || { tail -n 5 "$work/logs/$name.log" >&2; die "$name exited"; }
  done <"$work/pids"
}
await() {
  local deadline=$((SECONDS + 120))
  until curl -q -fs -o /dev/null -m 2 --noproxy '*' --cacert "$pki/ca.crt" \
    --cert "$pki/admin.crt" --key "$pki/admin.key" "$1"; do
    check_alive
    ((SECONDS < deadline)) || die "timed out waiting for $1"
    sleep 0.2
  done
}

# One CA signs a server certificate and an administrator's client certificate.
new_key() { openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out "$pki/$1.key"; }
new_cert() {
  new_key "$1"
  openssl req -new -key "$pki/$1.key" -subj "$2" |
    openssl x509 -req -CA "$pki/ca.crt" -CAkey "$pki/ca.key" -days 7 -out "$pki/$1.crt" \
      -set_serial "0x$(openssl rand -hex 8)" -extfile <(printf '%b\n' "$3")
}
{
  new_key ca
  openssl req -x509 -new -key "$pki/ca.key" -subj /CN=test-ca -days 7 -out "$pki/ca.crt" \
    -addext keyUsage=critical,keyCertSign
  new_cert server /CN=server 'subjectAltName=IP:127.0.0.1,DNS:localhost\nextendedKeyUsage=serverAuth,clientAuth'
  new_cert admin /O=system:masters/CN=admin 'extendedKeyUsage=clientAuth'
  new_key sa
  openssl pkey -in "$pki/sa.key" -pubout -out "$pki/sa.pub"
} 2>"$work/logs/openssl.log"
token=$(openssl rand -hex 24)
echo "$token,admin,admin,system:masters" >"$pki/tokens.csv"

b64() { openssl base64 -A -in "$pki/$1"; }
cat >"$work/kubeconfig" <<EOF
apiVersion: v1
kind: Config
current-context: cert
clusters:
- name: test
  cluster: {server: "$api", certificate-authority-data: "$(b64 ca.crt)"}
users:
- name: cert
  user: {client-certificate-data: "$(b64 admin.crt)", client-key-data: "$(b64 admin.key)"}
- name: token
  user: {token: "$token"}
contexts:
- {name: cert, context: {cluster: test, user: cert}}
- {name: token, context: {cluster: test, user: token}}
EOF
chmod 600 "$work/kubeconfig"

# Without progress notices an idle watch gets no bookmarks and a list at a recent
# resourceVersion can answer 504. The flag's prefix depends on etcd's version.
progress=$(etcd --help 2>&1 | grep -oE -- '--[a-z-]*watch-progress-notify-interval' | head -n 1) || true
# etcd demands client certificates too, so other local users cannot read or write it.
start etcd --name test --data-dir "$work/etcd" --initial-cluster "test=$peer_url" \
  --listen-client-urls "$etcd_url" --advertise-client-urls "$etcd_url" \
  --listen-peer-urls "$peer_url" --initial-advertise-peer-urls "$peer_url" \
  ${progress:+"$progress=1s"} --client-cert-auth --trusted-ca-file "$pki/ca.crt" \
  --cert-file "$pki/server.crt" --key-file "$pki/server.key" \
  --peer-client-cert-auth --peer-trusted-ca-file "$pki/ca.crt" \
  --peer-cert-file "$pki/server.crt" --peer-key-file "$pki/server.key"
await "$etcd_url/health"

# The server asks for logs only at a node's InternalDNS, so it never dials the addresses that tests make up.
kubelets=
[[ ${STAND_IN:-} == no ]] || kubelets="--kubelet-preferred-address-types=InternalDNS --kubelet-port=$KUBELET_PORT"
start_apiserver() {
  # shellcheck disable=SC2086 # the extra flags are meant to be split
  start kube-apiserver --bind-address=127.0.0.1 --secure-port="$API_PORT" \
    --advertise-address=127.0.0.1 --endpoint-reconciler-type=none \
    --etcd-servers="$etcd_url" --etcd-cafile="$pki/ca.crt" \
    --etcd-certfile="$pki/admin.crt" --etcd-keyfile="$pki/admin.key" \
    --tls-cert-file="$pki/server.crt" --tls-private-key-file="$pki/server.key" \
    --client-ca-file="$pki/ca.crt" --token-auth-file="$pki/tokens.csv" \
    --anonymous-auth=false --authorization-mode=RBAC --allow-privileged=true \
    --service-account-issuer="$api" --service-account-key-file="$pki/sa.pub" \
    --service-account-signing-key-file="$pki/sa.key" \
    --service-cluster-ip-range=10.96.0.0/16 $kubelets ${APISERVER_FLAGS:-}
  apiserver=$!
  await "$api/readyz"
}
start_apiserver

# --secure-port=0: neither listens. With no node lifecycle controller, nodes need no heartbeat.
# shellcheck disable=SC2086
start kube-controller-manager --kubeconfig="$work/kubeconfig" --secure-port=0 \
  --leader-elect=false --controllers="${CONTROLLERS:-*,-node-lifecycle-controller}" \
  --service-account-private-key-file="$pki/sa.key" --root-ca-file="$pki/ca.crt" \
  --flex-volume-plugin-dir="$work/flexvolume" --pvclaimbinder-sync-period=1s \
  --kube-api-qps=200 --kube-api-burst=400 ${CONTROLLER_FLAGS:-}
start kube-scheduler --kubeconfig="$work/kubeconfig" --secure-port=0 --leader-elect=false
if [[ ${STAND_IN:-} != no ]]; then
  start python3 -B "$here/kubelet.py" "$api" "$pki" "$KUBELET_PORT"
  await "$api/apis/storage.k8s.io/v1/storageclasses/standard"
fi
await "$api/api/v1/namespaces/default/serviceaccounts/default"
check_alive

# A killed server's id is forgotten, since another process may be given it.
follow_outage() {
  if [[ -e $work/outage && -n $apiserver ]]; then
    kill -KILL "$apiserver"
    wait "$apiserver" 2>/dev/null || true
    local pid kept=()
    for pid in "${pids[@]}"; do [[ $pid == "$apiserver" ]] || kept+=("$pid"); done
    pids=("${kept[@]}")
    grep -v "^$apiserver " "$work/pids" >"$work/pids.new"
    mv "$work/pids.new" "$work/pids"
    apiserver=
    rm "$work/ready"
  elif [[ ! -e $work/outage && -z $apiserver ]]; then
    start_apiserver
    touch "$work/ready"
  fi
}

touch "$work/ready"
echo "k8s-up: ready after ${SECONDS}s: KUBECONFIG=$work/kubeconfig" >&2
command=
if (($#)); then
  KUBECONFIG=$work/kubeconfig FLEETCORE_TEST_KUBECONFIG=$work/kubeconfig "$@" <&0 &
  command=$!
  pids+=($!)
fi
while [[ -z $command ]] || kill -0 "$command" 2>/dev/null; do
  check_alive
  follow_outage
  sleep 0.2
done
wait "$command"
