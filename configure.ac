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

AC_ARG_ENABLE([sanitizers], [AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan])])
AS_IF([test "$enable_sanitizers" = yes],
    [POSTERN_CFLAGS="$POSTERN_CFLAGS -fsanitize=address,undefined -fno-sanitize-recover=all"
     POSTERN_CPPFLAGS="-DPOSTERN_SANITIZED"],
    [POSTERN_CPPFLAGS="-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2"])

AC_ARG_ENABLE([test-hooks], [AS_HELP_STRING([--enable-test-hooks],
    [obey the POSTERN_TEST_* variables that the test suite sets; never install such a build])])
AS_IF([test "$enable_test_hooks" = yes],
    [POSTERN_CPPFLAGS="$POSTERN_CPPFLAGS -DPOSTERN_TEST_HOOKS"])

AC_SUBST([POSTERN_CPPFLAGS])
AC_SUBST([POSTERN_CFLAGS])
AC_SUBST([POSTERN_LDFLAGS])

PKG_CHECK_MODULES([DEPS], [libevent_core >= 2.1 libseccomp >= 2.5 inih jansson])
dnl These two are opened at first use, so only their headers are built in.
PKG_CHECK_MODULES([DOMAIN], [libidn2 libpsl])
AC_SEARCH_LIBS([dlopen], [dl])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [],
    [AC_MSG_WARN([cmocka was not found: "make check" needs it])])

dnl mbedTLS 2.28 ships no pkg-config file.
AC_ARG_WITH([mbedtls], [AS_HELP_STRING([--with-mbedtls=PREFIX],
    [link the static mbedTLS libraries under PREFIX instead of the system's])])
TLS_LIBS="-lmbedtls -lmbedx509 -lmbedcrypto"
AS_CASE([$with_mbedtls], [''|yes], [], [
    POSTERN_CPPFLAGS="$POSTERN_CPPFLAGS -isystem $with_mbedtls/include"
    TLS_LIBS=
    for name in mbedtls mbedx509 mbedcrypto; do
        TLS_LIBS="$TLS_LIBS $with_mbedtls/lib/lib$name.a"
    done])
saved=$LIBS
LIBS="$TLS_LIBS -pthread $LIBS"
AC_CHECK_FUNC([mbedtls_ssl_init], [],
    [AC_MSG_ERROR([mbedTLS 2.28 or 3.6 is needed (Debian: libmbedtls-dev)])])
LIBS=$saved
AC_SUBST([TLS_LIBS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
