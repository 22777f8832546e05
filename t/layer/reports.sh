#!/bin/sh
# What makes 'optrace check -- PROGRAM' a gate: it hides nothing, names the user's own lines, and
# writes files for a CI job.
# shellcheck source=t/layer/common.sh
. "${top_srcdir:?}/t/layer/common.sh"

line_of() { grep -n "$2" "$top_srcdir/t/layer/$1" | cut -d: -f1; }

# with_rules RULES STATUS TEXT PROGRAM...
with_rules() {
    printf '%b' "$1" >known.supp
    status=$2 text=$3
    shift 3
    exits_with "$status" "$optrace" check --suppressions known.supp -- "$@" && contains stderr "$text"
}

# baseline_holds PROGRAM...: with the file that one run writes, the next run is clean.
baseline_holds() {
    exits_with 1 "$optrace" check --write-suppressions new.supp -- "$@" &&
        exits_with 0 "$optrace" check --strict --suppressions new.supp -- "$@" &&
        ! grep 'matched nothing' stderr
}

keeps_old_rules() {
    printf 'race *Fill* *Copy* # known' >known.supp
    exits_with 1 "$optrace" check --suppressions known.supp --write-suppressions new.supp -- \
        "$scenario" hidden_races wrong && contains new.supp 'race *Fill* *Copy* # known' &&
        exits_with 0 "$optrace" check --suppressions new.supp -- "$scenario" hidden_races wrong &&
        contains stderr '4 suppressed'
}

tells_two_bugs_apart() {
    exits_with 1 "$optrace" check --write-suppressions new.supp -- "$scenario" two_bugs wrong &&
        contains stderr 'optrace: 2 errors' && sed 2q new.supp >first.supp &&
        exits_with 1 "$optrace" check --suppressions first.supp -- "$scenario" two_bugs wrong &&
        contains stderr "orders.c:$(line_of orders.c 'the second bug')" &&
        ! grep "orders.c:$(line_of orders.c 'the first bug')" stderr
}

# race_in NAME: a program whose source has that name, and a race.
race_in() {
    cat >"$1.c" <<'END' &&
#include "layer/rig.h"
int main(void)
{
    open_rig();
    for (int i = 0; i < 2; i++)
        clEnqueueFillBuffer(i ? first : second, buffer, "", 1, 0, 1, ALONE);
    return clFinish(first) || clFinish(second);
}
END
        $CC -g -D_GNU_SOURCE -I"$top_srcdir/t" -o "$1" "$1.c" "$top_srcdir/t/layer/rig.c" -lOpenCL
}

tells_names_apart() {
    race_in 'é' && race_in 'ü' && baseline_holds ./é &&
        exits_with 1 "$optrace" check --suppressions new.supp -- ./ü
}

names_the_host_line() {
    exits_with 1 "$optrace" check --json f.json -- "$scenario" early_use_by_thread wrong &&
        contains stderr 'read by the host, in load at ' && contains stderr 'from use_middle at ' &&
        contains f.json '"cause": "host_use"'
}

# build_wrapped LEVEL
build_wrapped() {
    cp "$top_srcdir/t/layer/wrapped.cpp" . && c++ -g "$1" -o wrapped wrapped.cpp -lOpenCL
}

skips_a_binding() {
    build_wrapped -O2 && exits_with 1 "$optrace" check -- ./wrapped &&
        contains stderr "wrapped.cpp:$(line_of wrapped.cpp 'the first bug'): error: " &&
        contains stderr "wrapped.cpp:$(line_of wrapped.cpp 'the second bug'): error: " &&
        with_rules 'race opencl.hpp' 0 '2 suppressed' ./wrapped
}

gives_the_python_line() {
    exits_with 1 "$optrace" check -- "$python" "$top_srcdir/t/layer/wrapped.py" &&
        contains stderr "wrapped.py:$(line_of wrapped.py 'the first bug'): error: " &&
        contains stderr "wrapped.py:$(line_of wrapped.py 'the second bug'): error: "
}

