#!/usr/bin/env bash
# Builds the native worker under build/native/, on linux-x64 with micromamba. The same source gives the same bytes.
#   build.sh [linux-x64] [linux-arm64] [sanitized] [stand-in]    the named builds
#   build.sh ship                                                both Linux builds, copied into dist/native/
set -euo pipefail
source=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$source/../.." && pwd)
toolchain=${DDP_TOOLS:-$root/.tools}/native
# nvcc 12.9 accepts no GCC after 14, so the kernels have a toolchain of their own.
cuda_toolchain=${DDP_TOOLS:-$root/.tools}/cuda

# install_toolchain PREFIX PACKAGE_LIST
install_toolchain() {
  cmp -s "$source/$2" "$1/$2" && return
  rm -rf "$1" "$root/build/native"
  micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge --file "$source/$2"
  cp "$source/$2" "$1/"
}
install_toolchain "$toolchain" toolchain.txt
install_toolchain "$cuda_toolchain" cuda-toolchain.txt
export PATH=$toolchain/bin:$PATH
unset CXXFLAGS LDFLAGS CPATH CPLUS_INCLUDE_PATH LIBRARY_PATH NVCC_PREPEND_FLAGS NVCC_APPEND_FLAGS

# build DIRECTORY PROCESSOR TARGET [CMAKE OPTION...]
build() {
  cmake -S "$source" -B "$root/build/native/$1" -G Ninja --log-level=WARNING \
    -DDDP_TOOLCHAIN="$toolchain" -DDDP_CUDA_TOOLCHAIN="$cuda_toolchain" \
    -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_BUILD_TYPE= -DCMAKE_CXX_COMPILER="$toolchain/bin/$2-conda-linux-gnu-g++" "${@:4}"
  cmake --build "$root/build/native/$1" --target "$3" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
}

for name in "${@:-linux-x64}"; do
  case $name in
    linux-x64) build linux-x64 x86_64 ddp-native ;;
    linux-arm64) build linux-arm64 aarch64 ddp-native ;;
    sanitized) build sanitized x86_64 ddp-native -DDDP_SANITIZE=ON ;;
    stand-in)
      build linux-x64 x86_64 stand-in
      mkdir -p "$root/build/native/stand-in"
      ln -sf ../linux-x64/libstand-in.so "$root/build/native/stand-in/libcuda.so.1"
      ln -sf ../linux-x64/libstand-in.so "$root/build/native/stand-in/nccl.so"
      ;;
    ship)
      "$0" linux-x64 linux-arm64
      for platform in linux-x64 linux-arm64; do
        install -D "$root/build/native/$platform/ddp-native" "$root/dist/native/$platform/ddp-native"
      done
      ;;
    *)
      echo "There is no build named $name." >&2
      exit 2
      ;;
  esac
done
