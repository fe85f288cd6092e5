# The part of cross-build for one file that runs on any Linux of this machine's processor.
# It uses musl, since a static glibc still loads its host's modules to look up names and users.
# shellcheck shell=bash disable=SC2034,SC2154 # The variables are cross-build's.

libraries+=(libseccomp)

build_libseccomp() {
    find_source libseccomp
    cp -r "$source/." .
    ./configure --host="$host" --prefix="$prefix" --disable-shared "${tools[@]}" CFLAGS='-O2 -w'
    make -C include install
    make -C src -j"$(nproc)" install
}

# musl's own wrapper cannot make a program that is both static and loaded at a random address, and
# has neither the kernel's headers nor sys/queue.h.
make_compiler() {
    local headers=$cache/$host/headers specs=$cache/$host/gcc.specs native
    native=/usr/include/$(gcc -print-multiarch)
    mkdir -p "$headers/sys" "${1%/*}"
    ln -sf /usr/include/{linux,asm-generic} "$native/asm" "$headers"
    ln -sf "$native/sys/queue.h" "$headers/sys"
    sed -e 's/Scrt1\.o/rcrt1.o/' \
        -e 's/^-dynamic-linker [^ ]*/-static -pie --no-dynamic-linker --eh-frame-hdr -z text/' \
        "/usr/lib/$host/musl-gcc.specs" >"$specs"
    printf '#!/bin/bash\nexec gcc -specs %q -idirafter %q "$@"\n' "$specs" "$headers" |
        install /dev/stdin "$1"
}

prepare() {
    if [[ -n $1 ]]; then
        echo "the static build is for this machine's processor, and takes no architecture"
        exit 2
    fi
    "$here/install-packages" static
    host=$(uname -m)-linux-musl
    folder=static

    local compiler=$cache/$host/bin/cc
    [[ -x $compiler ]] || make_compiler "$compiler"
    tools=(CC="$compiler" AR=ar RANLIB=ranlib)
    cmake_options=(-DCMAKE_C_COMPILER="$compiler")
    configure_options=(CFLAGS="${CFLAGS:--O2}"
        DEPS_LIBS='-levent_core -levent_pthreads -lseccomp -linih -ljansson -lnghttp2 -lidn2 -lpsl')
}
