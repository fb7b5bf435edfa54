# Copies rendered templates from the pod's Secret. Its arguments are the Secret's version, how often to look
# for that (0 for ever), and six for each file.
set -eu
trap 'exit 143' TERM
wanted=$1 looks=$2
shift 2
until [ "$(cat /rendered/version 2>/dev/null || echo 0)" -ge "$wanted" ]; do
  [ "$((looks -= 1))" != 0 ] || exit 75
  sleep 0.2
done
umask 0
while [ $# != 0 ]; do
  from=/rendered/$1 root=$2 path=$3 mode=$4 owner=$5 way=$6
  shift 6
  to=$root/$path
  mkdir -p "${to%/*}"
  case $(realpath "${to%/*}")/ in
  "$root"/*) ;;
  *) echo "$path leads outside the task's directories" >&2 && exit 1 ;;
  esac
  [ ! -d "$to" ] || { echo "$path is a directory" >&2 && exit 1; }
  # A file that is mounted by itself must keep its inode. Any other is never seen half written.
  if [ "$way" = in-place ] && [ -f "$to" ] && [ ! -L "$to" ]; then new=$to; else new=$(mktemp "${to%/*}/.XXXXXX"); fi
  cat "$from" >"$new"
  chown "$owner" "$new"
  chmod "$mode" "$new"
  [ "$new" = "$to" ] || mv -f "$new" "$to"
done
