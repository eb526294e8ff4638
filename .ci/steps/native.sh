#!/usr/bin/env bash
# Lints the native worker, compiles its CUDA code, and proves that dist/native matches the source.
# It also makes the builds that test/system/native-*.test.ts run: sanitized, arm64 and the stand-in driver.
set -euo pipefail
export DDP_TOOLS=${DDP_TOOLS:-$PWD/.tools}
clang=$DDP_TOOLS/clang

if [ ! -x "$clang/bin/clang-tidy" ]; then
  micromamba create --yes --quiet --prefix "$clang" --override-channels --channel conda-forge \
    clang-tools=22.1.0 clang-22=22.1.0
fi
if ! command -v qemu-aarch64 > /dev/null; then
  sudo=$([ "$(id -u)" = 0 ] || echo sudo)
  $sudo apt-get update -qq
  $sudo apt-get install -y -qq --no-install-recommends qemu-user
fi

"$clang/bin/clang-format" --dry-run --Werror workers/native/src/* workers/native/test/*
"$clang/bin/clang-format" --dry-run --Werror --style=file:workers/native/.clang-format test/simulated-gpu/*.{cpp,h}

workers/native/build.sh linux-x64 linux-arm64 sanitized stand-in
for platform in linux-x64 linux-arm64; do
  if ! cmp "build/native/$platform/ddp-native" "dist/native/$platform/ddp-native"; then
    echo "dist/native/$platform does not match the source. Run: workers/native/build.sh ship" >&2
    exit 1
  fi
done

# clang-tidy reads the pinned compiler's headers, so that it does not depend on the machine's.
toolchain=$DDP_TOOLS/native
# lint_cpp BUILD_DIRECTORY FILE...
lint_cpp() {
  printf '%s\n' "${@:2}" |
    xargs -P "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" -n 1 "$clang/bin/clang-tidy" --quiet -p "$1" \
      --config-file=workers/native/.clang-tidy --extra-arg=-Wno-c23-extensions \
      --extra-arg="--gcc-toolchain=$toolchain" --extra-arg="--sysroot=$toolchain/x86_64-conda-linux-gnu/sysroot"
}
lint_cpp build/native/linux-x64 workers/native/{src,test}/*.cpp
test/simulated-gpu/build.sh "$DDP_TOOLS/python/bin/python"
lint_cpp build/simulated-gpu test/simulated-gpu/*.cpp
