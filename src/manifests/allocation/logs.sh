# Tends the files in which the kubelet keeps this pod's output. It has three arguments for each container: its
# name, the most bytes to keep (0 for as many as the kubelet does), and the tag under which to send its lines.
[ -d /logs/fleetcore-logs ] || { echo "the kubelet does not keep its logs in /var/log/pods" >&2 && exit 1; }

# A file is known by its inode, since the kubelet renames one that is full.
send() {
  : >/sent/next
  for file in $(ls -tr | grep -v -e '\.gz$' -e '\.tmp$'); do
    { about=$(stat -Lc '%i %s' /dev/stdin) || continue
      inode=${about% *} size=${about#* }
      from=$(sed -n "s/^$inode //p" "/sent/$name.sizes" 2>/dev/null)
      [ "${from:=0}" -le "$size" ] || from=0
      [ "$from" = "$size" ] || tail -c "+$((from + 1))" | head -c "$((size - from))" | TAG=$tag awk '{
        to = "logger -t \"$TAG\" -p daemon." ($2 == "stderr" ? "err" : "info")
        sub(/^[^ ]* [^ ]* [^ ]* /, ""); print | to }'
      echo "$about" >>/sent/next
    } <"$file"
  done
  mv /sent/next "/sent/$name.sizes"
}

# The runtime appends to a run's file, so that one is emptied and not removed.
trim() {
  room=$most
  for file in $(ls -t); do
    size=$(stat -c %s "$file") && [ "$((room -= size))" -lt 0 ] || continue
    [ -z "$tag" ] || sed -i "/^$(stat -c %i "$file") /d" "/sent/$name.sizes"
    case $file in *.log) : >"$file" ;; *) rm -f "$file" ;; esac
  done
}

tend() {
  while [ $# != 0 ]; do
    name=$1 most=$2 tag=$3
    shift 3
    cd "/logs/$name" 2>/dev/null || continue
    [ -z "$tag" ] || send
    [ "$most" = 0 ] || trim
  done
}

trap 'last=yes' TERM
until [ -n "${last:-}" ]; do
  sleep 2 &
  wait
  tend "$@"
done
tend "$@"
