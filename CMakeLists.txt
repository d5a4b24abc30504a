cmake_minimum_required(VERSION 3.24)
project(ortmetrics LANGUAGES CXX)

set(ORTMETRICS_CUDA "AUTO" CACHE STRING "Build the CUDA kernels: AUTO (when nvcc is found), ON or OFF")
set(ORTMETRICS_HEADERS "" CACHE PATH "An include folder with onnxruntime/ and hwy/; empty downloads one")
set(ORTMETRICS_SANITIZE "" CACHE STRING "Sanitizers for the host code, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/headers.cmake)
include(cmake/cuda.cmake)

file(GLOB host_sources CONFIGURE_DEPENDS custom_ops/*.cc custom_ops/ops/*.cc custom_ops/cpu/*.cc)
add_library(ortmetrics SHARED ${host_sources})
target_include_directories(ortmetrics PRIVATE custom_ops)
target_include_directories(ortmetrics SYSTEM PRIVATE ${onnxruntime_include} ${highway_include})
target_compile_definitions(ortmetrics PRIVATE ORT_API_MANUAL_INIT HWY_HEADER_ONLY)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_definitions(ortmetrics PRIVATE
    "HWY_DISABLED_TARGETS=(~(HWY_SSE2|HWY_AVX2|HWY_AVX3))" HWY_DISABLE_PCLMUL_AES)
else()
  target_compile_definitions(ortmetrics PRIVATE HWY_COMPILE_ONLY_STATIC)
endif()
# The kernels read floats as integers of the same width.
target_compile_options(ortmetrics PRIVATE
  $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -fno-strict-aliasing -fno-math-errno -fno-trapping-math>)
# A fused multiply-add would round the weights otherwise than Pillow does.
set_source_files_properties(custom_ops/cpu/resize.cc PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
set_target_properties(ortmetrics PROPERTIES CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
# nodelete: ONNX Runtime unloads a library with its last session, while threads may still refer to it.
target_link_options(ortmetrics PRIVATE
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/custom_ops/exports.map LINKER:-z,nodelete)

if(ORTMETRICS_SANITIZE)
  set(sanitize -fsanitize=${ORTMETRICS_SANITIZE} -fno-sanitize-recover=all)
  target_compile_options(ortmetrics PRIVATE $<$<COMPILE_LANGUAGE:CXX>:${sanitize} -O1 -g1>)
  target_link_options(ortmetrics PRIVATE ${sanitize})
endif()

if(cuda_enabled)
  file(GLOB cuda_sources CONFIGURE_DEPENDS custom_ops/cuda/*.cu)
  target_sources(ortmetrics PRIVATE ${cuda_sources})
  list(JOIN CMAKE_CUDA_ARCHITECTURES " " architectures)
  # Not for the kernels, which would be compiled again whenever it changed.
  set_property(SOURCE custom_ops/providers.cc custom_ops/register.cc custom_ops/ops/build_info.cc
    APPEND PROPERTY COMPILE_DEFINITIONS OM_CUDA_ARCHITECTURES="${architectures}")
  target_compile_options(ortmetrics PRIVATE
    $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr -Xfatbin=-compress-all>)
endif()

if(SKBUILD)
  install(TARGETS ortmetrics LIBRARY DESTINATION ortmetrics)
else()
  install(TARGETS ortmetrics)
endif()
