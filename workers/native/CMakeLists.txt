# build.sh drives this with the pinned toolchain. The host code is plain C++: it reads the CUDA and NCCL headers,
# links neither library, and embeds the compiled kernels.
cmake_minimum_required(VERSION 4.4)
project(ddp_native CXX)

set(DDP_TOOLCHAIN "" CACHE PATH "The environment of toolchain.txt")
set(DDP_CUDA_TOOLCHAIN "" CACHE PATH "The environment of cuda-toolchain.txt")
option(DDP_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wshadow -Werror)
add_compile_definitions(JSON_NO_IO)
include_directories(src)
include_directories(SYSTEM ${DDP_TOOLCHAIN}/include ${DDP_CUDA_TOOLCHAIN}/include
                    ${DDP_CUDA_TOOLCHAIN}/targets/x86_64-linux/include)

# A driver compiles PTX only if it is as new as the toolkit, so each generation gets its own machine code.
# Code for 8.0 also runs on 8.7, 10.0 on 10.3, and 12.0 on 12.1. The image is not compressed, so any driver can read it.
set(architectures -gencode=arch=compute_75,code=compute_75)
foreach(number 60 70 75 80 86 89 90 100 120)
  list(APPEND architectures -gencode=arch=compute_${number},code=sm_${number})
endforeach()
add_custom_command(
  OUTPUT ${CMAKE_BINARY_DIR}/kernels.fatbin
  COMMAND ${DDP_CUDA_TOOLCHAIN}/bin/nvcc -ccbin ${DDP_CUDA_TOOLCHAIN}/bin/x86_64-conda-linux-gnu-g++ -std=c++20
          -fatbin --no-compress -Werror all-warnings -Wno-deprecated-gpu-targets ${architectures} kernels.cu
          -o ${CMAKE_BINARY_DIR}/kernels.fatbin
  WORKING_DIRECTORY ${CMAKE_SOURCE_DIR}/src
  DEPENDS src/kernels.cu src/elements.h)
set_source_files_properties(src/gpu_device.cpp PROPERTIES OBJECT_DEPENDS ${CMAKE_BINARY_DIR}/kernels.fatbin
                            COMPILE_OPTIONS --embed-dir=${CMAKE_BINARY_DIR})

add_executable(ddp-native
  src/bandwidth.cpp src/communication.cpp src/communicator.cpp src/gpu_device.cpp src/host_device.cpp
  src/host_nccl.cpp src/load_nccl.cpp src/main.cpp src/probe.cpp src/protocol.cpp src/rank.cpp src/reference.cpp
  src/step.cpp src/supervisor.cpp src/team.cpp)
target_link_libraries(ddp-native dl pthread)
if(DDP_SANITIZE)
  target_compile_options(ddp-native PRIVATE -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_link_options(ddp-native PRIVATE -fsanitize=address,undefined)
else()
  # builtin.specs leaves out the run path of the toolchain's folder, which would differ from machine to machine.
  target_compile_options(ddp-native PRIVATE -O2 -DNDEBUG -ffunction-sections -fdata-sections -fstack-protector-strong)
  target_link_options(ddp-native PRIVATE -specs=builtin.specs -s -static-libstdc++ -static-libgcc
                      -Wl,--gc-sections,--exclude-libs,ALL,-z,relro,-z,now)
endif()

add_library(stand-in SHARED EXCLUDE_FROM_ALL
  test/stand_in_cuda.cpp test/stand_in_nccl.cpp src/host_nccl.cpp src/team.cpp)
target_compile_options(stand-in PRIVATE -O1)
target_link_libraries(stand-in pthread)
