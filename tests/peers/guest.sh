# shellcheck shell=bash
# What node-up.sh and with-engines share: Debian's packages, and a software-emulated guest made of them.

# unpack DIR PACKAGE...: the packages and all that they depend on, whatever this machine has already.
unpack() {
  local dir=$1 debs=$1.debs deb
  shift
  mkdir -p "$dir" "$debs/partial"
  apt-get -qq install --download-only --no-install-recommends -o Debug::NoLocking=1 \
    -o Dir::State::status=/dev/null -o Dir::Cache::archives="$debs" -o APT::Sandbox::User=root \
    -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= "$@"
  for deb in "$debs"/*.deb; do dpkg -x "$deb" "$dir"; done
  rm -r "$debs"
}

# guest_command CACHE DISK WORKDIR: sets the array `guest` to the command that boots CACHE/DISK, with WORKDIR/seed.tar
# as its second disk and its console in WORKDIR/logs. It has no network device.
#
# NVMe and ext4 are built into the cloud kernel, so there is no initramfs. The disk's changes are
# thrown away. QEMU runs on the libraries that were unpacked with it. norandmaps is there so that it
# can reuse its translation of a program from one run to the next. The guest counts this machine's
# cycles, and is told their rate: on a busy machine it measures that wrongly, and its clock races.
guest_command() {
  local q=$1/qemu lib=lib/x86_64-linux-gnu khz
  khz=$(awk '/^bogomips/ { printf "%d", $3 * 500; exit }' /proc/cpuinfo)
  # shellcheck disable=SC2034,SC2054
  guest=(env QEMU_MODULE_DIR="$q/usr/$lib/qemu" TMPDIR="$3"
    "$q/$lib/ld-linux-x86-64.so.2" --library-path "$q/$lib:$q/usr/$lib" "$q/usr/bin/qemu-system-x86_64"
    -L "$q/usr/share/qemu" -L "$q/usr/share/seabios" -nodefaults -no-user-config -display none -no-reboot
    -accel tcg -machine q35 -cpu qemu64,+rdrand -smp "${NODE_CPUS:-2}" -m "${NODE_MEMORY_MIB:-3072}"
    -kernel "$1/vmlinuz" -serial "file:$3/logs/console.log"
    -append "root=/dev/nvme0n1 rw rootwait init=/init console=ttyS0 quiet panic=-1 mitigations=off \
      norandmaps apparmor=0 audit=0 init_on_alloc=0 nowatchdog no_timer_check tsc=reliable tsc_early_khz=$khz \
      cryptomgr.notests"
    -device nvme,serial=node
    -drive "if=none,id=root,format=raw,snapshot=on,file=$1/$2" -device nvme-ns,drive=root,nsid=1
    -drive "if=none,id=seed,format=raw,snapshot=on,file=$3/seed.tar" -device nvme-ns,drive=seed,nsid=2)
}
