# Sourced by the other scripts. Everything here prints to stderr, since stdout may be an MCP client's.
root=$(CDPATH= cd -- "$(dirname -- "$0")/.." && pwd)
venv="$root/.venv"

# once NAME "FILES" COMMAND...: runs the command unless it last succeeded with the same files.
once() {
  stamp="$venv/.$1-installed"
  wanted=$(cd "$root" && cat $2 | cksum)
  shift 2
  if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
    "$@" >&2 </dev/null
    echo "$wanted" >"$stamp"
  fi
}

# install [dev]: makes .venv, with Codeweir in it as an editable install. `dev` adds every extra.
install() {
  if [ ! -x "$venv/bin/pip" ]; then
    for python in ${PYTHON:-python3 python3.14 python3.13 python3.12 python3.11} ""; do
      [ -n "$python" ] || { echo "Codeweir needs Python 3.11 to 3.14, but not 3.14.0. Install it, or name it in PYTHON." >&2; exit 1; }
      "$python" -c 'import sys; v = sys.version_info[:3]; sys.exit(v == (3, 14, 0) or not (3, 11) <= v < (3, 15))' 2>/dev/null && break
    done
    echo "Setting up $venv. This takes a minute or two, once." >&2
    "$python" -m venv "$venv" >&2
  fi
  once "codeweir${1:+-$1}" "pyproject.toml assets/package-lock.json assets/copies.toml assets/engine/*.*" \
    install_package "${1:-}"
}

# Left to itself, pip would build Codeweir first and install its dependencies afterwards. Each takes about as long.
install_package() {
  "$venv/bin/python" - "$root/pyproject.toml" $1 >"$venv/dependencies.txt" <<'PYTHON'
import sys, tomllib
with open(sys.argv[1], "rb") as file:
    project = tomllib.load(file)["project"]
extras = project["optional-dependencies"].values() if sys.argv[2:] else []
print(*project["dependencies"], *(need for extra in extras for need in extra if "codeweir" not in need), sep="\n")
PYTHON
  "$venv/bin/pip" install --quiet --requirement "$venv/dependencies.txt" &
  dependencies=$!
  # Ctrl-C does not reach a job in the background.
  trap 'kill "$dependencies" 2>/dev/null; exit 1' INT TERM
  built=0
  "$venv/bin/pip" install --quiet --no-deps --editable "$root" || built=$?
  wait "$dependencies"
  trap - INT TERM
  return "$built"
}
