cmake_minimum_required(VERSION 3.19)
project(sorting C CXX)

# Or give the folder as -DTRUECYCLES_INCLUDE=...
if(NOT TRUECYCLES_INCLUDE)
  execute_process(
    COMMAND python3 -c "import truecycles; print(truecycles.get_include())"
    OUTPUT_VARIABLE TRUECYCLES_INCLUDE OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()

add_executable(sorting sorting.cpp "${TRUECYCLES_INCLUDE}/truecycles_main.c")
target_include_directories(sorting PRIVATE "${TRUECYCLES_INCLUDE}")
