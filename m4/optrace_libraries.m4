# OPTRACE_REQUIRE_HEADER(HEADER, DEBIAN-PACKAGE)
AC_DEFUN([OPTRACE_REQUIRE_HEADER], [
  AC_CHECK_HEADER([$1], [], [AC_MSG_ERROR([$1 is needed (Debian: $2)])])
])

# OPTRACE_REQUIRE_MODULE(PREFIX, PKG-CONFIG-MODULE, DEBIAN-PACKAGE)
AC_DEFUN([OPTRACE_REQUIRE_MODULE], [
  PKG_CHECK_MODULES([$1], [$2], [], [AC_MSG_ERROR([$2 is needed (Debian: $3)])])
])

# OPTRACE_OPTIONAL_MODULE(PREFIX, PKG-CONFIG-MODULE, OPTION, PURPOSE)
# Adds --without-OPTION, and sets with_OPTION and both the macro and the conditional HAVE_PREFIX.
AC_DEFUN([OPTRACE_OPTIONAL_MODULE], [
  AC_ARG_WITH([$3], [AS_HELP_STRING([--without-$3], [do without $4])])
  AS_IF([test "$with_$3" != no], [
    PKG_CHECK_MODULES([$1], [$2], [with_$3=yes], [
      AS_IF([test "$with_$3" = yes], [AC_MSG_ERROR([--with-$3 was given, but $2 is missing])])
      with_$3=no
    ])
  ])
  AS_IF([test "$with_$3" = yes], [AC_DEFINE([HAVE_$1], [1], [Define to have $4.])])
  AM_CONDITIONAL([HAVE_$1], [test "$with_$3" = yes])
])

# OPTRACE_OPTIONAL_HEADER(PREFIX, HEADER, OPTION, PURPOSE)
# The same, for a library that is only a header.
AC_DEFUN([OPTRACE_OPTIONAL_HEADER], [
  AC_ARG_WITH([$3], [AS_HELP_STRING([--without-$3], [do without $4])])
  AS_IF([test "$with_$3" != no], [
    AC_CHECK_HEADER([$2], [with_$3=yes], [
      AS_IF([test "$with_$3" = yes], [AC_MSG_ERROR([--with-$3 was given, but $2 is missing])])
      with_$3=no
    ])
  ])
  AS_IF([test "$with_$3" = yes], [AC_DEFINE([HAVE_$1], [1], [Define to have $4.])])
  AM_CONDITIONAL([HAVE_$1], [test "$with_$3" = yes])
])

# OPTRACE_OPENCL
# The back end is left out only on request: a silent fallback would build a library with no device.
AC_DEFUN([OPTRACE_OPENCL], [
  AC_ARG_WITH([opencl], [AS_HELP_STRING([--without-opencl], [do without the OpenCL back end])])
  AS_IF([test "$with_opencl" != no], [
    OPTRACE_REQUIRE_MODULE([OPENCL], [OpenCL], [ocl-icd-opencl-dev])
    AC_DEFINE([HAVE_OPENCL], [1], [Define to have the OpenCL back end.])
    with_opencl=yes
  ])
  AM_CONDITIONAL([HAVE_OPENCL], [test "$with_opencl" = yes])
])
