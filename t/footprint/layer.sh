#!/bin/sh
# The layer finds races between launches from their source, and else by observing them.
# shellcheck source=t/layer/common.sh
. "${top_srcdir:?}/t/layer/common.sh"

export OPTRACE_FOOTPRINT_LOG="$PWD/launches.log"

# gives STATUS TEXT LOGGED ARGUMENT...
gives() {
    wanted=$1 text=$2 logged=$3
    shift 3
    rm -f launches.log
    "$optrace" check -- "$top_builddir/t/footprint/launches" "$@" >stdout 2>stderr
    test $? = "$wanted" || ! cat stderr && contains stderr "$text" && contains launches.log "$logged"
}

clean='0 errors, 0 warnings'

check 'launches side by side are clean' gives 0 "$clean" 'settled affine' source affine 0 8
check 'an overlap is a race on its bytes' gives 1 'race on bytes 24 to 31 ' settled source affine 0 6
check 'also in a linked program' gives 1 'race on bytes 24 to 31 ' settled parts affine 0 6
check 'and in one made again from its binary' gives 1 'race on bytes 24 to 31 ' settled binary affine 0 6
check "a build option's macro is the driver's" gives 0 "$clean" 'settled relaxed' source relaxed 0 8
check 'so is one in an included file' gives 0 "$clean" 'settled included' source included 0 8
check 'atomics do not race with each other' gives 0 "$clean" settled source count 3 3

# order[i] is i * i % 101.
check 'scatters that interleave are clean' gives 0 "$clean" 'observed scatter' source scatter 0 8
check 'observing leaves the result alone' contains stdout 'sum 16'
check 'scatters that meet race on that element' gives 1 'race on bytes 196 to 199 ' observed source scatter 0 7
check 'lanes are observed exactly' gives 1 'race on 8 of the bytes 788 to 799 ' observed source parts 0 7
check 'so are members' gives 1 'race on bytes 228 to 231 ' observed source parts 25 32
check 'and vstore' gives 1 'race on bytes 1032 to 1039 ' observed source parts 1 8

# These launches meet whichever runs first, so that the test does not depend on timing.
check 'a shared counter may keep launches apart' gives 0 'atomic variable' observed source append 0 0
check 'two counters do not' gives 1 'race on bytes 32 to 63 ' observed source append 0 1

export OPTRACE_OBSERVE=never
check 'unobserved, a scatter is only a possible race' \
    gives 0 '[possible_race]' 'unsettled scatter: its source does not decide' source scatter 0 7

export OPTRACE_LIBCLANG="$PWD/missing/libclang.so"
check 'without libclang, the program is not fully checked' \
    gives 2 'not fully checked: libclang did not load' unsettled source affine 0 8

records_anyway() {
    exits_with 2 "$optrace" record -o run.optrace -- "$top_builddir/t/footprint/launches" source affine 0 8 &&
        contains run.optrace affine
}

check 'but its recording is written' records_anyway

done_testing
