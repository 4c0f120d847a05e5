# shellcheck shell=bash disable=SC2034  # the scripts that source this file use its variables
# What the scripts share: installing, building and timing. Sourcing it moves to the top of the tree.

set -euo pipefail

[[ -z ${INFERD_BUILD_DIR:-} || $INFERD_BUILD_DIR == /* ]] || INFERD_BUILD_DIR=$PWD/$INFERD_BUILD_DIR
cd "$(dirname "${BASH_SOURCE[0]}")/.."
BUILD_DIR=${INFERD_BUILD_DIR:-build}
JOBS=$(getconf _NPROCESSORS_ONLN)
if command -v nproc >/dev/null; then
    JOBS=$(OMP_NUM_THREADS='' nproc) # unlike getconf, this heeds the affinity mask
fi

LIBRARY_PACKAGES=(
    libc6-dev libuv1-dev libnghttp2-dev libjson-c-dev libstb-dev libexif-dev libzip-dev libinih-dev
    libhttp-parser-dev libssl-dev zlib1g-dev libprotobuf-c-dev libnanopb-dev libpcre2-dev libutf8proc-dev
)
BUILD_PACKAGES=(
    gcc meson ninja-build pkg-config "${LIBRARY_PACKAGES[@]}"
    protobuf-compiler libprotobuf-dev protobuf-c-compiler nanopb python3-protobuf
)
PYTHON_PACKAGES=(python3-venv ca-certificates)
TEST_PACKAGES=("${BUILD_PACKAGES[@]}" "${PYTHON_PACKAGES[@]}" check g++ graphviz curl openssl)
TEST_PACKAGES+=(haproxy systemd man-db procps strace)
FUZZ_PACKAGES=("${TEST_PACKAGES[@]}" clang libclang-rt-dev)
TEST_PACKAGES+=(clang libnewlib-dev groff-base) # for the tests of the clients
LINT_PACKAGES=("${TEST_PACKAGES[@]}" clang-format clang-tidy shellcheck git)

# Sanitizers older than GCC 14 crash at start on kernels that randomise 32 bits of an address.
WITH_FIXED_ADDRESSES=(setarch --addr-no-randomize)
"${WITH_FIXED_ADDRESSES[@]}" true 2>/dev/null || WITH_FIXED_ADDRESSES=()

die() {
    echo "$0: $*" >&2
    exit 1
}

# stage TITLE COMMAND...: runs the command and prints how long it took.
stage() {
    local title=$1 start=$SECONDS status=0
    shift
    echo "== $title"
    "$@" || status=$?
    echo "== $title: $((SECONDS - start)) s$( ((status == 0)) || echo ', FAILED')"
    return "$status"
}

# check TITLE COMMAND...: a stage whose failure is kept for finish_checks, so one run shows them all.
failed_checks=()
check() {
    stage "$@" || failed_checks+=("$1")
}

finish_checks() {
    ((${#failed_checks[@]} == 0)) || die "failed:$(printf ' [%s]' "${failed_checks[@]}")"
}

# install_packages NAME...: installs the Debian packages that are missing.
install_packages() {
    if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian or Ubuntu, so nothing is installed for you."
        echo "If a step below fails, install your system's equivalents of: $*"
        return
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Abbrev}' "$package" 2>/dev/null) == ?i* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        command -v sudo >/dev/null ||
            die "there is no sudo; as root, run: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    echo "Installing ${missing[*]}"
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    # One unreachable third-party source fails the update, but need not stop the installation.
    "${apt[@]}" update || true
    "${apt[@]}" -o DPkg::Lock::Timeout=300 install -y --no-install-recommends "${missing[@]}" \
        >/dev/null || die "could not install ${missing[*]}"
}

# install_python VENV NAME: installs scripts/requirements/NAME.txt, unless that is done already.
install_python() {
    local venv=$1 name=$2 python=${PYTHON:-python3} wanted
    wanted=$(cat scripts/requirements/*.txt | cksum)
    if ! "$venv/bin/python" -c 'import pip' 2>/dev/null; then
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
            die "this needs Python 3.11 or newer; name one in the variable PYTHON"
        "$python" -m venv --clear "$venv" || die "could not create $venv"
    fi
    [[ $(cat "$venv/$name.installed" 2>/dev/null) != "$wanted" ]] || return 0
    echo "Installing scripts/requirements/$name.txt into $venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile \
        -r "scripts/requirements/$name.txt" || die "could not install the Python packages"
    echo "$wanted" >"$venv/$name.installed"
}

# configure DIR [MESON_OPTION...]: options that are not named keep their values.
configure() {
    local dir=$1 output
    shift
    if [[ ! -f $dir/build.ninja ]]; then
        output=$(meson setup "$dir" "$@" 2>&1) || die "meson failed:"$'\n'"$output"
    elif (($#)); then
        output=$(meson configure "$dir" "$@" 2>&1) || die "meson failed:"$'\n'"$output"
    fi
}

# build DIR [TARGET...]: shows progress on a terminal, and only diagnostics in a log.
build() {
    if [[ -t 1 ]]; then
        ninja -j "$JOBS" -C "$@"
    else
        NINJA_STATUS='[ninja] ' ninja -j "$JOBS" -C "$@" | sed '/^\[ninja\] /d; /^ninja: Entering/d'
    fi
}

# Installs what the daemon and inferctl need, and builds them.
build_programs() {
    install_packages "${BUILD_PACKAGES[@]}"
    echo "Building in $BUILD_DIR"
    configure "$BUILD_DIR"
    build "$BUILD_DIR" server/inferd client/inferctl
}
