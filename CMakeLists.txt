cmake_minimum_required(VERSION 3.21)
project(kmeans_fast LANGUAGES C)

option(SANITIZE "Build with AddressSanitizer and UBSan" OFF)
set(KERNEL_OUTPUT "${CMAKE_BINARY_DIR}/lib" CACHE PATH "The directory of the compiled package")
set(INSTRUCTION_SETS "" CACHE STRING "The instruction sets to build; empty for all")

if(CMAKE_C_COMPILER_ID STREQUAL "MSVC")
  message(FATAL_ERROR
    "kmeans_fast uses vector extensions that MSVC lacks. Add \"C++ Clang tools for Windows\" in "
    "the Visual Studio Installer, and either unset CMAKE_GENERATOR or set CC=clang-cl.")
endif()
include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" TARGET_IS_X86)
check_symbol_exists(__aarch64__ "" TARGET_IS_ARM)
if(NOT TARGET_IS_X86 AND NOT TARGET_IS_ARM)
  message(FATAL_ERROR "kmeans_fast builds for x86-64 or for 64-bit Arm, one at a time.")
endif()

if(APPLE)  # Homebrew installs OpenMP outside the search path
  list(APPEND CMAKE_PREFIX_PATH /opt/homebrew/opt/libomp /usr/local/opt/libomp)
elseif(MSVC)  # clang-cl's own runtime, since Visual Studio's libomp may not be redistributed
  cmake_path(GET CMAKE_C_COMPILER PARENT_PATH COMPILER_DIRECTORY)
  set(OpenMP_ROOT "${COMPILER_DIRECTORY}/..")
endif()
find_package(OpenMP COMPONENTS C)
if(NOT OpenMP_C_FOUND)
  message(FATAL_ERROR
    "kmeans_fast needs OpenMP, and ${CMAKE_C_COMPILER} has none. Install it and build again:\n"
    "  macOS: brew install libomp\n"
    "  Debian or Ubuntu with Clang: apt install libomp-dev\n"
    "If it is in an nonstandard directory, set OpenMP_ROOT to that. CC chooses another compiler.")
endif()
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)

# The compiled modules form a package of their own, so that the checkout's kmeans_fast/ directory,
# which shadows the installed one, still finds them.
set(PACKAGE _kmeans_fast)
set(STUBS src/stubs/${PACKAGE})

