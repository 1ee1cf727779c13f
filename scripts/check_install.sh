#!/bin/sh
# Installs harnesscheck as its users do, and runs it: from the wheel under each supported Python
# that is present, from a git URL, and with the oldest dependencies that pyproject.toml allows.
# Every install is in a clean environment outside the checkout, and takes the last commit, not the
# working tree.
#
#   [PYTHON=python3.12] scripts/check_install.sh
set -eu

repository=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM
unset PYTHONPATH PYTHONHOME VIRTUAL_ENV
export PIP_DISABLE_PIP_VERSION_CHECK=1
cd "$scratch"

# Prints an interpreter of this version that works. A name on PATH may be a shim that does not.
find_python() {
    pyenv_root=$(pyenv root 2>/dev/null || true)
    for candidate in "python$1" "${pyenv_root:-.}/versions/$1".*/bin/python; do
        if "$candidate" -c "import ensurepip, venv" 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
}

# install NAME PYTHON REQUIREMENT [CONSTRAINTS]: makes the environment, and enters an empty project.
install() {
    echo "== $1, $("$2" --version)"
    "$2" -m venv "$scratch/$1"
    bin="$scratch/$1/bin"
    [ -d "$bin" ] || bin="$scratch/$1/Scripts"
    "$bin/python" -m pip install --quiet --no-compile ${4:+--constraint "$4"} "$3"
    mkdir "$scratch/$1-project"
    cd "$scratch/$1-project"
}

# Runs the installed command, which must succeed. Only a failure is shown in full.
check() {
    if "$bin/harnesscheck" "$@" >output 2>&1; then
        echo "ok  harnesscheck $*"
    else
        cat output
        echo "FAILED  harnesscheck $*"
        exit 1
    fi
}

check_init() {
    check init --part "$1" "$1_adapter.py"
    check verify "$1_adapter.py:target" --effort quick --html "$1.html" --junit "$1.xml"
}

python=$("${PYTHON:-python3}" -c "import sys; print(sys.executable)")

install git "$python" "git+file://$repository"
check verify --part dispatch --effort quick
check_init dispatch

git clone --quiet "$repository" "$scratch/source"
"$bin/python" -m pip wheel --quiet --no-deps --wheel-dir "$scratch/dist" "$scratch/source"
"$python" "$scratch/source/scripts/lower_bounds.py" score >"$scratch/oldest.txt"
rm -rf "$scratch/source"
wheel=$(ls "$scratch"/dist/harnesscheck-*.whl)

parts="dispatch gate loop task agent"
for version in 3.11 3.12 3.13 3.14; do
    found=$(find_python "$version")
    if [ -z "$found" ]; then
        echo "== Python $version is not present: not checked"
        continue
    fi
    install "wheel-$version" "$found" "$wheel"
    check verify --effort quick --strict
    for part in $parts; do
        check_init "$part"
    done
    parts=dispatch # every template once is enough
done

if [ "$parts" != dispatch ]; then
    echo "FAILED  none of the supported Pythons was found, so the wheel was not checked"
    exit 1
fi

oldest=$(find_python 3.11) # old releases have no wheels for later Pythons
if [ -z "$oldest" ]; then
    echo "== Python 3.11 is not present: the lower bounds are not checked"
    exit
fi
install lower-bounds "$oldest" "${wheel}[score]" "$scratch/oldest.txt"
check verify --effort quick --strict
check verify --part task # at this effort Hypothesis takes part
check tasks score "$repository/examples/tasks.jsonl" "$repository/examples/generations.jsonl" \
    --allow-code-exec
