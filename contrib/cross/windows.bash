# The part of cross-build for Windows, with MinGW.
# shellcheck shell=bash disable=SC2034,SC2154 # The variables are cross-build's.

# A socket's value fits in an int, and postern keeps it in one. So libevent is made to do the same.
build_libevent() {
    find_source libevent
    cp -r "$source" copy
    sed -i 's/^#define evutil_socket_t intptr_t/#define evutil_socket_t int/' \
        copy/include/event2/util.h
    with_cmake copy -DEVENT__LIBRARY_TYPE=STATIC \
        -DEVENT__DISABLE_{OPENSSL,TESTS,SAMPLES,BENCHMARK,REGRESS}=ON
}

prepare() {
    case ${1:-x86_64} in
    x86_64) folder=windows ;;
    test) folder=windows-test configure_options=(--enable-test-hooks) ;;
    *)
        echo "postern.exe is built for x86_64, or as \"test\" for the test suite, not for $1"
        exit 2
        ;;
    esac
    "$here/install-packages" windows
    host=x86_64-w64-mingw32
    tools=(CC="$host-gcc-posix" AR="$host-ar" RANLIB="$host-ranlib")
    cmake_options=(-DCMAKE_SYSTEM_NAME=Windows -DCMAKE_C_COMPILER="$host-gcc-posix"
        -DCMAKE_RC_COMPILER="$host-windres")
    configure_options+=(CFLAGS="${CFLAGS:--O2}" LIBS=-lws2_32
        DEPS_LIBS='-levent_core -linih -ljansson -lnghttp2 -lidn2 -lpsl')
}
