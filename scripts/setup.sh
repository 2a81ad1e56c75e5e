# Set-up steps for the scripts beside this file, which source it. Each step is skipped while its inputs are unchanged.

ROOT=$(cd "$(dirname "$0")/.." && pwd)
VENV=$ROOT/.venv
PEERS=$ROOT/.peers

# find_python MINOR: print an interpreter of at least 3.MINOR, from PATH or pyenv.
find_python() {
    for candidate in python3 python python3.11 python3.12 python3.13 python3.14 \
        "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.*/bin/python "$PEERS/python/bin/python"; do
        "$candidate" -c "import sys; assert sys.version_info >= (3, $1); print(sys.executable)" 2>/dev/null && return
    done
    return 1
}

# once STAMP WHAT STEP: run STEP unless it has succeeded with this checkout's present requirements.
once() {
    inputs=$(cd "$ROOT" && { pwd; cat pyproject.toml constraints.txt tests/peers/*.txt scripts/setup.sh; } | cksum)
    [ "$(cat "$1" 2>/dev/null)" = "$inputs" ] && return
    echo "Installing $2..." >&2
    "$3" >&2
    echo "$inputs" >"$1"
}

make_venv() {
    [ -x "$VENV/bin/pip" ] && return
    python=$(find_python 11) || { echo "Dragoman needs Python 3.11 or newer, and none was found on PATH." >&2; exit 1; }
    "$python" -m venv "$VENV"
}

# pip_install ENVIRONMENT ARGUMENT...
pip_install() {
    environment=$1
    shift
    (cd "$ROOT" && "$VENV/bin/python" -m pip --python "$environment/bin/python" install --quiet --disable-pip-version-check "$@")
}

install_product() {
    pip_install "$VENV" --editable .
}

install_dev() {
    pip_install "$VENV" --editable ".[dev]" --constraint constraints.txt
}

install_a2a03() {
    "$VENV/bin/python" -m venv --without-pip "$PEERS/a2a03"
    pip_install "$PEERS/a2a03" --requirement tests/peers/requirements-a2a03.txt
}

install_novaos() {
    "$novaos_python" -m venv --without-pip "$PEERS/novaos"
    pip_install "$PEERS/novaos" novaos-agent-sdk starlette uvicorn --constraint constraints.txt
}

install_node() {
    mkdir -p "$PEERS/node"
    npm install --prefix "$PEERS/node" --no-package-lock --ignore-scripts --no-audit --no-fund --loglevel error \
        @a2a-js/sdk@1.3.0 @bufbuild/protobuf@2 @grpc/grpc-js@1
}

set_up_product() {
    make_venv
    once "$VENV/.product-installed" "Dragoman in .venv" install_product
}

set_up_dev() {
    make_venv
    once "$VENV/.dev-installed" "Dragoman and the test tools in .venv" install_dev
}

set_up_peers() {
    once "$PEERS/a2a03/.installed" "a2a-sdk 0.3 in .peers/a2a03" install_a2a03
    if [ -x "$PEERS/novaos/bin/python" ]; then
        novaos_python=$(readlink -f "$PEERS/novaos/bin/python")
    else
        novaos_python=$(find_python 12) || echo "No Python 3.12 or newer: the NovaOS tests will skip." >&2
    fi
    if [ -n "$novaos_python" ]; then
        once "$PEERS/novaos/.installed" "the NovaOS SDK in .peers/novaos" install_novaos
    fi
    if command -v npm >/dev/null; then
        once "$PEERS/node/.installed" "the A2A JavaScript SDK in .peers/node" install_node
    else
        echo "No Node: the JavaScript client's tests will skip." >&2
    fi
}
