# The steps of .ci/run.
headers=$PWD/build/editable/headers/include
cpu_library=$PWD/build/cpu/libortmetrics.so

# Installs Debian's package, the second argument, unless the program is there.
require() {
  command -v "$1" >/dev/null || { apt-get update -qq && apt-get install -y -qq "$2"; }
}

op_tests() {
  python -m pytest -q --numprocesses 2 -k "not cuda" tests/ops "$@"
}

# The sweeps over shapes test the kernels alone, which no runtime changes.
binding_tests() {
  op_tests --ignore-glob '*_shapes.py' "$@"
}

# Runs a command with another ONNX Runtime wheel ahead of the installed one.
with_runtime() {
  local folder=$PWD/build/runtimes/$1
  [ -d "$folder" ] || python -m pip install --quiet --no-deps --target "$folder" "$1"
  PYTHONPATH=$folder "${@:2}"
}

python_lint() {
  ruff check .
  ruff format --check .
  mypy
  lint-imports
}

cpu_only_wheel() {
  rm -rf build/wheel
  ORTMETRICS_CUDA=OFF ORTMETRICS_HEADERS=$headers \
    python -m pip wheel --quiet --no-deps --wheel-dir build/wheel -Cbuild-dir=build/cpu .
  [ "$(nm -D --defined-only --format=just-symbols "$cpu_library")" = RegisterCustomOps ]
  ORTMETRICS_LIBRARY=$cpu_library with_runtime onnxruntime binding_tests tests/metrics
}

# Installs the wheel, with every extra, into a new environment. Further arguments go to pip.
environment() {
  python -m venv --clear --without-pip "build/$1"
  python -m pip --python "build/$1" install --quiet --no-compile --group test "${@:2}" \
    "$(echo build/wheel/*.whl)[text,images,html,extensions,ray]"
}

package_tests() {
  "build/$1/bin/python" -m pytest -q --numprocesses 2 -k "not cuda" --ignore tests/ops "${@:2}"
}

# With the libraries that make users' models, and the older tokenizers that transformers brings.
producers() {
  environment producers --group producers
  # A library that fails to import would only make its tests skip.
  build/producers/bin/python -c "import catboost, datasets, lightgbm, onnxmltools, timm, transformers, xgboost"
  # What is left out uses none of them.
  package_tests producers --ignore tests/results --ignore tests/metrics --ignore tests/graph --ignore tests/cli
}

lowest_versions() {
  python .ci/lowest_versions.py >build/lowest.txt
  environment lowest --constraint build/lowest.txt
  package_tests lowest --ignore tests/producers
}

cpp_lint() {
  find custom_ops examples -regex '.*\.\(h\|cc\|cu\|cuh\)' -print0 | xargs -0 clang-format --dry-run --Werror
  find custom_ops -name '*.cc' -print0 | xargs -0 -n 1 -P 2 clang-tidy --quiet -p build/cpu
  clang-tidy --quiet examples/run_grafted.cc -- -std=c++17 -isystem "$headers/onnxruntime/core/session"
}

cpp_example() {
  local runtime
  runtime=$(echo "$PWD"/build/runtimes/onnxruntime/onnxruntime/capi/libonnxruntime.so.*)
  ln -sf "$runtime" build/libonnxruntime.so.1
  c++ -std=c++17 -I "$headers/onnxruntime/core/session" examples/run_grafted.cc "$runtime" -o build/run_grafted
  LD_LIBRARY_PATH=build build/run_grafted "$cpu_library" build/digits-with-metrics.onnx | grep -x "top1: 1/2"
}

# All on the one binary that scripts/test built.
other_runtimes() {
  for runtime in onnxruntime onnxruntime==1.20.1 onnxruntime-gpu==1.20.2; do
    with_runtime "$runtime" binding_tests
  done
  with_runtime onnxruntime-openvino python -m pytest -q tests/runtime/test_providers.py
  { with_runtime onnxruntime==1.19.2 ortmetrics info 2>&1 || true; } | grep "needs ONNX Runtime 1.20 or later"
}

# Each SIMD target takes minutes on one core, so only AVX2 compiles, in the other steps' idle time.
start_sanitized_build() {
  cmake -S . -B build/sanitized -G Ninja -DORTMETRICS_CUDA=OFF -DORTMETRICS_HEADERS="$headers" \
    -DORTMETRICS_SANITIZE=address,undefined -DCMAKE_CXX_FLAGS="-march=x86-64-v3 -DHWY_COMPILE_ONLY_STATIC"
  nice -n 19 ninja -C build/sanitized >build/sanitized.log 2>&1 &
  sanitized_build=$!
  trap 'kill "$sanitized_build" 2>/dev/null || true' EXIT
}

sanitizers() {
  wait "$sanitized_build" || { cat build/sanitized.log && false; }
  trap - EXIT
  # Python itself leaks at exit, and a memory cap leaves no room for shadow memory.
  ORTMETRICS_LIBRARY=$PWD/build/sanitized/libortmetrics.so ASAN_OPTIONS=detect_leaks=0 \
    LD_PRELOAD="$(c++ -print-file-name=libasan.so) $(c++ -print-file-name=libstdc++.so)" \
    op_tests -k "not cuda and not baseline and not memory_cap and not portable and not reference"
}

aarch64() {
  require aarch64-linux-gnu-g++ g++-aarch64-linux-gnu
  cmake -S . -B build/aarch64 -G Ninja -DORTMETRICS_CUDA=OFF -DORTMETRICS_HEADERS="$headers" \
    -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++
  cmake --build build/aarch64
}
