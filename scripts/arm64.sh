# shellcheck shell=bash disable=SC2034  # the scripts that source this file use its variables
# Cross-building for 64-bit Arm. Its libraries are unpacked into a sysroot in the cache folder, and
# not installed, so the system gains no second architecture. Source common.sh first.

CROSS_PACKAGES=("${BUILD_PACKAGES[@]}" gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user)
SYSROOT_PACKAGES=("${LIBRARY_PACKAGES[@]}" check)
SYSROOT=${XDG_CACHE_HOME:-$HOME/.cache}/inferd/sysroot-arm64
CROSS_FILE=$SYSROOT/meson.ini

# download_for_arm64 FOLDER PACKAGE...: fetches them, and all that they need, into FOLDER/archives.
download_for_arm64() {
    local folder=$1 release
    shift
    mkdir -p "$folder"/{lists,archives}/partial
    # The system's hooks would take these lists for its own.
    printf '#clear APT::Update;\n' >"$folder/apt.conf"
    local apt=(apt-get -qq -c "$folder/apt.conf" -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o Dir::State="$folder" -o Dir::State::status=/dev/null -o Dir::Cache="$folder"
        -o Acquire::Languages=none -o APT::Sandbox::User="$(id -un)")
    if grep -qx ID=ubuntu /etc/os-release; then # which keeps Arm's packages on another server
        release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
        printf 'deb http://ports.ubuntu.com/ubuntu-ports %s main universe\n' "$release"{,-updates} \
            >"$folder/sources.list"
        apt+=(-o Dir::Etc::sourcelist="$folder/sources.list" -o Dir::Etc::sourceparts=/dev/null)
    fi
    "${apt[@]}" update || true # a third party's source may have nothing for Arm
    "${apt[@]}" install -y --download-only --no-install-recommends "$@"
}

# unpack_into_sysroot DEB...: DEBIAN/ gathers the lists that dpkg-shlibdeps reads.
unpack_into_sysroot() {
    local deb list link
    mkdir -p "$SYSROOT/DEBIAN"
    for deb in "$@"; do
        dpkg-deb --extract "$deb" "$SYSROOT" || return
        for list in shlibs symbols; do
            dpkg-deb --info "$deb" "$list" >>"$SYSROOT/DEBIAN/$list" 2>/dev/null || true
        done
    done
    [[ -e $SYSROOT/lib ]] || ln -s usr/lib "$SYSROOT/lib"
    find "$SYSROOT" -lname '/*' | while read -r link; do
        ln -sfn "$SYSROOT$(readlink "$link")" "$link"
    done
}

meson_cross_file() {
    cat <<END
[binaries]
c = [$(! command -v ccache >/dev/null || echo "'ccache', ")'aarch64-linux-gnu-gcc', '--sysroot=$SYSROOT']
ar = 'aarch64-linux-gnu-ar'
objcopy = 'aarch64-linux-gnu-objcopy'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkg-config'
exe_wrapper = ['qemu-aarch64', '-L', '$SYSROOT']

[properties]
sys_root = '$SYSROOT'
pkg_config_libdir = ['$SYSROOT/usr/lib/aarch64-linux-gnu/pkgconfig', '$SYSROOT/usr/share/pkgconfig']

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
END
}

# Installs the cross compiler and QEMU, and makes the sysroot unless it is up to date.
install_for_arm64() {
    install_packages "${CROSS_PACKAGES[@]}"
    local wanted
    wanted=$({ echo "${SYSROOT_PACKAGES[@]}" && meson_cross_file && cat /etc/os-release; } | cksum)
    [[ $(cat "$SYSROOT/installed" 2>/dev/null) != "$wanted" ]] || return 0
    command -v apt-get >/dev/null || die "the libraries for Arm come from Debian or Ubuntu"
    echo "Unpacking the libraries for Arm into $SYSROOT"
    rm -rf "$SYSROOT"
    download_for_arm64 "$SYSROOT/apt" "${SYSROOT_PACKAGES[@]}" >/dev/null ||
        die "could not download the arm64 packages of ${SYSROOT_PACKAGES[*]}"
    unpack_into_sysroot "$SYSROOT"/apt/archives/*.deb || die "could not unpack the arm64 packages"
    rm -rf "$SYSROOT/apt"
    meson_cross_file >"$CROSS_FILE"
    echo "$wanted" >"$SYSROOT/installed"
}
