#!/bin/sh
# What 'optrace check -- PROGRAM' reports, and how it treats the program.
# shellcheck source=t/layer/common.sh
. "${top_srcdir:?}/t/layer/common.sh"

line_of() { grep -n "$1" "$top_srcdir/t/layer/rig.c" | cut -d: -f1; }

names_both_calls() {
    exits_with 1 "$optrace" check --json f.json -- "$scenario" wait_list wrong &&
        contains stderr 'error: race on bytes 0 to 4095 of buffer1' &&
        contains stderr 'written by clEnqueueFillBuffer on queue 1' &&
        contains stderr 'read by clEnqueueReadBuffer on queue 2' &&
        contains f.json '"kind": "race", "severity": "error"' &&
        contains f.json '"buffer": "buffer1"' && contains f.json '"hint": "put the'
}

names_their_places() {
    exits_with 1 "$optrace" check --json f.json -- "$scenario" wait_list wrong &&
        contains stderr ', in produce at ' && contains stderr ', in consume at ' &&
        contains f.json "\"line\": $(line_of clEnqueueReadBuffer)," &&
        contains f.json "\"other_line\": $(line_of clEnqueueFillBuffer),"
}

counts_a_rectangle() {
    exits_with 1 "$optrace" check -- "$scenario" rectangles wrong &&
        contains stderr 'race on bytes 711 to 711 of buffer1'
}

names_the_argument() {
    exits_with 1 "$optrace" check --strict -- "$scenario" const_argument wrong &&
        contains stderr 'of loose (argument 0, in)' && contains stderr 'which is not const' &&
        contains stderr 'declare it const'
}

passes_through() {
    # shellcheck disable=SC2016 # for the inner shell
    echo in | exits_with 7 "$optrace" check -- sh -c 'cat; echo "$1" >&2; exit 7' sh --strict &&
        test "$(cat stdout)" = in && contains stderr --strict &&
        contains stderr 'the layer never loaded'
}

passes_signals() {
    mkfifo started || return
    "$optrace" check -- sh -c 'trap "kill \$!; exit 5" TERM; sleep 60 & echo >started; wait' &
    read -r _ <started
    kill -TERM $!
    wait $!
    test $? = 5
}

dies_like_the_program() {
    # shellcheck disable=SC2016 # for the inner shell and for Perl
    "$PERL" -e 'system @ARGV; exit(($? & 127) != 15)' "$optrace" check -- sh -c 'kill -TERM $$'
}

keeps_each_process() {
    # shellcheck disable=SC2016 # for the inner shell
    exits_with 1 "$optrace" record -o run.optrace -- sh -c \
        '"$0" wait_list wrong & "$0" wait_list wrong & "$0" write_range wrong; wait; kill -KILL $$' \
        "$scenario" && contains stderr '(2 times)' && contains stderr 'optrace: 2 errors' &&
        for file in run.optrace run.2.optrace run.3.optrace; do
            exits_with 1 "$optrace" check "$file" || return
        done
}

keeps_old_files() {
    echo precious | tee old.optrace >old.json &&
        exits_with 2 "$optrace" record -o old.optrace --timeline old.json -- ./absent &&
        exits_with 1 "$optrace" record -o old.optrace --timeline old.json -- false &&
        contains stderr "'old.optrace' is not written" &&
        contains old.optrace precious && contains old.json precious
}

spares_a_numbered_input() {
    echo precious >two.2.optrace
    # shellcheck disable=SC2016 # for the inner shell
    exits_with 2 "$optrace" record -o two.optrace -- sh -c '"$0" wait_list right; "$0" wait_list right' \
        "$scenario" two.2.optrace && contains stderr 'is the same file as' &&
        contains two.2.optrace precious && contains two.optrace 'optrace 1'
}

repairs() {
    exits_with 1 "$optrace" check --repair -- "$scenario" stale_read wrong &&
        contains stdout 'read 7' && contains stderr '  repaired: '
}

repairs_every_race() {
    exits_with 1 "$optrace" check --repair --json f.json -- "$top_builddir/t/layer/shuffle" 5 1000 &&
        ! grep '"repaired": false' f.json
}

lets_a_context_end() {
    timeout 60 "$optrace" check --repair --timeline t.json -- "$scenario" context_destructor right
    case $? in 0) test "$(grep -o '"name": *"clEnqueueWriteBuffer"' t.json | wc -l)" -ge 2 ;; 77) ;; *) false ;; esac
}

admits_no_repair() {
    exits_with 1 "$optrace" check --repair -- "$scenario" user_event wrong &&
        contains stderr 'not repaired: '
}

