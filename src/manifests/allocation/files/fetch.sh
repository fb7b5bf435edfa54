# Fetches a task's artifacts. Each has twelve arguments. Only the task's directories and /scratch can be written.
set -eu
trap 'exit 143' TERM
fail() { echo "$shown: $1" >/dev/termination-log && exit 1; }
try() { "$@" 2>/scratch/error || fail "$(head -n 1 /scratch/error | cut -c-300)"; }
while [ $# != 0 ]; do
  shown=$1 url=$2 headers=$3 tls=$4 algorithm=$5 sum=$6 archive=$7 filter=$8 kind=$9 to=${10} within=${11} owner=${12}
  shift 12
  cd /scratch
  rm -rf download out
  mkdir out
  printf %s "$headers" >headers
  case $url in https:*) next=https ;; *) next=http,https ;; esac
  try curl -q -fsSgL "$tls" --proto =http,https --proto-redir "=$next" --max-redirs 10 --max-filesize 4G \
    --connect-timeout 60 --speed-limit 1 --speed-time 60 --max-time 1800 -H @headers -o download --url "$url"
  if [ -n "$algorithm" ]; then
    found=$("${algorithm}sum" <download)
    [ "${found%% *}" = "$sum" ] || fail "its $algorithm checksum is ${found%% *}, not $sum"
  fi
  if [ -n "$filter" ]; then
    try "$filter" <download >plain
    mv plain download
  fi
  case $archive in
  tar) try tar -xof download -C out ;;
  zip) try unzip -qo download -d out ;;
  *) mv download out/file ;;
  esac
  [ -z "$(find out ! -type f ! -type d ! -type l)" ] || fail "the archive has a device or a pipe"
  find out -type f -exec chmod a-s {} +
  chown -Rh "$owner" out
  umask 0
  if [ "$kind" = file ]; then
    [ "$(find out -type f -exec printf %.0sx {} +)" = x ] || fail "the archive does not have exactly one file"
    try mkdir -p "${to%/*}"
    [ ! -d "$to" ] || fail "its destination is a directory"
    rm -f "$to"
    find out -type f -exec mv {} download \;
    chmod 755 download
    try cp -p download "$to"
  else
    cd out
    while [ -n "$within" ]; do
      pattern=${within%%/*} within=${within#*/} matches=0
      for name in * .[!.]* ..?*; do
        # shellcheck disable=SC2254
        case $name in $pattern) [ ! -d "./$name" ] || [ -L "./$name" ] || matches=$((matches + 1)) match=$name ;; esac
      done
      [ "$matches" = 1 ] || fail "$matches of the archive's directories match the subdirectory after //"
      cd "./$match"
    done
    # The destination takes this directory's mode, and must stay open to the task.
    chmod 777 .
    try mkdir -p "$to"
    try cp -af . "$to/"
  fi
  umask 022
done
rm -rf /scratch/*
