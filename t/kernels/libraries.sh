#!/bin/sh
# The examples of native calls match plain C.
# shellcheck source=t/kernels/common.sh
. "${top_srcdir:?}/t/kernels/common.sh"

# prints EXAMPLE TEXT
prints() { exits_with 0 "build/examples/libraries/$1" && contains stdout "$2"; }

# try_example EXAMPLE DEVICE TEXT
try_example() {
    if test ! -x "build/examples/libraries/$1"; then
        skip "$1 on $2" 'the library is not installed'
    elif ! has_device "$2"; then
        skip "$1 on $2" 'there is no such device'
    else
        export OPTRACE_DEVICE="$2"
        check "$1 on $2" prints "$1" "$3"
    fi
}

products='4 products: 0 wrong elements, 3 replays, 0 races'
export OPTRACE_SHAKE=1
try_example clblast opencl:0 "$products"
try_example cublas cuda:0 "$products"
try_example nccl cuda:0 '4 sums: right on'
if has_standin; then
    use_standin
    echo '# on the stand-in'
    try_example cublas cuda:0 "$products"
fi
done_testing
