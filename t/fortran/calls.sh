#!/bin/sh
# shellcheck source=t/fortran/common.sh
. "${top_srcdir:?}/t/fortran/common.sh"
run_fortran calls
