# Sourced by the launchers. `prepare FOLDER PIP_ARGUMENTS...` installs once, and again when the requirements change.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

prepare() {
    local venv=$1 stamp
    shift
    [ -f "$venv/managed" ] && return  # by setup-jetson, perhaps with no network
    stamp=$(echo "$@" | cat - "$root/pyproject.toml" "$root/setup.py" | cksum)
    [ -f "$venv/installed" ] && [ "$(cat "$venv/installed")" = "$stamp" ] && return
    echo "Installing into $venv; this is done once." >&2
    "${PYTHON:-python3}" -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet "$@" >&2
    echo "$stamp" >"$venv/installed"
}
