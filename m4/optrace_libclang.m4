# OPTRACE_LIBCLANG
# Only the headers are needed to build. The library beside them is loaded when it is first used.
AC_DEFUN([OPTRACE_LIBCLANG], [
  AC_ARG_WITH([libclang], [AS_HELP_STRING([--with-libclang@<:@=PREFIX@:>@],
    [learn what kernels touch with the LLVM under PREFIX; --without-libclang does without])])
  AC_MSG_CHECKING([for libclang 14 or later])
  AS_CASE([$with_libclang],
    [no], [optrace_prefixes=],
    [yes|""], [optrace_prefixes="`ls -dr /usr/lib/llvm-?? 2>/dev/null` `llvm-config --prefix 2>/dev/null` /usr/local /usr"],
    [optrace_prefixes=$with_libclang])
  optrace_libclang=no
  optrace_saved_CPPFLAGS=$CPPFLAGS
  for optrace_prefix in $optrace_prefixes; do
    test -f "$optrace_prefix/include/clang-c/Index.h" || continue
    LIBCLANG_CFLAGS="-idirafter $optrace_prefix/include"
    CPPFLAGS="$optrace_saved_CPPFLAGS $LIBCLANG_CFLAGS"
    AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <clang-c/Index.h>]],
      [[__int128 wide = CXType_Ibm128; return (int)wide;]])], [], [continue])
    for optrace_file in lib/libclang.so.1 lib64/libclang.so lib/libclang.so; do
      test -f "$optrace_prefix/$optrace_file" || continue
      optrace_libclang=$optrace_prefix/$optrace_file
      break 2
    done
  done
  CPPFLAGS=$optrace_saved_CPPFLAGS
  AC_MSG_RESULT([$optrace_libclang])
  AS_IF([test "$optrace_libclang" != no], [
    with_libclang=yes
    AC_DEFINE([HAVE_LIBCLANG], [1], [Define to learn what kernels touch.])
    AC_DEFINE_UNQUOTED([LIBCLANG_PATH], ["$optrace_libclang"], [Where libclang is loaded from.])
  ], [test "${with_libclang:-no}" != no], [
    AC_MSG_ERROR([--with-libclang was given, but libclang is missing (Debian: libclang-dev)])
  ], [with_libclang=no])
  AC_SUBST([LIBCLANG_CFLAGS])
  AM_CONDITIONAL([HAVE_LIBCLANG], [test "$with_libclang" = yes])
])
