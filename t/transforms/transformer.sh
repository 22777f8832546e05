#!/bin/sh
# The transformer example follows PyTorch's losses from the same start, and resumes where it stopped.
# shellcheck source=t/package/common.sh
. "${top_srcdir:?}/t/package/common.sh"

test "${OPTRACE_TEST_ALL:-}" = 1 || skip_all 'it builds many kernels: set OPTRACE_TEST_ALL=1'
"$top_builddir/tools/optrace" devices >/dev/null 2>&1 || skip_all 'there is no device'
awk 'BEGIN { for (i = 1; i <= 400; i++) print i " squared is " i * i }' >text

train() { "$top_builddir/examples/transformer" text --layers 1 --width 64 --length 16 --batch 4 "$@"; }

# has_loss STEP LOSS: the losses are those of bench/torch_peer.py's model under PyTorch's AdamW.
has_loss() {
    awk -v step="$1" -v loss="$2" '$1 == step && ($2 - loss) ^ 2 < 1e-6 { found = 1 }
        END { exit !found }' stdout
}

follows_pytorch() { exits_with 0 train --steps 30 --state whole && has_loss 10 4.3582 && has_loss 30 2.9203; }

resumes() {
    exits_with 0 train --steps 13 --state parts && exits_with 0 train --steps 30 --state parts &&
        contains stdout 'Resuming after step 13' && has_loss 30 2.9203
}

refuses_other_sizes() {
    cp whole before && exits_with 3 train --length 8 --state whole && contains stderr 'other sizes' &&
        cmp whole before
}

check "its losses are PyTorch's" follows_pytorch
check 'it resumes from its file' resumes
check "another model's file is refused, and stays as it was" refuses_other_sizes
check 'so is a place where it cannot save, before it trains' exits_with 2 train --state no/folder
check 'a bad option is refused' exits_with 2 train --batch 0
done_testing
