AC_PREREQ([2.69])
AC_INIT([postern], [0.1.0])
AC_CONFIG_SRCDIR([postern.c])
AC_CONFIG_AUX_DIR([.autotools])
AM_INIT_AUTOMAKE([1.15 foreign subdir-objects tar-pax -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB
AC_SYS_LARGEFILE

AC_CHECK_DECL([__linux__], [system=linux],
    [AC_CHECK_DECL([__APPLE__], [system=darwin],
    [AC_CHECK_DECL([__MINGW32__], [system=windows],
    [AC_MSG_ERROR([postern is built for Linux, macOS or Windows (MinGW), and this is none of them])])])])
AC_ARG_ENABLE([portable], [AS_HELP_STRING([--enable-portable],
    [on Linux, use the code that macOS uses in place of Linux's own calls, in order to test it])])
AS_IF([test $system != linux], [enable_portable=yes])

dnl Each conditional picks the files that end in its name, such as clone_linux.c. POSIX is Linux and
dnl macOS. PORTABLE files use only standard calls, where Linux has a better way of its own.
AM_CONDITIONAL([LINUX], [test $system = linux])
AM_CONDITIONAL([DARWIN], [test $system = darwin])
AM_CONDITIONAL([WINDOWS], [test $system = windows])
AM_CONDITIONAL([POSIX], [test $system != windows])
AM_CONDITIONAL([PORTABLE], [test $system != windows && test "$enable_portable" = yes])
AM_CONDITIONAL([LINUX_CALLS], [test "$enable_portable" != yes])

dnl POSTERN_TRY(VARIABLE, CFLAGS|LDFLAGS, FLAGS): adds each flag that the toolchain accepts.
AC_DEFUN([POSTERN_TRY], [
for flag in $3; do
    saved=$$2
    $2="$$2 -Werror $flag"
    AC_MSG_CHECKING([for $flag])
    AC_LINK_IFELSE([AC_LANG_PROGRAM()], [$1="$$1 $flag"; found=yes], [found=no])
    AC_MSG_RESULT([$found])
    $2=$saved
done])

POSTERN_TRY([POSTERN_CFLAGS], [CFLAGS],
    [-fPIE -fstack-protector-strong -fstack-clash-protection -fcf-protection \
     -mbranch-protection=standard -fno-strict-overflow -ftrivial-auto-var-init=zero \
     -Wall -Wextra -Wconversion -Wsign-conversion -Wshadow -Wformat=2 -Wcast-qual -Wvla -Wundef \
     -Wstrict-prototypes -Wmissing-prototypes -Wwrite-strings -Wimplicit-fallthrough])
POSTERN_TRY([POSTERN_LDFLAGS], [LDFLAGS],
    [-pie -Wl,-z,relro -Wl,-z,now -Wl,-z,noexecstack -Wl,--as-needed])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [POSTERN_CFLAGS="$POSTERN_CFLAGS -Werror"])

AC_ARG_ENABLE([sanitizers], [AS_HELP_STRING([--enable-sanitizers@<:@=thread@:>@],
    [build with ASan and UBSan, or with ThreadSanitizer])])
POSTERN_CPPFLAGS="-DPOSTERN_SANITIZED"
AS_CASE([$enable_sanitizers],
    [yes], [POSTERN_CFLAGS="$POSTERN_CFLAGS -fsanitize=address,undefined -fno-sanitize-recover=all"],
    [thread], [POSTERN_CFLAGS="$POSTERN_CFLAGS -fsanitize=thread"],
    [POSTERN_CPPFLAGS="-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2"])

AC_ARG_ENABLE([test-hooks], [AS_HELP_STRING([--enable-test-hooks],
    [obey the POSTERN_TEST_* variables that the test suite sets; never install such a build])])
AS_IF([test "$enable_test_hooks" = yes],
    [POSTERN_CPPFLAGS="$POSTERN_CPPFLAGS -DPOSTERN_TEST_HOOKS"])
AM_CONDITIONAL([STAND_IN], [test $system = linux && test "$enable_test_hooks" = yes])

AC_SUBST([POSTERN_CPPFLAGS])
AC_SUBST([POSTERN_CFLAGS])
AC_SUBST([POSTERN_LDFLAGS])

AS_CASE([$system], [linux], [modules="libevent_pthreads libseccomp >= 2.5"],
    [darwin], [modules=libevent_pthreads], [modules=])
PKG_CHECK_MODULES([DEPS], [libevent_core >= 2.1 $modules inih jansson libnghttp2 >= 1.43 libidn2 libpsl])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [],
    [AC_MSG_WARN([cmocka was not found: "make check" needs it])])

dnl mbedTLS 2.28 ships no pkg-config file.
AC_ARG_WITH([mbedtls], [AS_HELP_STRING([--with-mbedtls=PREFIX],
    [link the static mbedTLS libraries under PREFIX instead of the system's])])
dnl Homebrew's plain mbedtls is version 4, and it keeps version 3 off the search paths.
AS_IF([test "$system $cross_compiling" = "darwin no" && test -z "$with_mbedtls"], [
    with_mbedtls=`brew --prefix mbedtls@3 2>/dev/null`
    test -d "$with_mbedtls" || with_mbedtls=])
TLS_LIBS="-lmbedtls -lmbedx509 -lmbedcrypto"
AS_CASE([$with_mbedtls], [''|yes], [], [
    POSTERN_CPPFLAGS="$POSTERN_CPPFLAGS -isystem $with_mbedtls/include"
    TLS_LIBS=
    for name in mbedtls mbedx509 mbedcrypto; do
        TLS_LIBS="$TLS_LIBS $with_mbedtls/lib/lib$name.a"
    done])
saved=$CPPFLAGS
CPPFLAGS="$POSTERN_CPPFLAGS $CPPFLAGS -O1"
AC_COMPILE_IFELSE([AC_LANG_SOURCE([[
#include <mbedtls/version.h>
#if MBEDTLS_VERSION_MAJOR < 4
#error
#endif]])], [AC_MSG_ERROR([this is mbedTLS 4, which has dropped the key and signature calls that \
postern uses: install mbedTLS 3.6 and name it with --with-mbedtls=PREFIX])])
CPPFLAGS=$saved
saved=$LIBS
LIBS="$TLS_LIBS -pthread $LIBS"
AC_CHECK_FUNC([mbedtls_ssl_init], [],
    [AC_MSG_ERROR([mbedTLS 2.28 or 3.6 is needed (Debian: libmbedtls-dev; Homebrew: mbedtls@3)])])
LIBS=$saved
AC_SUBST([TLS_LIBS])

AS_IF([test $system = linux], [
dnl Before glibc 2.34 it is in a library of its own.
AC_SEARCH_LIBS([timer_create], [rt], [], [AC_MSG_ERROR([the C library has no timer_create])])
AC_CHECK_HEADER([linux/landlock.h], [], [AC_MSG_ERROR([the headers of Linux 5.14 or later are needed])])
AC_CHECK_HEADER([sys/queue.h], [], [AC_MSG_ERROR([sys/queue.h is needed (Alpine: bsd-compat-headers)])])

dnl policy/base/compat_linux.h makes up for each name that the C library lacks.
m4_foreach_w([name], [ACCESSPERMS MOUNT_ATTR_RDONLY statx renameat2 getdents64
                      posix_spawn_file_actions_addchdir_np], [
AC_CHECK_DECL(name, [], [POSTERN_CPPFLAGS="$POSTERN_CPPFLAGS -DLACKS_[]m4_toupper(name)"], [[
#define _GNU_SOURCE
#include <dirent.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>]])])
])
POSTERN_CPPFLAGS="$POSTERN_CPPFLAGS -include policy/base/compat_$system.h"
AS_IF([test "$system $enable_portable" = "linux yes"],
    [POSTERN_CPPFLAGS="$POSTERN_CPPFLAGS -include policy/base/compat_portable.h"])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
