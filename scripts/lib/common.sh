# shellcheck shell=bash
# The folders and messages that all scripts share.
# shellcheck disable=SC2034  # The variables are for the scripts that source this file.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=$(realpath -m "${NCCLTAP_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/nccltap}")
build=$(realpath -m "${NCCLTAP_BUILD:-$root/build}")
tools=$cache/venv/bin

# Absolute, so that it stays right in programs that run in another folder.
export NCCLTAP_CACHE=$cache
# With paths relative to the clone, so that clones share their objects.
export CCACHE_DIR=$cache/ccache CCACHE_BASEDIR=$root
# Packages are installed without bytecode. With this set, every import of PyTorch would compile it anew.
unset PYTHONDONTWRITEBYTECODE

note() {
  echo "$*" >&2
}

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

have() {
  command -v "$1" >/dev/null
}

# Prints the highest-numbered NAME-N on the PATH, or else NAME; fails if there is neither.
newest_program() {
  local name=$1 version
  for version in {30..14}; do
    if have "$name-$version"; then
      echo "$name-$version"
      return
    fi
  done
  have "$name" && echo "$name"
}

# configure FOLDER [CMAKE_OPTION...]
configure() {
  local folder=$1
  shift
  local options=(--log-level=WARNING)
  # A folder that was configured by hand keeps its generator, which CMake cannot change.
  if [[ ! -e $folder/CMakeCache.txt ]]; then
    options+=(-G Ninja)
    if have ccache; then
      options+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
    fi
  fi
  # Stages that run side by side may share a folder.
  mkdir -p "$folder"
  flock "$folder" cmake -S "$root" -B "$folder" "${options[@]}" "$@"
}

# compile FOLDER [BUILD_OPTION...]
compile() {
  local folder=$1
  shift
  # Without this, ccache passes over every file that uses a precompiled header.
  CCACHE_SLOPPINESS=pch_defines,time_macros \
    flock "$folder" cmake --build "$folder" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" "$@"
}
