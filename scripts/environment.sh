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

# install [EXTRAS]: makes .venv, with Codeweir in it as an editable install.
install() {
  if [ ! -x "$venv/bin/pip" ]; then
    for python in ${PYTHON:-python3 python3.14 python3.13 python3.12 python3.11} ""; do
      [ -n "$python" ] || { echo "Codeweir needs Python 3.11 to 3.14. Install it, or name it in PYTHON." >&2; exit 1; }
      "$python" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' 2>/dev/null && break
    done
    echo "Setting up $venv. This takes a minute or two, once." >&2
    "$python" -m venv "$venv" >&2
  fi
  once "codeweir${1:+-$1}" "pyproject.toml assets/package-lock.json assets/copies.toml assets/engine/*.*" \
    "$venv/bin/pip" install --quiet --editable "$root${1:+[$1]}"
}
