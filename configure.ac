AC_PREREQ([2.69])
AC_INIT([liboptrace], [0.3.0])
AC_CONFIG_SRCDIR([include/optrace.h.in])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_HEADERS([config.h])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_AWK
AM_PROG_AR
LT_INIT
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR

OPTRACE_PROG_PERL
OPTRACE_WARNINGS
OPTRACE_SPEED_FLAGS
OPTRACE_VERSION_SCRIPT
AC_OPENMP

dnl Not AC_SEARCH_LIBS, since a sanitizer links programs with libm, and libraries not.
AC_CHECK_LIB([m], [exp])
AC_SEARCH_LIBS([dladdr], [dl])
OPTRACE_REQUIRE_HEADER([xxhash.h], [libxxhash-dev])
OPTRACE_REQUIRE_HEADER([uthash.h], [uthash-dev])
OPTRACE_REQUIRE_MODULE([JANSSON], [jansson], [libjansson-dev])
OPTRACE_OPTIONAL_MODULE([LIBDW], [libdw], [libdw], [source lines in errors and race reports])
OPTRACE_OPTIONAL_MODULE([ZLIB], [zlib], [zlib], [the training example])
OPTRACE_OPTIONAL_MODULE([PCRE2], [libpcre2-8], [pcre2], [text prompts in the generation example])
OPTRACE_OPTIONAL_MODULE([STB], [stb], [stb], [the example that classifies pictures])
OPTRACE_OPTIONAL_HEADER([DLPACK], [dlpack/dlpack.h], [dlpack], [DLPack import and export])
OPTRACE_OPENCL
OPTRACE_LAYER
OPTRACE_LIBCLANG
OPTRACE_CUDA
OPTRACE_CUDA_LIBRARY([CUBLAS], [cublas], [cublas_v2.h], [cublasCreate(0)], [cuBLAS for matrix products])
OPTRACE_CUDA_LIBRARY([NCCL], [nccl], [nccl.h], [ncclGetVersion(0)], [the example of a call into NCCL])
OPTRACE_OPTIONAL_MODULE([MPI], [mpi-c], [mpi], [liboptrace-mpi])
OPTRACE_OPTIONAL_MODULE([CLBLAST], [clblast], [clblast], [the example of a call into CLBlast])
OPTRACE_PYTHON
OPTRACE_FORTRAN

# What a program that links the archive needs too: any program, if there is only the archive.
AC_SUBST([PRIVATE_LIBS], ["$OPENCL_LIBS $JANSSON_LIBS $LIBDW_LIBS $LIBS -pthread"])
AS_IF([test "$enable_shared" = no], [AC_SUBST([PUBLIC_LIBS], [$PRIVATE_LIBS])])
AC_SUBST([enable_shared])
AC_SUBST([enable_static])
AC_SUBST([with_mpi])

AC_CONFIG_FILES([Makefile optrace.pc optrace-uninstalled.pc optrace-mpi.pc
  optrace-fortran.pc optrace-fortran-uninstalled.pc
  cmake/optrace-config.cmake cmake/optrace-config-version.cmake])
AC_OUTPUT

AC_MSG_NOTICE([liboptrace $PACKAGE_VERSION will be built with
    OpenCL back end:          $with_opencl
    OpenCL layer:             $with_layer
    footprints (libclang):    $with_libclang
    CUDA back end:            $with_cuda
    MPI library:              $with_mpi
    Python package:           $with_python
    Fortran module:           $with_fortran
    DLPack:                   $with_dlpack
    source lines (libdw):     $with_libdw
    training example (zlib):  $with_zlib
    text prompts (PCRE2):     $with_pcre2
    picture example (stb):    $with_stb
    CLBlast example:          $with_clblast
    NCCL example:             $with_nccl])
