# OPTRACE_PROG_PERL
# The generator runs in every build, and needs only Perl's core modules.
AC_DEFUN([OPTRACE_PROG_PERL], [
  AC_PATH_PROG([PERL], [perl])
  AS_IF([test -n "$PERL" && "$PERL" -MPod::Man -MText::Wrap -e 'use 5.014' 2>/dev/null], [],
    [AC_MSG_ERROR([Perl 5.14 or later is needed, with its core modules (Debian: perl)])])
])

# OPTRACE_WARNINGS
# Sets WARNING_CFLAGS. Warnings stop the build only on request, so that a new compiler breaks no one.
AC_DEFUN([OPTRACE_WARNINGS], [
  AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings in the source errors])])
  WARNING_CFLAGS="-Wall -Wextra"
  AS_IF([test "$enable_werror" = yes], [WARNING_CFLAGS="$WARNING_CFLAGS -Wconversion -Werror"])
  AC_SUBST([WARNING_CFLAGS])
])

# OPTRACE_VERSION_SCRIPT
# Sets the conditional HAVE_VERSION_SCRIPT if the linker can version symbols.
AC_DEFUN([OPTRACE_VERSION_SCRIPT], [
  AC_CACHE_CHECK([whether the linker takes a version script], [optrace_cv_version_script], [
    optrace_saved_LDFLAGS=$LDFLAGS
    LDFLAGS="$LDFLAGS -Wl,--version-script=conftest.map"
    echo 'V1 { global: main; };' > conftest.map
    AC_LINK_IFELSE([AC_LANG_PROGRAM], [optrace_cv_version_script=yes], [optrace_cv_version_script=no])
    LDFLAGS=$optrace_saved_LDFLAGS
  ])
  AM_CONDITIONAL([HAVE_VERSION_SCRIPT], [test "$optrace_cv_version_script" = yes])
])

# OPTRACE_SPEED_FLAGS
# Sets SPEED_CFLAGS to those of these flags that work. Recording an op is a few dozen nanoseconds of
# small calls and thread-local variables, which a shared library makes dear by default.
# The faster ways to reach thread-local data are wrong under dlopen. With -mtls-dialect=gnu2, glibc
# before 2.40 overwrites vector registers, and so a double argument. With -ftls-model=initial-exec,
# loading fails once the loader's small reserve is used up.
AC_DEFUN([OPTRACE_SPEED_FLAGS], [
  AC_CACHE_CHECK([for flags that speed up a shared library], [optrace_cv_speed_flags], [
    optrace_saved_CFLAGS=$CFLAGS
    optrace_cv_speed_flags=
    for optrace_flag in -fno-semantic-interposition -fno-plt; do
      CFLAGS="$optrace_saved_CFLAGS -Werror -fPIC $optrace_flag"
      AC_LINK_IFELSE([AC_LANG_PROGRAM([_Thread_local int count;], [return count;])],
        [optrace_cv_speed_flags="$optrace_cv_speed_flags $optrace_flag"])
    done
    CFLAGS=$optrace_saved_CFLAGS
  ])
  AC_SUBST([SPEED_CFLAGS], [$optrace_cv_speed_flags])
])