# shellcheck disable=SC2016 # for Perl
writes_sarif() {
    exits_with 1 "$optrace" check --sarif f.sarif -- "$scenario" two_bugs wrong &&
        "$PERL" -MJSON::PP -0777 -ne '
            my $log = decode_json($_);
            my $run = $log->{runs}[0];
            $log->{version} eq "2.1.0" && @{ $run->{results} } == 2 or die;
            $run->{invocations}[0]{executionSuccessful} or die;
            for my $result ( @{ $run->{results} } ) {
                $run->{tool}{driver}{rules}[ $result->{ruleIndex} ]{id} eq "race" or die;
                $result->{level} eq "error" && $result->{relatedLocations} or die;
                $result->{locations}[0]{physicalLocation}{artifactLocation}{uri} or die;
            }' f.sarif
}

writes_sarif_of_a_file() {
    printf 'optrace 1\ninput x: f32[4]\ns = new_stream()\nwrite(x) @s\ny = clone(x)\n' >'a b.optrace'
    exits_with 1 "$optrace" check 'a b.optrace' --sarif f.sarif &&
        contains f.sarif '"uri": "a%20b.optrace"}, "region": {"startLine": 5}'
}

# is_unchecked COMMAND...
is_unchecked() {
    exits_with 2 "$optrace" check --sarif f.sarif -- "$@" &&
        contains stderr "'scenario' used OpenCL and was not checked: its environment has lost" &&
        contains f.sarif '"executionSuccessful": false'
}

ends_after_failure() {
    timeout 60 "$optrace" check "$@" -- "$scenario" failed_user_event right
    case $? in 0 | 77) ;; *) false ;; esac
}

names_the_timeline() {
    exits_with 0 "$optrace" check --timeline t.json -- "$scenario" wait_list right &&
        test "$(grep 'timeline is in' stderr)" = 'optrace: the timeline is in t.json' &&
        contains stderr 'costliest commands'
}

repairs_the_host() {
    exits_with 1 "$optrace" check --repair -- "$scenario" changed_source wrong &&
        contains stderr 'repaired: the call waited'
}

# without_keys STATUS ACCEPTS SCENARIO right|wrong
without_keys() {
    echo 'int pkey_alloc(void) { return -1; }' >no_keys.c && $CC -shared -fPIC -o no_keys.so no_keys.c &&
        exits_with "$1" env LD_PRELOAD="$scratch/no_keys.so" OPTRACE_LAYER_ACCEPT_UNGUARDED="$2" \
            "$optrace" check -- "$scenario" "$3" "$4" && contains stderr 'no protection keys'
}

guards_without_keys() {
    without_keys 0 1 early_use_by_thread right && without_keys 1 0 early_use_by_thread wrong
}

fails_without_preload() {
    exits_with 2 "$optrace" check -- env -u OPTRACE_LAYER_ACCEPT_UNGUARDED -u LD_PRELOAD \
        "$scenario" early_use_by_thread wrong && contains stderr 'LD_PRELOAD was lost'
}

# Whether it is an error or unchecked depends on how soon the process ends.
# shellcheck disable=SC2016 # for the inner shell
fails_in_the_background() {
    ! "$optrace" check -- sh -c '"$0" wait_list wrong &
        until grep -qs optrace-layer "/proc/$!/maps" || ! kill -0 $!; do sleep 0.01; done' \
        "$scenario" 2>stderr && grep -Eq '\[race\]|still running' stderr
}

guards_nothing_if_asked() {
    exits_with 0 env -u OPTRACE_LAYER_ACCEPT_UNGUARDED \
        "$optrace" check --no-page-guard -- "$scenario" early_use_by_thread wrong && ! grep LD_PRELOAD stderr
}

