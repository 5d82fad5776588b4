#!/bin/sh
# Makes a virtual environment at $1 with a Python that TensorFlow 2.15 supports.
set -eu
[ -x "$1/bin/pip" ] && exit 0

supported='import sys, ensurepip; sys.exit(sys.version_info[:2] not in [(3, 10), (3, 11)])'
for python in ${PYTHON:-} python3 python3.11 python3.10 \
    "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.1[10]*/bin/python; do
    if "$python" -c "$supported" 2>/dev/null; then
        exec "$python" -m venv "$1"
    fi
done

echo "TensorFlow 2.15 needs Python 3.10 or 3.11. Getting 3.11 through uv." >&2
if command -v uv >/dev/null; then
    exec uv venv --seed --python 3.11 "$1"
fi
if ! python3 -m venv .venv-uv; then
    echo "Install uv (https://docs.astral.sh/uv/) or python3-venv, then try again." >&2
    exit 1
fi
.venv-uv/bin/pip install -q uv
exec .venv-uv/bin/uv venv --seed --python 3.11 "$1"
