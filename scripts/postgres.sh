#!/usr/bin/env bash
# A throwaway PostgreSQL on loopback, for the tests of the key store.
#   postgres.sh start DIR     prints its URL
#   postgres.sh restart DIR   stops it as a crash would, and starts it again
#   postgres.sh stop DIR      and removes DIR/data
set -euo pipefail
dir=$(cd "$2" && pwd)
bin=$(ls -d /usr/lib/postgresql/*/bin 2>/dev/null | sort -V | tail -n 1 || true)

run() { # the server refuses to run as root
    local program=${bin:+$bin/}$1
    shift
    if [ "$(id -u)" = 0 ]; then runuser -u postgres -- "$program" "$@"; else "$program" "$@"; fi
} >/dev/null

cd "$dir"
case $1 in
start)
    [ "$(id -u)" != 0 ] || chown postgres "$dir"
    port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    run initdb --no-sync --auth=trust --username=postgres data
    run pg_ctl start -w -D data -l log -o "-h 127.0.0.1 -p $port -k $dir"
    echo "postgresql://postgres@127.0.0.1:$port/postgres"
    ;;
restart) run pg_ctl restart -w -D data -l log -m immediate ;;
stop) run pg_ctl stop -w -D data -m immediate && rm -rf data ;;
*) echo "usage: postgres.sh start|restart|stop DIR" >&2 && exit 2 ;;
esac
