#!/bin/sh
# The first process of the guest of with-engines. The guest ends with it.
set -e
[ $$ = 1 ] || { echo "this runs only in the guest of with-engines" >&2; exit 2; }
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t cgroup2 cgroup /sys/fs/cgroup
mount -t tmpfs run /run
mkdir -p /dev/pts /dev/shm /etc/docker /etc/containers
mount -t devpts pts /dev/pts
mount -t tmpfs shm /dev/shm
mount --make-rshared /
ln -s /run /var/run
modprobe -a virtio_pci virtio_console overlay br_netfilter veth iptable_nat dummy
hostname engines
echo 127.0.0.1 localhost >/etc/hosts
touch /etc/resolv.conf
printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/:/bin/sh >/etc/passwd
printf '%s\n' root:x:0: docker:x:999: >/etc/group
tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
ip link set lo up
ip link add machine0 type dummy
ip address add 192.0.2.2/24 dev machine0
ip link set machine0 up
echo +cpu +cpuset +memory +pids >/sys/fs/cgroup/cgroup.subtree_control
# Docker looks in its own cgroup for what it can limit, and the root has no limits.
mkdir /sys/fs/cgroup/system
echo 1 >/sys/fs/cgroup/system/cgroup.procs
# Each serial port is a file outside, and can be opened only once.
until [ -e /dev/vport0p3 ]; do sleep 0.1; done
exec >/dev/vport0p1 2>&1
touch /var/log/engines
tail -f /var/log/engines >/dev/vport0p3 &
# Collecting garbage is dear under emulation.
export GOGC=400 HOME=/root

htpasswd -Bbc -C 4 /etc/registry.users reader "open sesame" 2>/dev/null
cat >/etc/registry.yml <<EOF
version: 0.1
storage: {filesystem: {rootdirectory: /var/lib/registry}}
http: {addr: "127.0.0.1:5000"}
auth: {htpasswd: {realm: tests, path: /etc/registry.users}}
log: {level: warn}
EOF
docker-registry serve /etc/registry.yml >>/var/log/engines 2>&1 &

# On a busy machine, Docker would give up waiting for a containerd of its own.
containerd >>/var/log/engines 2>&1 &
until ctr version >/dev/null 2>&1; do sleep 1; done
echo '{"live-restore": true, "containerd": "/run/containerd/containerd.sock"}' >/etc/docker/daemon.json
printf '[[registry]]\nlocation = "localhost:5000"\ninsecure = true\n' >/etc/containers/registries.conf
printf '[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\n' >/etc/containers/containers.conf
cat >/usr/bin/control <<'EOF'
#!/bin/sh
socket=$FLEETCORE_TEST_ENGINE_SOCKET
case "$1 $FLEETCORE_TEST_ENGINE" in
stop*)
  pid=$(cat /run/engine.pid)
  kill "$pid"
  while grep -qs '^State:.[^Z]' "/proc/$pid/status"; do sleep 0.2; done
  rm -f "$socket"
  exit
  ;;
"start docker") dockerd --host "unix://$socket" >>/var/log/engines 2>&1 & ;;
"start podman") podman system service --time 0 "unix://$socket" >>/var/log/engines 2>&1 & ;;
esac
echo $! >/run/engine.pid
until [ -S "$socket" ] && docker --host "unix://$socket" version >/dev/null 2>&1; do
  kill -0 $! || exit 1
  sleep 0.5
done
EOF
chmod +x /usr/bin/control

mkdir -p /box/bin /box/etc /box/tmp
chmod 1777 /box/tmp
cp /bin/busybox /box/bin/
/box/bin/busybox --install /box/bin
cp /etc/passwd /box/etc/
tar -cf /box.tar -C /box .

set --
while read -r argument; do set -- "$@" "$argument"; done </seed/arguments
read -r engines </seed/engines
status=passed
for engine in $engines; do
  export FLEETCORE_TEST_ENGINE="$engine" FLEETCORE_TEST_ENGINE_SOCKET="/run/$engine-engine.sock"
  export FLEETCORE_TEST_ENGINE_CONTROL=/usr/bin/control
  control start
  client=podman
  [ "$engine" = podman ] || client="docker --host unix://$FLEETCORE_TEST_ENGINE_SOCKET"
  {
    $client import -c 'ENV PATH=/bin' -c 'CMD ["sh"]' /box.tar localhost/box:1
    $client import -c 'ENV PATH=/bin' -c 'USER 1000' /box.tar localhost/box:user
    $client import -c 'CMD ["/bin/sleep", "999999999"]' /box.tar localhost/box:pause
    $client login -u reader -p "open sesame" localhost:5000
    $client tag localhost/box:1 localhost:5000/private/box:1
    $client push localhost:5000/private/box:1
    $client rmi localhost:5000/private/box:1
    $client logout localhost:5000
  } >>/var/log/engines 2>&1
  echo "$($engine --version), $(cut -d. -f1 /proc/uptime)s after the boot"
  /seed/program "$@" || status=failed
  control stop
  # Docker's rules would drop what Podman forwards.
  for table in filter nat; do iptables -t $table -F; done
  iptables -P FORWARD ACCEPT
done
echo $status >/dev/vport0p2
sleep 1
