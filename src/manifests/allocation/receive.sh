# Waits until the runner says where the disk is, and fetches it if that is a URL. The node's own copy is replaced
# only by a whole one, and is kept until the next time. A failure leaves its cause in the termination message, and
# lets the tasks start.
set -o pipefail
trap 'exit 143' TERM
until source=$(cat /told/source) && [ -n "$source" ]; do sleep 0.5; done
cd /disk || exit 1
case $source in http:*) ;; *) exit 0 ;; esac
for pause in 0 2 10; do
  sleep "$pause"
  rm -rf new /tmp/status && mkdir new || exit 1
  {
    wget -q -O - "$source" | tar -x --numeric-owner -C new && [ "$(wget -q -O - "$source?status")" = 0 ]
    echo $? >/tmp/status
  } 2>/tmp/error &
  until [ -s /tmp/status ]; do
    # The runner has given up, as when the other node has gone silent.
    [ "$(cat /told/source)" != settled ] || { rm -rf new; exit 0; }
    sleep 0.5
  done
  if grep -qx 0 /tmp/status && [ -e new/tmp/whole ]; then
    rm -rf replaced && mkdir replaced && mv alloc local replaced && mv new/disk/alloc new/disk/local . && rm -r new
    exit
  fi
done
rm -rf new
echo "not every file could be copied" >>/tmp/error
head -n 1 /tmp/error >/dev/termination-log
