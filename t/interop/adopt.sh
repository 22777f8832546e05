#!/bin/sh
# examples/adopt matches plain C, with one trace, one launch a frame and no memory of the library's.
# shellcheck source=t/package/common.sh
. "${top_srcdir:?}/t/package/common.sh"
unset OPTRACE_EAGER OPTRACE_DEVICE
adopt=$top_builddir/examples/adopt

"$top_builddir/tools/optrace" devices 2>/dev/null | grep -q 'opencl:0' ||
    skip_all 'there is no OpenCL device'

agrees() {
    exits_with 0 "$@" && contains stdout '; 0 channels differ' && ! grep -q '^0 spikes' stdout
}

is_lean() {
    agrees "$adopt" && contains stdout '1 trace, 20 launches, 0 bytes' && test ! -s stderr
}

is_timed() {
    agrees env OPTRACE_TIMELINE=adopt.json "$adopt" &&
        test "$(grep -c '"cat":"kernel"' adopt.json)" = 20
}

is_dumped() {
    agrees env OPTRACE_DUMP=adopt.optrace "$adopt" 64 2 &&
        test "$(grep -c 'copy(.*@s' adopt.optrace)" = 2
}

check 'it matches plain C, with nothing copied and no report' is_lean
check 'so it does when its queue is held back at random' agrees env OPTRACE_SHAKE=1 "$adopt"
check 'a timeline has its launches, though its queue keeps no times' is_timed
check 'a dump has its ops on the wrapped objects' is_dumped
check 'and can be checked' exits_with 0 "$top_builddir/tools/optrace" check adopt.optrace
done_testing
