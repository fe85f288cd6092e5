# One program, linked from one library a folder. Each folder lists its files in local.am.

AM_CPPFLAGS = -I$(top_srcdir) -D_GNU_SOURCE $(POSTERN_CPPFLAGS) $(DEPS_CFLAGS) $(CMOCKA_CFLAGS)
AM_CFLAGS = -std=c11 -pthread $(POSTERN_CFLAGS)
AM_LDFLAGS = $(POSTERN_LDFLAGS)
ARFLAGS = cr

# In link order: a library uses only those after it.
noinst_LIBRARIES = liblauncher.a libproxy.a liblogs.a libpolicy.a

bin_PROGRAMS = postern
postern_SOURCES = postern.c
postern_LDADD = $(noinst_LIBRARIES) $(DEPS_LIBS) $(TLS_LIBS)

man_MANS = man/postern.1 man/postern.ini.5 man/postern-log.5 man/postern-limits.7 \
	man/postern-performance.7 man/postern-security.7 man/postern-agents.7 \
	man/postern-systems.7 man/postern-windows.7
doc_DATA = README.md ARCHITECTURE.md

# A unit test needs only its name in check_PROGRAMS.
LDADD = $(postern_LDADD) $(CMOCKA_LIBS)
check_PROGRAMS =
TESTS = $(check_PROGRAMS)

BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = .ci .clang-format .clang-tidy .flake8 contrib man tests/bench tests/e2e tests/fuzz \
	tests/vm \
	$(srcdir)/*.md $(srcdir)/tests/unit/*.h

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec chmod -R u+w {} + -exec rm -r {} +

PYTEST = /usr/bin/python3 -B -m pytest -q

installcheck-local:
	POSTERN=$(DESTDIR)$(bindir)/postern $(PYTEST) $(srcdir)/tests/e2e/test_main_job.py

# make bench BENCH="--rounds 9 launch bulk"; BENCH=--help lists the rows.
EXTRA_PROGRAMS = tests/bench/load
tests_bench_load_LDADD =
CLEANFILES += $(EXTRA_PROGRAMS)
.PHONY: bench wine-helpers
bench: all tests/bench/load
	$(srcdir)/contrib/install-packages bench
	/usr/bin/python3 -B $(srcdir)/tests/bench/bench.py --build . $(BENCH)

# For tests/fuzz/run, which configures a build with clang.
.PHONY: libraries fuzzer
libraries: $(BUILT_SOURCES)
	$(MAKE) $(AM_MAKEFLAGS) $(noinst_LIBRARIES)
fuzzer:
	$(COMPILE) -fsanitize=fuzzer -Wno-missing-prototypes $(srcdir)/tests/fuzz/fuzz_$(NAME).c \
	    -o fuzz_$(NAME) $(postern_LDADD)

include policy/local.am
include logs/local.am
include proxy/local.am
include launcher/local.am
include contrib/local.am
