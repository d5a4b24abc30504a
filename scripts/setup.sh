# Sourced by the other scripts. Makes .venv, and builds and installs the package into it.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export PATH="$root/.venv/bin:$PATH" PIP_DISABLE_PIP_VERSION_CHECK=1

install_group() {
  python -m pip install --quiet --group "$root/pyproject.toml:$1"
}

if [ ! -f "$root/.venv/ready" ]; then
  "${PYTHON:-python3}" -c 'import sys; sys.exit("ortmetrics needs Python 3.11 or later" if sys.version_info < (3, 11) else 0)'
  "${PYTHON:-python3}" -m venv "$root/.venv"
  python -m pip install --quiet "pip>=25.1"  # for dependency groups
  touch "$root/.venv/ready"
fi

# One CUDA architecture is enough here, and several times quicker to build than all of them.
if [ -z "${CUDAARCHS:-}" ]; then
  if nvidia-smi -L >/dev/null 2>&1; then export CUDAARCHS=native; else export CUDAARCHS=75; fi
fi

if [ ! -f "$root/.venv/built" ] ||
  [ -n "$(find "$root"/{custom_ops,cmake,CMakeLists.txt,pyproject.toml} -newer "$root/.venv/built")" ]; then
  echo "Building ortmetrics, which takes a few minutes the first time" >&2
  python -m pip install --quiet --editable "$root[text,images,html]" -Cbuild-dir="$root/build/editable"
  touch "$root/.venv/built"
fi
