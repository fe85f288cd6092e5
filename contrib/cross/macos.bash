# The part of cross-build for macOS. zig has a linker for it, and the headers of its C library.
# shellcheck shell=bash disable=SC2034,SC2154 # The variables are cross-build's.

oldest_macos=13.0

install_zig() {
    [[ ! -x $cache/zig/bin/zig ]] || return 0
    if ! command -v micromamba >/dev/null; then
        echo "zig is fetched with micromamba, which is not installed"
        exit 1
    fi
    micromamba create -q -y -p "$cache/zig" -c conda-forge zig=0.15.2
}

# wrap NAME WORD...: cmake and libtool want each tool to be one program.
wrap() {
    local file=$cache/$host/bin/$1
    [[ ! -x $file ]] || return 0
    mkdir -p "${file%/*}"
    printf '#!/bin/bash\nZIG_GLOBAL_CACHE_DIR=%q exec %q %s "$@"\n' \
        "$cache/zig-cache" "$cache/zig/bin/zig" "${*:2}" >"$file"
    chmod +x "$file"
}

prepare() {
    local processor
    case ${1:-arm64} in
    arm64) processor=aarch64 folder=macos ;;
    x86_64) processor=x86_64 folder=macos-x86_64 ;;
    *)
        echo "macOS runs on arm64 and x86_64, not on $1"
        exit 2
        ;;
    esac
    host=$processor-apple-darwin
    install_zig
    # Without optimisation zig would add its own checks for undefined behaviour.
    wrap cc cc -target "$processor-macos.$oldest_macos" -fno-sanitize=undefined
    wrap ar ar
    wrap ranlib ranlib

    local bin=$cache/$host/bin
    tools=(CC="$bin/cc" AR="$bin/ar" RANLIB="$bin/ranlib")
    # Only shared libraries need the last tool, but cmake insists on one.
    cmake_options=(-DCMAKE_SYSTEM_NAME=Darwin -DCMAKE_C_COMPILER="$bin/cc" -DCMAKE_AR="$bin/ar"
        -DCMAKE_RANLIB="$bin/ranlib" -DCMAKE_INSTALL_NAME_TOOL=/bin/false)
    # mbedTLS would give ar and ranlib options that only Apple's have.
    mbedtls_options=(-DCMAKE_SYSTEM_NAME=Generic)
    # libidn2 would find this function in zig's list, but macOS has it only from 15.4.
    export ac_cv_func_strchrnul=no
    configure_options=(CFLAGS="${CFLAGS:--O2}"
        DEPS_LIBS='-levent_core -levent_pthreads -linih -ljansson -lnghttp2 -lidn2 -lpsl')
}
