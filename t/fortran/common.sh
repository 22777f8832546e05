# shellcheck shell=sh
# Builds a Fortran test as a user would, through pkg-config, and runs it.
# shellcheck source=t/package/common.sh
. "${top_srcdir:?}/t/package/common.sh"

case ${CFLAGS-} in *-fsanitize*) skip_all 'gfortran does not link the runtime of the sanitizers' ;; esac
"$top_builddir/tools/optrace" devices 2>&1 | grep -q '(default' || skip_all 'there is no device'

# build_fortran PROGRAM SOURCE...
build_fortran() {
    flags=$(PKG_CONFIG_PATH=$top_builddir pkg-config --cflags --libs optrace-fortran)
    is_configured HAVE_LIBDW && flags="$flags -DHAVE_LIBDW"
    # shellcheck disable=SC2086 # a word for each flag
    $FC -cpp -fcheck=all -ffree-line-length-none -o "$@" $flags
}

# run_fortran NAME
run_fortran() {
    build_fortran "$1" "$top_srcdir/t/fortran/support.f90" "$top_srcdir/t/fortran/$1.f90" && "./$1"
}
