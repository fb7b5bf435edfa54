# Serves /disk as an archive, under a URL whose last part is $0. The file `whole` ends the archive, which has no
# other mark of its end. With a query, the answer is how the last tar exited.
trap exit TERM
mkdir -p /tmp/www/cgi-bin && cd /tmp/www && : >/tmp/whole || exit
cat >"cgi-bin/$0" <<'END'
#!/bin/sh
printf 'Content-Type: application/octet-stream\r\n\r\n'
[ -z "$QUERY_STRING" ] || exec cat /tmp/status
tar -c -C / disk/alloc disk/local tmp/whole
echo $? >/tmp/status
END
chmod +x "cgi-bin/$0"
httpd -f -p 8080 &
wait
