# OPTRACE_PYTHON
# Sets with_python, PYTHON_CFLAGS, PYTHON_SUFFIX and the conditional HAVE_PYTHON.
AC_DEFUN([OPTRACE_PYTHON], [
  AC_ARG_VAR([PYTHON], [the Python, 3.11 or later, that the package is built and tested for])
  AC_ARG_WITH([python], [AS_HELP_STRING([--without-python], [do without the Python package])])
  AC_MSG_CHECKING([whether the Python package can be built])
  : "${PYTHON:=python3}"
  optrace_headers=$("$PYTHON" -c 'import sys, sysconfig
if sys.version_info >= (3, 11): print(sysconfig.get_path("include"))' 2>/dev/null)
  AS_IF([test ! -f "$optrace_headers/Python.h"],
      [optrace_lack="Python 3.11 or later, with its headers (Debian: python3-dev)"],
    [test "$with_dlpack" != yes], [optrace_lack="DLPack's header (Debian: libdlpack-dev)"],
    [test "$enable_shared" = no], [optrace_lack="the shared library"],
    [optrace_lack=])
  AS_IF([test "$with_python" = no], [],
    [test -z "$optrace_lack"], [with_python=yes],
    [test "$with_python" = yes], [AC_MSG_ERROR([the Python package needs $optrace_lack])],
    [with_python=no])
  AC_MSG_RESULT([$with_python])
  AS_IF([test "$with_python" = yes], [
    AC_DEFINE([HAVE_PYTHON], [1], [Define if the Python package is built.])
    AC_SUBST([PYTHON_CFLAGS], ["-isystem '$optrace_headers'"])
    AC_SUBST([PYTHON_SUFFIX],
      [$("$PYTHON" -c 'import sysconfig; print(sysconfig.get_config_var("EXT_SUFFIX"))')])
  ])
  AM_CONDITIONAL([HAVE_PYTHON], [test "$with_python" = yes])
])

# OPTRACE_FORTRAN
# Sets with_fortran, FORTRAN_CFLAGS and the conditional HAVE_FORTRAN. The module passes Fortran
# 2018's descriptors to C, so the C compiler needs the Fortran compiler's ISO_Fortran_binding.h.
AC_DEFUN([OPTRACE_FORTRAN], [
  AC_ARG_VAR([FC], [the Fortran compiler: gfortran 12 or later])
  AC_ARG_VAR([FCFLAGS], [its flags])
  AC_ARG_WITH([fortran], [AS_HELP_STRING([--without-fortran], [do without the Fortran module])])
  AC_MSG_CHECKING([whether the Fortran module can be built])
  : "${FC:=gfortran}" "${FCFLAGS=-g -O2}"
  cat >conftest.f90 <<'END'
subroutine probe(text, anything) bind(c)
  character(*) :: text
  type(*) :: anything(..)
end
END
  AS_IF([test "$with_fortran" = no], [],
    [$FC $FCFLAGS -c conftest.f90 >&AS_MESSAGE_LOG_FD 2>&1 &&
      optrace_headers=$($FC -print-file-name=include 2>/dev/null) &&
      test -f "$optrace_headers/ISO_Fortran_binding.h"], [with_fortran=yes],
    [test "$with_fortran" = yes],
      [AC_MSG_ERROR([the Fortran module needs gfortran 12 or later (Debian: gfortran)])],
    [with_fortran=no])
  rm -f conftest.f90 conftest.o
  AC_MSG_RESULT([$with_fortran])
  AS_IF([test "$with_fortran" = yes], [
    AC_DEFINE([HAVE_FORTRAN], [1], [Define if the Fortran module is built.])
    AC_SUBST([FORTRAN_CFLAGS], ["-idirafter '$optrace_headers'"])
  ])
  AC_SUBST([with_fortran])
  AM_CONDITIONAL([HAVE_FORTRAN], [test "$with_fortran" = yes])
])
