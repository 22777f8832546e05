#!/bin/sh
# The sparse solver finds known solutions, and its reader refuses bad files with their line.
# shellcheck source=t/package/common.sh
. "${top_srcdir:?}/t/package/common.sh"

solver=$top_builddir/examples/sparse_solver
"$top_builddir/tools/optrace" devices >/dev/null 2>&1 || skip_all 'there is no device'

# write FILE KIND LINE...
write() {
    file=$1 kind=$2
    shift 2
    printf '%s\n' "%%MatrixMarket matrix $kind" "$@" >"$file"
}

# solves 'X...' FILE...
solves() {
    solution=$1
    shift
    exits_with 0 "$solver" "$@" &&
        test "$(awk 'NR > 2 { printf "%s%.6g", (NR > 3 ? " " : ""), $1 }' stdout)" = "$solution"
}

# refuses MESSAGE KIND LINE...
refuses() {
    message=$1
    shift
    write bad.mtx "$@"
    exits_with 2 "$solver" bad.mtx && contains stderr "$message"
}

write b.mtx 'array real general' '3 1' 6 10 8
write lower.mtx 'coordinate integer symmetric' '% A comment' '3 3 5' '3 3 2' '1 1 4' '2 1 1' '' \
    '2 2 3' '3 2 1'
check 'a symmetric matrix gets its other triangle' solves '1 2 3' lower.mtx b.mtx
check 'it is solved as it is' contains stderr 'on A x = b'
check 'without a right side, the solution is all ones' solves '1 1 1' lower.mtx

write general.mtx 'coordinate real general' '3 3 5' '1 2 3.0e0' '2 1 1' '2 3 1.5' '2 3 1.5' '3 1 8'
sed 's/$/\r/' general.mtx >windows.mtx
check 'a general one is solved too, and its repeated entries add up' solves '1 2 3' windows.mtx b.mtx
write pattern.mtx 'coordinate pattern general' '3 3 5' '1 1' '1 2' '2 2' '2 3' '3 3'
check 'the entries of a pattern are ones' solves '4 2 8' pattern.mtx b.mtx
awk 'BEGIN {
    print "%%MatrixMarket matrix coordinate double symmetric\n40 40 79\n1 1 1e30"
    for (i = 2; i <= 40; i++) print i, i, (i < 40 ? 2 : 1) "\n" i, i - 1, -1
}' >penalty.mtx
check 'one huge row does not hide the errors of the others' solves "$(yes 1 | head -40 | xargs)" penalty.mtx
write singular.mtx 'coordinate pattern general' '3 3 5' '1 1' '1 2' '2 1' '2 2' '3 3'
check 'a system without a solution fails' exits_with 1 "$solver" singular.mtx b.mtx

real='coordinate real general'
check 'complex numbers are refused' refuses 'bad.mtx:1: the field' 'coordinate complex general'
check 'so is a row out of range' refuses 'bad.mtx:3: the row' "$real" '1 1 1' '2 1 1'
check 'and a decimal comma' refuses 'bad.mtx:3: the value' "$real" '1 1 1' '1 1 1,5'
check 'and a file that ends early' refuses 'ends before' "$real" '2 2 2000000000' '1 1 1'
check 'and one that goes on' refuses 'bad.mtx:4: there are more' "$real" '1 1 1' '1 1 1' '1 1 1'
check 'and a huge, empty matrix' refuses 'singular' "$real" '2000000000 2000000000 0'
done_testing
