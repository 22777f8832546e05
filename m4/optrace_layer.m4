# OPTRACE_LAYER
# Sets with_layer and the conditional HAVE_LAYER. The layer is a module, so it needs shared libraries.
AC_DEFUN([OPTRACE_LAYER], [
  with_layer=no
  AS_IF([test "$with_opencl" = yes && test "$enable_shared" = yes], [
    optrace_saved_CPPFLAGS=$CPPFLAGS
    CPPFLAGS="$CPPFLAGS $OPENCL_CFLAGS"
    AC_CHECK_HEADER([CL/cl_layer.h], [with_layer=yes], [], [#define CL_TARGET_OPENCL_VERSION 300])
    CPPFLAGS=$optrace_saved_CPPFLAGS
  ])
  AS_IF([test "$with_layer" = yes], [AC_DEFINE([HAVE_LAYER], [1], [Define to have the OpenCL layer.])])
  AM_CONDITIONAL([HAVE_LAYER], [test "$with_layer" = yes])
])
