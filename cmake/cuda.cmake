# Sets cuda_enabled, and enables the language with the architectures to build for.
set(cuda_enabled ${ORTMETRICS_CUDA})
if(ORTMETRICS_CUDA STREQUAL "AUTO")
  include(CheckLanguage)
  check_language(CUDA)
  set(cuda_enabled ${CMAKE_CUDA_COMPILER})
endif()
if(NOT cuda_enabled)
  message(STATUS "Building the CPU kernels only")
  return()
endif()

set(architectures_given "${CMAKE_CUDA_ARCHITECTURES}$ENV{CUDAARCHS}")
enable_language(CUDA)
if(NOT architectures_given)
  # Machine code runs on later minor versions, so 7.5 and each later x.0 cover every GPU.
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known
    COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "(75|[89]0|1[0-9]0)\n" majors "${known}")
  list(TRANSFORM majors STRIP)
  list(SORT majors COMPARE NATURAL)
  list(POP_BACK majors newest)
  list(TRANSFORM majors APPEND -real)
  set(CMAKE_CUDA_ARCHITECTURES ${majors} ${newest} CACHE STRING "" FORCE)  # the newest adds PTX
endif()
