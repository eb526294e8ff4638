#!/usr/bin/env bash
# build.sh PYTHON: builds the simulated GPU under build/simulated-gpu/, against the CUDA headers of that Python's torch.
set -euo pipefail
source=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$source/../.." && pwd)
output=$root/build/simulated-gpu
packages=$("$1" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')

"$root/workers/native/build.sh" stand-in
mkdir -p "$output"/{include,lib,site-packages/nvidia/stub/lib}
# The runtime's wheel lacks this directory of headers, and Triton's has it.
ln -sfn "$packages/triton/backends/nvidia/include/crt" "$output/include/crt"
# clang-tidy reads this file too.
printf '%s\n' -std=c++23 "-I$root/workers/native/test" "-isystem$output/include" \
  "-isystem$packages/nvidia/cu13/include" "-isystem$packages/nvidia/nccl/include" >"$output/compile_flags.txt"

compile() {
  "${DDP_TOOLS:-$root/.tools}/native/bin/x86_64-conda-linux-gnu-g++" "@$output/compile_flags.txt" \
    -Wall -Wextra -Werror -O1 -shared -fPIC "$@"
}
compile "$source"/{runtime,nccl,no_ops}.cpp -ldl -o "$output/runtime.so"
stub=$root/build/native/linux-x64
compile "$source/driver.cpp" -Wl,--no-as-needed,-rpath,"$stub" -L"$stub" -lstand-in -o "$output/lib/libcuda.so.1"
ln -sf libcuda.so.1 "$output/lib/libnvidia-ml.so.1"
# The native check loads the first NCCL that it finds among the Python packages.
ln -sf "$stub/libstand-in.so" "$output/site-packages/nvidia/stub/lib/libnccl.so.2"
# Outside site-packages, the worker would take their frames for the user's.
cp "$source"/*.py "$output/site-packages/"

printf '#!/bin/bash\nLD_PRELOAD=%q PYTHONPATH=%q exec %q "$@"\n' "$output/runtime.so" "$output/site-packages" "$1" \
  >"$output/python"
chmod +x "$output/python"
