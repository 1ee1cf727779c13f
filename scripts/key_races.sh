#!/usr/bin/env bash
# key_races.sh PYTHON [ARGUMENTS]: key_race.py on SQLite, and on a PostgreSQL that crashes half way.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
python=$1
shift

"$python" "$here/key_race.py" "$@"
if ! command -v initdb >/dev/null && ! ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1; then
    echo "skipped the race on PostgreSQL: it is not installed"
    exit
fi
dir=$(mktemp -d)
trap '"$here/postgres.sh" stop "$dir"; rm -rf "$dir"' EXIT
url=$("$here/postgres.sh" start "$dir")
"$python" "$here/key_race.py" --store "$url" --restart "'$here/postgres.sh' restart '$dir'" "$@"
