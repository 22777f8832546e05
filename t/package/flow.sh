#!/bin/sh
# The flow example takes a launch a step, and draws vortices of both spins around a grey cylinder.
# shellcheck source=t/package/common.sh
. "${top_srcdir:?}/t/package/common.sh"
unset OPTRACE_EAGER

"$top_builddir/tools/optrace" devices >/dev/null 2>&1 || skip_all 'there is no device'

runs() {
    exits_with 0 "$top_builddir/examples/flow" flow.ppm 64 300 &&
        contains stdout '300 steps of 256 x 64 cells in 300 launches'
}

# A cylinder with a radius of 6.4 covers about 129 cells.
has_vortices() {
    tail -c $((3 * 256 * 64)) flow.ppm | od -An -v -tu1 -w3 | awk '
        $1 == 255 && $3 < 128 { red++ } $3 == 255 && $1 < 128 { blue++ }
        $1 == $3 && $1 < 128 { grey++ } $2 > 240 { calm++ }
        END { exit !(red > 30 && blue > 30 && grey > 120 && grey < 140 && calm > 12000) }'
}

check 'it runs' runs
check 'the picture shows the flow' has_vortices
check 'a picture that cannot be written is an error' \
    exits_with 1 "$top_builddir/examples/flow" missing/flow.ppm 64 0
done_testing
