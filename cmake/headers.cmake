# Sets onnxruntime_include and highway_include, downloading the headers unless a copy is named.
set(headers ${ORTMETRICS_HEADERS})
if(NOT headers)
  set(headers ${PROJECT_BINARY_DIR}/headers/include)
  if(NOT EXISTS ${headers}/hwy/highway.h)
    find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
    set(python ${Python_EXECUTABLE})
    if(NOT SKBUILD)  # a package build already has py-rattler
      set(python ${PROJECT_BINARY_DIR}/fetch-env/bin/python)
      execute_process(COMMAND ${Python_EXECUTABLE} -m venv ${PROJECT_BINARY_DIR}/fetch-env
        COMMAND_ERROR_IS_FATAL ANY)
      execute_process(COMMAND ${python} -m pip install --quiet py-rattler COMMAND_ERROR_IS_FATAL ANY)
    endif()
    execute_process(
      COMMAND ${python} ${CMAKE_CURRENT_LIST_DIR}/fetch_headers.py ${PROJECT_BINARY_DIR}/headers
      RESULT_VARIABLE failed)
    if(failed)
      message(FATAL_ERROR "Could not download the headers. To build offline, set ORTMETRICS_HEADERS.")
    endif()
  endif()
endif()

find_path(onnxruntime_include onnxruntime_cxx_api.h REQUIRED NO_CACHE NO_DEFAULT_PATH
  NO_CMAKE_FIND_ROOT_PATH PATHS ${headers} PATH_SUFFIXES onnxruntime onnxruntime/core/session)
find_path(highway_include hwy/highway.h REQUIRED NO_CACHE NO_DEFAULT_PATH
  NO_CMAKE_FIND_ROOT_PATH PATHS ${headers})
