# OPTRACE_CUDA
# The back end needs only the toolkit's headers: its libraries are found at run time.
# Sets with_cuda, CUDA_HOME, CUDA_CFLAGS, CUDA_LIBDIR, CUDA_MAJOR, and HAVE_CUDA and HAVE_CUBLAS.
AC_DEFUN([OPTRACE_CUDA], [
  AC_ARG_WITH([cuda], [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@],
    [build the CUDA back end, with the toolkit in DIR (default: if a toolkit is found)])],
    [], [with_cuda=check])
  optrace_cuda_home=
  AS_CASE([$with_cuda],
    [no], [],
    [yes|check], [
      optrace_nvcc=`command -v nvcc`
      for optrace_dir in "$CUDA_HOME" "$CUDA_PATH" "${optrace_nvcc%/bin/nvcc}" /usr/local/cuda \
          /opt/cuda /usr; do
        AS_IF([test -n "$optrace_dir" && test -f "$optrace_dir/include/nvrtc.h"],
          [optrace_cuda_home=$optrace_dir; break])
      done],
    [optrace_cuda_home=`cd "$with_cuda" 2>/dev/null && pwd`])

  optrace_have_cuda=no optrace_have_cublas=no CUDA_CFLAGS=
  AS_IF([test -n "$optrace_cuda_home" && test -f "$optrace_cuda_home/include/nvrtc.h"], [
    AS_IF([test "$optrace_cuda_home" != /usr], [CUDA_CFLAGS="-isystem $optrace_cuda_home/include"])
    optrace_saved_CPPFLAGS=$CPPFLAGS
    CPPFLAGS="$CPPFLAGS $CUDA_CFLAGS"
    AC_MSG_CHECKING([for CUDA 12 or later in $optrace_cuda_home])
    AC_COMPUTE_INT([CUDA_MAJOR], [CUDA_VERSION / 1000], [
#include <cuda.h>
#include <nvrtc.h>], [CUDA_MAJOR=0])
    AS_IF([test "$CUDA_MAJOR" -ge 12], [optrace_have_cuda=yes])
    AC_MSG_RESULT([$optrace_have_cuda])
    AS_IF([test $optrace_have_cuda = yes && test "$with_cublas" != no],
      [AC_CHECK_HEADER([cublas_v2.h], [optrace_have_cublas=yes])])
    CPPFLAGS=$optrace_saved_CPPFLAGS
  ])

  AS_IF([test $optrace_have_cuda = yes], [
    CUDA_HOME=$optrace_cuda_home
    CUDA_LIBDIR=$CUDA_HOME/lib
    AS_IF([test -d "$CUDA_HOME/lib64"], [CUDA_LIBDIR=$CUDA_HOME/lib64])
    AC_DEFINE([HAVE_CUDA], [1], [Define to have the CUDA back end.])
    AC_DEFINE_UNQUOTED([CUDA_LIBDIR], ["$CUDA_LIBDIR"], [Where the CUDA toolkit keeps its libraries.])
    with_cuda="yes (CUDA $CUDA_MAJOR in $CUDA_HOME; cuBLAS: $optrace_have_cublas)"
  ], [
    CUDA_CFLAGS= CUDA_HOME=
    AS_CASE([$with_cuda],
      [no], [],
      [check], [with_cuda="no (no toolkit of version 12 or later was found: try --with-cuda=DIR)"],
      [AC_MSG_ERROR([--with-cuda=$with_cuda: found no include/cuda.h and include/nvrtc.h of CUDA 12 or later])])
  ])
  AS_IF([test $optrace_have_cublas = yes],
    [AC_DEFINE([HAVE_CUBLAS], [1], [Define to multiply matrices with cuBLAS where it loads.])])
  AC_SUBST([CUDA_CFLAGS])
  AC_SUBST([CUDA_HOME])
  AC_SUBST([CUDA_LIBDIR])
  AC_SUBST([CUDA_MAJOR])
  AM_CONDITIONAL([HAVE_CUDA], [test $optrace_have_cuda = yes])
  AM_CONDITIONAL([HAVE_CUBLAS], [test $optrace_have_cublas = yes])
])

# OPTRACE_CUDA_LIBRARY(PREFIX, LIBRARY, HEADER, CALL, PURPOSE)
# Only examples link the toolkit's libraries. Adds --without-LIBRARY, and sets with_LIBRARY and the
# conditional CAN_LINK_PREFIX.
AC_DEFUN([OPTRACE_CUDA_LIBRARY], [
  AC_ARG_WITH([$2], [AS_HELP_STRING([--without-$2], [do without $5])])
  optrace_links=no
  AS_IF([test -n "$CUDA_HOME" && test "$with_$2" != no], [
    AC_MSG_CHECKING([for lib$2])
    optrace_saved_CPPFLAGS=$CPPFLAGS optrace_saved_LIBS=$LIBS
    CPPFLAGS="$CPPFLAGS $CUDA_CFLAGS" LIBS="-L$CUDA_LIBDIR -l$2 $LIBS"
    AC_LINK_IFELSE([AC_LANG_PROGRAM([#include <$3>], [$4;])], [optrace_links=yes])
    CPPFLAGS=$optrace_saved_CPPFLAGS LIBS=$optrace_saved_LIBS
    AC_MSG_RESULT([$optrace_links])
  ])
  AS_IF([test "$with_$2:$optrace_links" = yes:no],
    [AC_MSG_ERROR([--with-$2 was given, but no CUDA toolkit with lib$2 was found])])
  with_$2=$optrace_links
  AM_CONDITIONAL([CAN_LINK_$1], [test $optrace_links = yes])
])
