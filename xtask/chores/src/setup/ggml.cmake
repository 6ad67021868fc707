# Builds ggml alone, with the options that llama.cpp gives it.
cmake_minimum_required(VERSION 3.18)
project(ggml-for-etalon C CXX)

set(CMAKE_BUILD_TYPE Release)
set(CMAKE_INSTALL_LIBDIR lib)
set(CMAKE_INSTALL_RPATH "$ORIGIN")
set(BUILD_SHARED_LIBS ON CACHE BOOL "")
set(GGML_NATIVE ON CACHE BOOL "")
set(GGML_LLAMAFILE ON CACHE BOOL "")
set(GGML_ALL_WARNINGS OFF CACHE BOOL "")
add_subdirectory(ggml)

# Files, training, tensor parallelism and the registry are in no timed call, and are slow to optimise.
set_source_files_properties(
    ggml/src/gguf.cpp ggml/src/ggml-opt.cpp ggml/src/ggml-backend-meta.cpp ggml/src/ggml-backend-reg.cpp
    DIRECTORY ggml/src PROPERTIES COMPILE_OPTIONS -O0)
