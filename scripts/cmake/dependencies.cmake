find_package(Threads REQUIRED)

# Without this, an unfit compiler would fail only minutes into the build.
include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_LINK_OPTIONS -static-libstdc++)
check_cxx_source_compiles("#include <bit>
  #include <ranges>
  #include <string>
  int main() { return std::bit_cast<int>(std::stof(\"0\")); }" FMHA_COMPILER_FITS)
unset(CMAKE_REQUIRED_LINK_OPTIONS)
if(NOT FMHA_COMPILER_FITS)
  unset(FMHA_COMPILER_FITS CACHE)
  message(FATAL_ERROR "${CMAKE_CXX_COMPILER} lacks C++20 or the static C++ library. Install g++ 12 or later (on Fedora "
    "and RHEL, libstdc++-static too), and set CXX to it.")
endif()

# Sets `headers` to the include folder of a library's pinned release, for a system that lacks PACKAGE.
# FetchContent would retry for over a minute where there is no network, and then not say what to install.
set(FMHA_GITHUB_URL https://github.com CACHE STRING "Where to download the libraries that the system lacks")
function(fmha_download package repository tag sha256)
  set(url ${FMHA_GITHUB_URL}/${repository}/archive/${tag}.tar.gz)
  set(folder ${PROJECT_BINARY_DIR}/downloads/${package}-${tag})
  if(NOT EXISTS ${folder})
    message(STATUS "${package} is not installed: downloading ${url}")
    file(DOWNLOAD ${url} ${folder}.tar.gz STATUS status INACTIVITY_TIMEOUT 20)
    list(POP_FRONT status failed why)
    if(NOT failed)
      file(SHA256 ${folder}.tar.gz found)
      set(why "its SHA-256 is ${found}, and must be ${sha256}")
    endif()
    if(failed OR NOT found STREQUAL sha256)
      message(FATAL_ERROR "${package} is not installed, and downloading ${url} failed: ${why}. Install the development "
        "packages of CLI11, fmt, nlohmann/json and RapidJSON. On Debian and Ubuntu:\n"
        "  apt install libcli11-dev libfmt-dev nlohmann-json3-dev rapidjson-dev")
    endif()
    file(ARCHIVE_EXTRACT INPUT ${folder}.tar.gz DESTINATION ${folder}.part)
    file(GLOB top ${folder}.part/*)
    file(RENAME ${top} ${folder})
  endif()
  set(headers ${folder}/include PARENT_SCOPE)
endfunction()

function(fmha_header_library target headers)
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${headers})
endfunction()

# Only with GCC does core hold fmt's compiled half, and a wheel must not need the system's libfmt.so.
if(NOT SKBUILD OR CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  find_package(fmt QUIET)
endif()
if(NOT fmt_FOUND)
  set(fmt_VERSION 11.2.0)
  fmha_download(fmt fmtlib/fmt ${fmt_VERSION} bc23066d87ab3168f27cef3e97d545fa63314f5c79df5ea444d41d56f962c6af)
  add_library(fmt STATIC EXCLUDE_FROM_ALL ${headers}/../src/format.cc)
  target_include_directories(fmt SYSTEM PUBLIC ${headers})
  add_library(fmt::fmt ALIAS fmt)
endif()

find_package(nlohmann_json QUIET)
if(NOT nlohmann_json_FOUND)
  fmha_download(nlohmann_json nlohmann/json v3.11.3 0d8ef5af7f9794e3263480193c491549b2ba6cc74bb018906202ada498a79406)
  fmha_header_library(nlohmann_json::nlohmann_json ${headers})
endif()

find_package(CLI11 QUIET)
if(NOT CLI11_FOUND)
  fmha_download(CLI11 CLIUtils/CLI11 v2.5.0 17e02b4cddc2fa348e5dbdbb582c59a3486fa2b2433e70a0c3bacb871334fd55)
  fmha_header_library(CLI11::CLI11 ${headers})
endif()

find_path(FMHA_RAPIDJSON_INCLUDE_DIR rapidjson/encodedstream.h)
if(NOT FMHA_RAPIDJSON_INCLUDE_DIR)
  fmha_download(RapidJSON Tencent/rapidjson v1.1.0 bf7ced29704a1e696fbccf2a2b4ea068e7774fa37f6d7dd4039d0787f8bed98e)
  set(FMHA_RAPIDJSON_INCLUDE_DIR ${headers})
endif()

# Only the CUDA headers are needed to build: the driver, NVRTC, NVML and cuDNN are loaded at run time.
set(FMHA_DEPS_DIR "${PROJECT_SOURCE_DIR}/.deps" CACHE PATH "Where the set-up script unpacked NVIDIA's packages")
find_path(FMHA_CUDA_INCLUDE_DIR nvrtc.h
  HINTS ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT ENV CUDA_HOME ENV CUDA_PATH ${FMHA_DEPS_DIR}/nvidia/cu13 /usr/local/cuda
  PATH_SUFFIXES include)
if(NOT FMHA_CUDA_INCLUDE_DIR OR NOT EXISTS "${FMHA_CUDA_INCLUDE_DIR}/cuda.h")
  message(FATAL_ERROR "cuda.h and nvrtc.h were not found. Run scripts/setup.sh, or pass -DCUDAToolkit_ROOT=DIR.")
endif()
if(NOT SKBUILD)
  get_filename_component(FMHA_CUDA_ROOT "${FMHA_CUDA_INCLUDE_DIR}" DIRECTORY)
endif()
add_library(fmha_cuda_headers INTERFACE)
target_include_directories(fmha_cuda_headers SYSTEM INTERFACE ${FMHA_CUDA_INCLUDE_DIR})
