#!/bin/sh
# liboptrace-mpi and the examples, on several ranks of this machine.
# shellcheck source=t/kernels/common.sh
. "${top_srcdir:?}/t/kernels/common.sh"

is_configured HAVE_MPI || skip_all 'this build has no MPI'
command -v mpirun >/dev/null || skip_all 'there is no mpirun'

# on_ranks COUNT COMMAND...
on_ranks() { timeout 600 mpirun -n "$@" </dev/null; }

ops_pass() {
    exits_with 0 on_ranks 3 build/t/kernels/ranks && cat stdout stderr &&
        grep -q '^1\.\.[1-9]' stdout && ! grep -q '^not ok' stdout
}

heat_matches() {
    exits_with 0 on_ranks 2 build/examples/heat && cat stdout stderr &&
        grep -q '^rows  65 to 128 .* from plain C' stdout && test "$(grep -c ', 0 races' stdout)" = 2
}

# Sums are rounded differently, which may tip an image or two.
training_matches() {
    exits_with 0 build/examples/train "$data" && grep '^ *[0-9]' stdout >alone &&
        exits_with 0 on_ranks 2 build/examples/train "$data" && cat alone stdout stderr &&
        contains stdout 'in 2 ranks' && grep '^ *[0-9]' stdout | paste alone - | awk '
            function near(a, b, most) { return a - b <= most && b - a <= most }
            $1 == NR && $8 == NR && near($2, $9, 0.0001) && near($3, $10, 0.0005) && $14 == 0 { good++ }
            END { exit good != 5 || NR != 5 }'
}

# The stand-in would take minutes over all the images, so it gets the first of them.
# shellcheck disable=SC2016 # the variables are Perl's
cut_data() {
    mkdir few
    for set in train t10k; do
        for file in "$data/$set"-*ubyte*; do
            gzip -dcf "$file" | "$PERL" -e '
                read STDIN, my $head, 8;
                my $has_pixels = unpack("N", $head) == 2051;
                read STDIN, my $rest, $has_pixels ? 8 + 257 * 784 : 257;
                print substr($head, 0, 4), pack("N", 257), $rest' >"few/$(basename "$file" .gz)"
        done
    done
    data=few
}

test_ranks() {
    check "$1: the ops, on three ranks" ops_pass
    check "$1: the heat equation, on two" heat_matches
    data=${FASHION_MNIST:-/usr/share/datasets/fashion-mnist}
    if test -d "$data" && test -x build/examples/train; then
        test "$1" != cuda || cut_data
        check "$1: training on two matches one process" training_matches
    else
        skip "$1: training on two matches one process" 'it needs zlib and dataset-fashion-mnist'
    fi
}

on_back_end opencl test_ranks
on_back_end cuda test_ranks
done_testing
