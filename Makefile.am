# One non-recursive build. Each folder lists its own files in a Local.am.
ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -include config.h -Igenerated -I$(srcdir)/lib -I$(srcdir)/t \
	$(OPENCL_CFLAGS) $(CUDA_CFLAGS) $(JANSSON_CFLAGS) $(LIBDW_CFLAGS) $(ZLIB_CFLAGS) \
	-I$(srcdir)/include $(MPI_CFLAGS)
AM_CFLAGS = -std=c11 -pthread $(WARNING_CFLAGS) $(SPEED_CFLAGS)
# Libtool would compile each file a second time, for objects that no archive here takes. A library
# that is installed sets its own LIBTOOLFLAGS, to have its archive made of the first objects.
AM_LIBTOOLFLAGS = --tag=disable-static

bin_PROGRAMS =
include_HEADERS =
noinst_PROGRAMS =
check_PROGRAMS =
check_LTLIBRARIES =
check_SCRIPTS =
EXTRA_PROGRAMS =
TESTS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = CONTRIBUTING.md NEWS README.md docs quickstart

# The tool and the unit tests link libinternal, which hides no symbol.
noinst_LTLIBRARIES = libinternal.la
libinternal_la_SOURCES =
libinternal_la_LIBADD = $(OPENCL_LIBS) $(JANSSON_LIBS) $(LIBDW_LIBS)

lib_LTLIBRARIES = liboptrace.la
liboptrace_la_SOURCES =
liboptrace_la_LIBTOOLFLAGS =
liboptrace_la_LIBADD = libinternal.la
# Driver callbacks and thread destructors point into the library, so it is never unloaded.
liboptrace_la_LDFLAGS = -version-info 2:0:2 -no-undefined
if HAVE_VERSION_SCRIPT
liboptrace_la_LDFLAGS += -Wl,--version-script=generated/optrace.map -Wl,-z,nodelete
EXTRA_liboptrace_la_DEPENDENCIES = generated/optrace.map
endif

pkgconfig_DATA = optrace.pc
cmakedir = $(libdir)/cmake/optrace
cmake_DATA = cmake/optrace-config.cmake cmake/optrace-config-version.cmake

# The manual and the examples, laid out as here so that their links hold.
MANUAL_FILES = cd $(srcdir) && find README.md CONTRIBUTING.md docs examples -name '.*' -prune -o \
	\( -name '*.md' -o -name '*.svg' -o -name '*.[ch]' -o -name '*.f90' -o -name '*.py' \
	-o -name CMakeLists.txt \) -print

install-data-hook:
	for file in $$($(MANUAL_FILES)); do \
	    $(MKDIR_P) "$(DESTDIR)$(docdir)/$$(dirname $$file)" && \
	    $(INSTALL_DATA) $(srcdir)/$$file "$(DESTDIR)$(docdir)/$$file" || exit; \
	done

uninstall-hook:
	for file in $$($(MANUAL_FILES)); do rm -f "$(DESTDIR)$(docdir)/$$file"; done

include gen/Local.am
include lib/Local.am
include backends/Local.am
include tools/Local.am
include bindings/Local.am
include examples/Local.am
include bench/Local.am
include t/Local.am
include abi/Local.am

clean-local:
	rm -rf generated gpu-kit t/scratch
