# One program, linked from one library a folder. Each folder lists its files in local.am.

AM_CPPFLAGS = -I$(top_srcdir) -D_GNU_SOURCE $(POSTERN_CPPFLAGS) $(DEPS_CFLAGS) $(CMOCKA_CFLAGS)
AM_CFLAGS = -std=c11 -pthread $(POSTERN_CFLAGS)
AM_LDFLAGS = $(POSTERN_LDFLAGS)
ARFLAGS = cr

# In link order: a library uses only those after it.
noinst_LIBRARIES = liblauncher.a libproxy.a liblogs.a libpolicy.a
liblauncher_a_SOURCES =
libproxy_a_SOURCES =
liblogs_a_SOURCES =
libpolicy_a_SOURCES =

bin_PROGRAMS = postern
postern_SOURCES = postern.c
postern_LDADD = $(noinst_LIBRARIES) $(DEPS_LIBS) $(TLS_LIBS)

# A unit test needs only its name in check_PROGRAMS.
LDADD = $(postern_LDADD) $(CMOCKA_LIBS)
check_PROGRAMS =
TESTS = $(check_PROGRAMS)

BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = .clang-format

include policy/command/local.am
include policy/local.am
include policy/files/local.am
include logs/local.am
include proxy/local.am
include proxy/tls/local.am
include proxy/telemetry/local.am
include launcher/local.am
include launcher/files/local.am
include launcher/isolation/local.am