# Cython resolves `cimport` by path, so it reads a copy of src/ that has the package's name.
set(CYTHON_ROOT ${CMAKE_BINARY_DIR}/cython)
file(GLOB_RECURSE SOURCES CONFIGURE_DEPENDS RELATIVE ${CMAKE_SOURCE_DIR}/src src/*.pyx src/*.pxd)
foreach(source ${SOURCES})
  configure_file(src/${source} ${CYTHON_ROOT}/${PACKAGE}/${source} COPYONLY)
endforeach()
list(FILTER SOURCES INCLUDE REGEX "[.]pyx$")
list(TRANSFORM SOURCES REPLACE "[.]pyx$" "" OUTPUT_VARIABLE KERNELS)
list(FILTER KERNELS INCLUDE REGEX "^kernels/")

# Translate src/<source>.pyx to C, once for all instruction sets: see src/runtime/module.h.
function(cythonize source module)
  string(REPLACE / . module ${PACKAGE}/${module})
  string(REPLACE / _ target cythonize/${source})
  set(stem ${CYTHON_ROOT}/${PACKAGE}/${source})
  add_custom_command(
    OUTPUT ${stem}.c
    COMMAND Python::Interpreter -m cython -3 --depfile --module-name ${module} -I ${CYTHON_ROOT}
            -X boundscheck=False,wraparound=False,cdivision=True,auto_pickle=False,binding=False
            ${stem}.pyx -o ${stem}.c
    DEPENDS ${stem}.pyx
    DEPFILE ${stem}.c.dep
    VERBATIM)
  add_custom_target(${target} DEPENDS ${stem}.c)
endfunction()

# Compile src/<source>.pyx to the extension module at the path `module`, with the flags in ARGN.
function(add_module source module)
  string(REPLACE / _ target ${module})
  string(REPLACE / _ cythonize_target cythonize/${source})
  set(path ${PACKAGE}/${module})
  cmake_path(GET path FILENAME name)
  cmake_path(GET path PARENT_PATH directory)
  python_add_library(${target} MODULE WITH_SOABI ${CYTHON_ROOT}/${PACKAGE}/${source}.c)
  add_dependencies(${target} ${cythonize_target})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${KERNEL_OUTPUT}/${directory}
    ARCHIVE_OUTPUT_DIRECTORY ${target})  # on Windows, modules of one name would share a .lib
  target_include_directories(${target} PRIVATE src)
  target_link_libraries(${target} PRIVATE Python::NumPy)
  # No contraction: exact distances must round identically on every instruction set.
  set(flags -Wall -ffp-contract=off -fno-math-errno -fno-strict-aliasing ${ARGN})
  if(MSVC)  # clang-cl
    list(TRANSFORM flags PREPEND /clang:)
  endif()
  target_compile_options(${target} PRIVATE ${flags})
  # The tiles stay in registers only if their loops are unrolled.
  target_compile_options(${target} PRIVATE
    $<$<C_COMPILER_ID:GNU>:--param=max-completely-peeled-insns=600>)
  if(SANITIZE)
    target_compile_definitions(${target} PRIVATE EXACT_ALLOCATION=1)
    target_compile_options(${target} PRIVATE
      -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all)
    target_link_options(${target} PRIVATE -fsanitize=address,undefined)
  endif()
  install(TARGETS ${target} DESTINATION ${directory})
endfunction()

# Build src/kernels/ as the package ${PACKAGE}.<instruction_set>, with the flags in ARGN.
function(add_kernels instruction_set)
  if(INSTRUCTION_SETS AND NOT instruction_set IN_LIST INSTRUCTION_SETS)
    return()
  endif()
  foreach(source ${KERNELS})
    string(REGEX REPLACE "^kernels/(.*)" "${instruction_set}/\\1" module ${source})
    add_module(${source} ${module} -DINSTRUCTION_SET=${instruction_set} ${ARGN})
  endforeach()
  set(directory ${PACKAGE}/${instruction_set})
  configure_file(src/kernels/__init__.py ${KERNEL_OUTPUT}/${directory}/__init__.py COPYONLY)
  install(FILES src/kernels/__init__.py DESTINATION ${directory})
  install(FILES ${STUBS}/kernels.pyi DESTINATION ${directory} RENAME __init__.pyi)
endfunction()

foreach(module cpu bus_errors)
  cythonize(runtime/${module} ${module})
  add_module(runtime/${module} ${module})
endforeach()
foreach(source runtime/memory runtime/parallel)
  cythonize(${source} ${source})
  add_module(${source} ${source})
endforeach()
target_link_libraries(cpu PRIVATE OpenMP::OpenMP_C)
target_link_libraries(runtime_parallel PRIVATE OpenMP::OpenMP_C)
install(FILES ${STUBS}/cpu.pyi ${STUBS}/bus_errors.pyi kmeans_fast/py.typed DESTINATION ${PACKAGE})
if(MSVC)  # Python searches for a DLL in the module's directory, and not on PATH
  install(FILES "${COMPILER_DIRECTORY}/libomp.dll" DESTINATION ${PACKAGE})
  install(FILES "${COMPILER_DIRECTORY}/libomp.dll" DESTINATION ${PACKAGE}/runtime)
endif()

foreach(source ${KERNELS})
  cythonize(${source} ${source})
endforeach()
if(TARGET_IS_ARM)
  add_kernels(neon)
  add_kernels(neon_dot -march=armv8.2-a+dotprod)
else()
  set(AVX2_FLAGS -mavx2 -mfma -mbmi -mbmi2 -mpopcnt)
  add_kernels(baseline)
  add_kernels(avx2 ${AVX2_FLAGS})
  add_kernels(avx512 ${AVX2_FLAGS} -mavx512f -mavx512dq -mavx512bw -mavx512vl -mavx512vnni)
endif()