# stays_small NAME COUNT: the layer adds at most 16 MiB, and 4 KiB for each, to the plain peak.
stays_small() {
    plain=$("$top_builddir/t/layer/scale" "$@") &&
        exits_with 0 timeout 300 "$optrace" check --strict -- "$top_builddir/t/layer/scale" "$@" &&
        read -r _ peak <stdout && test $((peak - ${plain#* })) -lt $((16384 + 4 * $2))
}

check 'one missing wait gives one finding' with_rules '' 1 'optrace: 1 error' "$scenario" hidden_races wrong
check 'a suppressed race hides no later one' \
    with_rules 'race *Copy*' 1 'read by clEnqueueReadBuffer' "$scenario" hidden_races wrong
check 'nor one with a command that it covers' \
    with_rules 'race *Fill*' 1 'written by clEnqueueWriteBuffer' "$scenario" hidden_races wrong
check "written suppressions hide today's findings" baseline_holds "$scenario" hidden_races wrong
check 'and those of a random program' baseline_holds "$top_builddir/t/layer/shuffle" 6 1000
check 'and those of the host' baseline_holds "$scenario" changed_source wrong
check 'they keep the rules that were given' keeps_old_rules
if is_configured HAVE_LIBDW; then
    check 'two bugs behind one function are two findings' tells_two_bugs_apart
    check 'an early use names the line of the load' names_the_host_line
else
    skip 'stacks' 'built without libdw'
fi
# A program that has no sanitizer cannot load a layer that has one.
case $CFLAGS in *sanitize*) is_plain=false ;; *) is_plain=true ;; esac
if $is_plain && is_configured HAVE_LIBDW && echo '#include <CL/opencl.hpp>' | c++ -xc++ -M - >/dev/null 2>&1; then
    check "a finding skips opencl.hpp, which a suppression may still name" skips_a_binding
else
    skip 'opencl.hpp' 'needs libdw, c++, opencl-clhpp-headers and no sanitizer'
fi
if $is_plain && is_configured HAVE_LIBDW; then
    check 'a written suppression names only its own file, in any script' tells_names_apart
else
    skip 'names beyond ASCII' 'needs libdw and no sanitizer'
fi
python=${PYTHON:-python3}
if $is_plain && "$python" -c 'import pyopencl' 2>/dev/null; then
    check 'a finding under PyOpenCL has the Python line' gives_the_python_line
else
    skip 'PyOpenCL' 'needs pyopencl in PYTHON, and no sanitizer'
fi
check 'SARIF has the rules, results and places' writes_sarif
check "and a file's findings" writes_sarif_of_a_file
check 'a program that loses the layer is no success' \
    is_unchecked env -u OPENCL_LAYERS "$scenario" freed_source right
# shellcheck disable=SC2016 # for the inner shell
check 'nor is one of its processes' \
    is_unchecked sh -c '"$0" wait_list right && OPENCL_LAYERS= "$0" freed_source right' "$scenario"
check 'a program with no OpenCL is' exits_with 0 "$optrace" check -- true
check 'a racing process that outlives the program is not' fails_in_the_background
check 'a context ends after a failed user event under --repair' ends_after_failure --repair
check 'and under --timeline' ends_after_failure --timeline t.json
check "a timeline goes by the user's name for it" names_the_timeline
check '--repair waits for a transfer that the host would spoil' repairs_the_host
check 'whole pages are guarded with no protection key' guards_without_keys
check 'but a run that leaves part of a target unguarded is no success' \
    without_keys 2 0 early_use_by_thread right
check 'nor is one that loses the preloaded library' fails_without_preload
check '--no-page-guard leaves an early use alone' guards_nothing_if_asked
for program in 'wavefront 4000' 'user_events 5000' 'tiles 3000' 'transfers 5000'; do
    if $is_plain; then
        # shellcheck disable=SC2086 # two words
        check "$program: the check needs little memory" stays_small $program
    else
        skip "$program" 'a sanitizer keeps freed memory'
    fi
done
done_testing
