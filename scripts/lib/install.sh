# shellcheck shell=bash
# Ways to install things, each of which does nothing where the thing is already there.
# shellcheck disable=SC2154  # $root and $cache come from common.sh.

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif have sudo; then
    sudo "$@"
  else
    die "needs root or sudo to run: $*"
  fi
}

# Parts are set up side by side, and apt gives up where another holds its lists.
alone_with_apt() {
  mkdir -p "$cache"
  (
    flock 9
    as_root env DEBIAN_FRONTEND=noninteractive "$@"
  ) 9>"$cache/apt.lock"
}

apt_installed() {
  [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

apt_refresh() {
  have apt-get || die "installs packages only on Debian and Ubuntu; see docs/development.md"
  if [[ -z ${apt_refreshed:-} ]]; then
    # One dead third-party source fails the update, though the lists that we need have arrived.
    alone_with_apt apt-get -qq update >&2 || note "Not all package lists could be updated; going on."
    apt_refreshed=yes
  fi
}

# apt_install PACKAGE...
apt_install() {
  local package absent=()
  for package in "$@"; do
    apt_installed "$package" || absent+=("$package")
  done
  ((${#absent[@]} > 0)) || return 0

  note "Installing ${absent[*]}"
  apt_refresh
  # An interrupted installation leaves its journal here, and apt refuses to go on until it is done.
  if compgen -G '/var/lib/dpkg/updates/[0-9]*' >/dev/null; then
    alone_with_apt dpkg --configure -a >&2 || true
  fi
  alone_with_apt apt-get -qq -o DPkg::Lock::Timeout=600 \
    install --yes --no-install-recommends "${absent[@]}" >&2
}

# Whichever python3 is on the PATH will do, if it can make virtual environments.
install_python() {
  python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv ca-certificates
}

# Prints the names of the distribution's packages that match a regular expression.
apt_search() {
  # Container images come without package lists, and then only installed packages are known.
  compgen -G '/var/lib/apt/lists/*_Packages*' >/dev/null || apt_refresh
  apt-cache search --names-only "$1" | cut -d ' ' -f 1
}

# cached NAME INSTALLER [ARGUMENT...]
# Runs `INSTALLER $cache/NAME ARGUMENT...`, unless that was done before with the same arguments.
cached() {
  local folder=$cache/$1 installer=$2
  shift 2
  local recipe="$installer $*"
  mkdir -p "$cache"
  (
    # A second caller waits here, and then finds the work done.
    flock 9
    if [[ -e $folder/.complete && $(<"$folder/.complete") == "$recipe" ]]; then
      exit
    fi
    note "Installing $folder"
    rm -rf "$folder"
    "$installer" "$folder" "$@" >&2
    # Written last, so that an interrupted installation starts again from nothing.
    echo "$recipe" >"$folder/.complete"
  ) 9>"$folder.lock"
}

# cached_venv NAME [REQUIREMENT...]
cached_venv() {
  local name=$1
  shift
  # The interpreter is a link, which dangles once the Python that made the environment is removed.
  if [[ -L $cache/$name/bin/python && ! -e $cache/$name/bin/python ]]; then
    rm -f "$cache/$name/.complete"
  fi
  cached "$name" make_venv "$@"
}

make_venv() {
  local folder=$1
  shift
  install_python
  python3 -m venv "$folder"
  if (($# > 0)); then
    "$folder/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile "$@"
  fi
}

# unpack_wheels FOLDER REQUIREMENT...
unpack_wheels() {
  local folder=$1
  shift
  # The system's Python may have no pip, but a virtual environment always does.
  cached_venv pip
  "$cache/pip/bin/python" -m pip install --quiet --disable-pip-version-check --no-cache-dir \
    --no-deps --no-compile --only-binary :all: --target "$folder" "$@"
}

# unpack_debs FOLDER PACKAGE...
# For servers, which installing would start.
unpack_debs() {
  local folder=$1 package
  shift
  apt_refresh
  mkdir "$folder"
  (cd "$folder" && apt-get -qq download "$@")
  for package in "$folder"/*.deb; do
    dpkg-deb --extract "$package" "$folder"
    rm "$package"
  done
}

# install_nccl oldest|newest
install_nccl() {
  local -A versions=([oldest]=2.18.1 [newest]=2.32.7)
  cached "nccl-$1" unpack_wheels "nvidia-nccl-cu12==${versions[$1]}"
}

# conda_environment FOLDER [--no-deps] [--platform PLATFORM] SPEC...
conda_environment() {
  local folder=$1
  shift
  # Packages are unpacked here and then linked into FOLDER, so this copy can go afterwards.
  local downloads=$folder.downloads
  rm -rf "$downloads"
  if have micromamba; then
    CONDA_PKGS_DIRS=$downloads micromamba create --yes --quiet --prefix "$folder" \
      --override-channels --channel conda-forge "$@"
  else
    cached_venv rattler py-rattler==0.28.0
    "$cache/rattler/bin/python" "$root/scripts/lib/conda_install.py" "$folder" "$downloads" "$@"
  fi
  rm -rf "$downloads"
}

# unpack_packages FOLDER DEBIAN_PACKAGE...
unpack_packages() {
  "$root/scripts/lib/unpack-packages" "$@"
}
