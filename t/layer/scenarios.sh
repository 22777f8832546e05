#!/bin/sh
# Each ordering mechanism and each kind of access: clean when right, and found when wrong.
# shellcheck source=t/layer/common.sh
. "${top_srcdir:?}/t/layer/common.sh"

record() {
    "$optrace" record -o run.optrace --json live.json -- "$@" </dev/null >stdout 2>stderr
    status=$?
}

# ended_with STATUS TEXT: the last run did, and its recording gives the same races.
ended_with() {
    test "$status" = "$1" || ! cat stderr && contains stderr "$2" && shift 2 && recording_agrees "$@"
}

"$scenario" >list
while read -r name kind; do
    record "$scenario" "$name" right
    if test "$status" = 77; then
        skip "$name" 'the device lacks this'
        continue
    fi
    check "$name: right is clean" ended_with 0 'optrace: 0 errors, 0 warnings'
    record "$scenario" "$name" wrong
    if test "$status" = 77; then
        skip "$name: wrong" 'it could hang this driver'
    elif test "$kind" = race; then
        check "$name: wrong is a race" ended_with 1 '[race]'
    else
        check "$name: wrong is only a warning of kind $kind" ended_with 0 "[$kind]"
    fi
done <list

for seed in 1 2 3 4; do
    record "$top_builddir/t/layer/shuffle" "$seed" 0
    if test "$status" = 77; then
        skip "seed $seed" 'the device has no out-of-order queue'
        continue
    fi
    check "seed $seed: random commands with no race are clean" ended_with 0 ' 0 errors, 0 warnings'
    record "$top_builddir/t/layer/shuffle" "$seed" 1
    check "seed $seed: one race among them is found" ended_with 1 '[race]' counts
    record "$top_builddir/t/layer/shuffle" "$seed" 1000
    check "seed $seed: many races count the same in the recording" ended_with 1 'times) [race]' counts
done
done_testing
