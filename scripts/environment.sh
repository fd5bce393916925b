# shellcheck shell=bash
# Installs the packages of environment.yml and puts them on PATH. Sourced by ./dev.

fail() {
  printf 'dev: %s\n' "$@" >&2
  exit 1
}

# The tools live outside the checkout: conda's compilers do not work from a path with spaces, and
# when root runs the tests, Postgres runs as `nobody`, who cannot enter root's home folder.
cache_folder() {
  local usual=${XDG_CACHE_HOME:-${HOME:-/nonexistent}/.cache}/penstock
  if [[ -n ${PENSTOCK_DEV_CACHE-} ]]; then
    echo "$PENSTOCK_DEV_CACHE"
  elif ((EUID == 0)); then
    echo /var/cache/penstock
  elif [[ $usual == /* && $usual != *[[:space:]]* ]] && mkdir -p "$usual" 2>/dev/null; then
    echo "$usual"
  else
    echo "/var/tmp/penstock-$EUID"
  fi
}

fetch() {
  if command -v curl >/dev/null; then
    curl --fail --silent --show-error --location --connect-timeout 20 --output "$2" "$1"
  else
    wget --quiet --timeout=20 --tries=2 --output-document "$2" "$1"
  fi
}

# download_micromamba DESTINATION
download_micromamba() {
  local platform=linux-64
  [[ $(uname -m) == aarch64 ]] && platform=linux-aarch64
  local releases=https://github.com/mamba-org/micromamba-releases/releases/latest/download
  local url=${PENSTOCK_MICROMAMBA_URL:-$releases/micromamba-$platform}
  local remedy="install micromamba, mamba or conda, put it on PATH, and run this again"
  local published actual

  echo "dev: downloading micromamba" >&2
  if ! fetch "$url" "$1.part" || ! fetch "$url.sha256" "$1.sha256"; then
    rm -f "$1.part" "$1.sha256"
    fail "could not download micromamba (this needs curl or wget)" "$remedy"
  fi
  read -r published _ <"$1.sha256" || true
  read -r actual _ < <(sha256sum "$1.part")
  rm "$1.sha256"
  if [[ $actual != "$published" ]]; then
    rm "$1.part"
    fail "the downloaded micromamba does not match its published checksum" "$remedy"
  fi
  chmod +x "$1.part"
  mv "$1.part" "$1"
}

# create_environment CACHE PREFIX FILE
create_environment() {
  local installer
  if ! installer=$(type -P micromamba || type -P mamba || type -P conda); then
    installer=$1/micromamba
    [[ -x $installer ]] || download_micromamba "$installer"
  fi
  echo "dev: installing the tools of $3 into $2" >&2
  rm -rf "$2"
  local create=(env create)
  [[ $installer == */micromamba ]] && create=(create)
  # conda adds its default channels to the file's, and some versions misread `nodefaults` there.
  MAMBA_ROOT_PREFIX=$1/mamba CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
    CONDA_DEFAULT_CHANNELS=conda-forge \
    "$installer" "${create[@]}" --quiet --prefix "$2" --file "$3" >&2 ||
    fail "$installer could not install $3; its message is above"
  touch "$2/.complete"
}

# install_environment CACHE NAME FILE
# Prints the folder that holds the packages of FILE, after installing them if FILE has changed.
install_environment() (
  # Bash turns this off inside $(...).
  set -e
  local cache=$1 digest prefix
  read -r digest _ < <(sha256sum "$3")
  prefix=$cache/$2-${digest:0:12}
  umask 022
  mkdir -p "$cache"
  [[ -O $cache && ! -L $cache ]] ||
    fail "$cache is a link or belongs to another user; set PENSTOCK_DEV_CACHE to a folder of yours"
  exec 9>"$cache/lock"
  flock 9
  [[ -f $prefix/.complete ]] || create_environment "$cache" "$prefix" "$3"
  echo "$prefix"
)

enter_environment() {
  [[ $(uname -s) == Linux ]] || fail "Penstock builds on Linux only; elsewhere, use a Linux container"
  local cache
  cache=$(cache_folder)
  [[ $cache == /* && $cache != *[[:space:]]* ]] ||
    fail "PENSTOCK_DEV_CACHE must be an absolute path without spaces, not '$cache'"
  PENSTOCK_ENV=$(install_environment "$cache" env environment.yml)
  export PENSTOCK_ENV

  export PATH=$PENSTOCK_ENV/bin:$PATH
  export CCACHE_DIR=$cache/ccache CCACHE_MAXSIZE=2G CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
  export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
  # Settings meant for another toolchain or interpreter would break ours.
  unset CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS PYTHONHOME PYTHONPATH
}

# Prints the folder that holds the tools which check deploy/helm.
install_helm() {
  install_environment "$(cache_folder)" helm tests/chart/environment.yml
}

# The tests' peers from npm, in build/node.
install_node_packages() (
  mkdir -p build/node
  exec 9>build/node/lock
  flock 9
  cmp --silent tests/package.json build/node/installed.json && return
  cp tests/package.json build/node/
  npm install --prefix build/node --no-package-lock --no-audit --no-fund --loglevel=error >&2
  cp tests/package.json build/node/installed.json
)

# conda-forge has none, and Debian's needs too many other packages to be unpacked privately.
install_chromium() {
  command -v chromium >/dev/null && return
  if ((EUID != 0)) || ! command -v apt-get >/dev/null; then
    fail "the status page's test needs chromium on PATH" "install it, and run this again"
  fi
  apt-get update -qq >&2
  apt-get install -qq --no-install-recommends chromium fonts-dejavu-core >&2
}
