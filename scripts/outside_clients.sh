# shellcheck shell=bash
# Other people's clients, with which the tests drive the daemon. A test skips if its client could
# not be installed. Source common.sh first.

TOOLS=.venv-tools
PERF_ANALYZER_VERSION=2.60.0

# perf_analyzer needs a newer glibc and libstdc++ than Debian 12 has, so they come along.
install_conda_tools() {
    [[ ! -x $TOOLS/conda/bin/grpcurl ]] || return 0
    command -v micromamba >/dev/null || return 1
    echo "Installing grpcurl into $TOOLS"
    micromamba create --quiet --yes --prefix "$PWD/$TOOLS/conda" --channel conda-forge \
        grpcurl=1.9.3 sysroot_linux-64=2.39 libstdcxx >/dev/null
}

install_perf_analyzer() {
    [[ ! -d $TOOLS/perf_analyzer ]] || return 0
    [[ $(uname -m) == x86_64 ]] || return 1
    echo "Installing perf_analyzer into $TOOLS"
    .venv/bin/python -m pip install --quiet --disable-pip-version-check --no-deps \
        --only-binary :all: --platform manylinux_2_38_x86_64 --target "$TOOLS" \
        "perf-analyzer==$PERF_ANALYZER_VERSION"
}

# It is only unpacked: where it is part of the prometheus package, installing would start a server.
install_promtool() (
    [[ ! -x $TOOLS/promtool ]] || return 0
    command -v apt-get >/dev/null && cd "$TOOLS" || return 1
    echo "Installing promtool into $TOOLS"
    apt-get -qq download promtool 2>/dev/null || apt-get -qq download prometheus 2>/dev/null ||
        return 1
    dpkg-deb --fsys-tarfile prom*.deb | tar --extract --strip-components 3 ./usr/bin/promtool &&
        rm prom*.deb
)

install_outside_clients() {
    # KServe's SDK cannot share a process with tritonclient, and pins much of its own.
    install_python .venv-kserve kserve
    mkdir -p "$TOOLS"
    install_conda_tools || echo "Going without grpcurl, which micromamba fetches from conda-forge."
    install_perf_analyzer || echo "Going without perf_analyzer."
    install_promtool || echo "Going without promtool."
}