# suppressed STATUS TEXT LINES: with printf's escapes in the lines.
suppressed() {
    printf '%b' "$3" >known.txt
    exits_with "$1" "$optrace" check --suppressions known.txt -- "$scenario" wait_list wrong &&
        contains stderr "$2"
}

# shellcheck disable=SC2016 # for Perl
writes_a_timeline() {
    exits_with 0 "$optrace" check --timeline t.json -- "$scenario" fill_then_kernel right &&
        contains stderr opaque && contains t.json '"opaque"' &&
        exits_with 0 "$optrace" check --timeline t.json -- "$scenario" third_queue right &&
        "$PERL" -MJSON::PP -0777 -ne '
            my @events = @{ decode_json($_)->{traceEvents} };
            my %by_name = map { $_->{name} => $_ } grep { $_->{ph} eq "X" } @events;
            my ($fill, $read) = @by_name{qw(clEnqueueFillBuffer clEnqueueReadBuffer)};
            $fill->{tid} != $read->{tid} && $fill->{ts} + $fill->{dur} <= $read->{ts} or die;
            grep { $_->{ph} eq "s" } @events or die "no arrow";' t.json
}

refuses() {
    text=$1
    shift
    exits_with 2 "$optrace" "$@" && contains stderr "$text"
}

# The installation is moved, so this holds only where bin and lib are neighbours.
works_installed() {
    unset MAKEFLAGS MFLAGS MAKELEVEL
    $MAKE -C "$top_builddir" install-pkglibLTLIBRARIES install-preloadDATA install-binPROGRAMS DESTDIR="$scratch/stage" &&
        exits_with 1 "$(find stage -name optrace)" check -- "$scenario" wait_list wrong &&
        contains stderr '[race]'
}

exports_entry_points() {
    nm -D --defined-only "$top_builddir/tools/layer/.libs/optrace-layer.so" >symbols &&
        test "$(awk '{ printf "%s ", $3 }' symbols)" = 'clDeinitLayer clGetLayerInfo clInitLayer clInitLayerWithProperties '
}

check 'a race names both calls, their queues and the bytes' names_both_calls
if is_configured HAVE_LIBDW; then
    check 'and their functions and lines' names_their_places
    check 'a suppression matches a place' suppressed 0 '1 suppressed' \
        "race layer/rig.c:$(line_of clEnqueueFillBuffer) cons*"
else
    skip 'source places' 'built without libdw'
fi
check 'two rectangles share exactly their common byte' counts_a_rectangle
check 'a possible race names the argument, and fails --strict' names_the_argument
check 'input, output, arguments and the status pass through' passes_through
check '--strict fails if nothing was checked' exits_with 1 "$optrace" check --strict -- true
check 'a signal reaches the program' passes_signals
check 'the command dies of the signal that the program died of' dies_like_the_program
check 'each process keeps its findings and its recording' keeps_each_process
check 'a run that records nothing leaves the old files' keeps_old_files
check "a second process's recording replaces no input" spares_a_numbered_input
check '--repair gives the read its data' repairs
check '--repair repairs every race of a random program' repairs_every_race
check '--repair says what it could not repair' admits_no_repair
check 'a suppression matches the calls in either order' suppressed 0 '0 errors, 0 warnings, 1 supp' \
    '\0357\0273\0277# known\r\n\r\n *\t*Fill*  clEnqueueReadBuffer # why\r\n'
check 'both patterns must match' suppressed 1 'known.txt:1: note: this suppression matched nothing' \
    'race *Fill* *Fill*'
check 'the kind must match' suppressed 1 '1 error' 'possible_race *'
check 'a wrong kind is refused by its line' suppressed 2 "known.txt:2: error: unknown kind 'rase'" \
    '\nrase *'
check 'a missing pattern is refused' suppressed 2 'a pattern is missing' 'race'
check 'a timeline has device times, tracks and arrows' writes_a_timeline
check 'a missing program is refused' refuses "cannot run './absent'" check -- ./absent
check 'record needs a file' refuses 'needs -o FILE' record -- true
check 'a bad path is refused before the run' refuses 'no/f: error' record -o no/f -- true
check 'a context still ends under --repair and --timeline' lets_a_context_end
check 'a file takes no --repair' refuses 'does not take --repair' check f.optrace --repair
if grep -qx 'libdir = .{exec_prefix}/lib' "$top_builddir/Makefile"; then
    check 'an installed command finds its layer' works_installed
else
    skip 'an installed command finds its layer' 'libdir is not the default'
fi
check 'the layer exports only its entry points' exports_entry_points
done_testing
