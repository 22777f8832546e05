# shellcheck shell=sh
# shellcheck source=t/package/common.sh
. "${top_srcdir:?run this through make check}/t/package/common.sh"

optrace=$top_builddir/tools/optrace
scenario=$top_builddir/t/layer/scenario

is_configured HAVE_LIBCLANG || skip_all 'without libclang, no run with a kernel is fully checked'
"$optrace" check -- "$scenario" wait_list right 2>stderr
test $? != 77 || skip_all 'there is no OpenCL device'
loader=$(ldd "$scenario" | awk '/libOpenCL/ { print $3 }')
test -z "$loader" || grep -q OPENCL_LAYERS "$loader" || skip_all 'the ICD loader knows no layers'

# recording_agrees [counts]: for live.json and run.optrace.
recording_agrees() {
    "$optrace" check run.optrace --json file.json 2>file.err
    test $? -le 1 || ! cat file.err &&
        "$PERL" "$top_srcdir/t/layer/same_races.pl" live.json run.optrace file.json "$@"
}
