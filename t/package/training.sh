#!/bin/sh
# The training example matches PyTorch, builds few kernels, and survives a forgotten wait.
# shellcheck source=t/package/common.sh
. "${top_srcdir:?}/t/package/common.sh"

data=${FASHION_MNIST:-/usr/share/datasets/fashion-mnist}
train=$top_builddir/examples/train
test -d "$data" || skip_all 'install dataset-fashion-mnist, or set FASHION_MNIST to its folder'

# The counts of built kernels need a cache that starts empty.
export OPTRACE_CACHE_DIR="$scratch/kernels"
unset OPTRACE_EAGER OPTRACE_RACES OPTRACE_LOG

# Epoch, test loss and accuracy from PyTorch 2.13.
cat >pytorch <<'END'
1 0.56917 0.8079
2 0.51375 0.8260
3 0.49032 0.8325
4 0.47707 0.8361
5 0.46854 0.8387
END

# run NAME COMMAND...: keeps the epochs' rows in the file NAME, and stderr in NAME.err.
run() {
    name=$1
    shift
    "$@" >"$name.out" 2>"$name.err"
    echo $? >"$name.status"
    grep '^ *[0-9]' "$name.out" >"$name"
}

# every_epoch NAME CONDITION: the run ended well, and each of its five rows meets an awk condition.
every_epoch() {
    cat "$1.out" "$1.err"
    test "$(cat "$1.status")" = 0 && paste "$1" pytorch | awk '
        function near(a, b, most) { return a ~ /^[0-9.]+$/ && a - b <= most && b - a <= most }
        {
            epoch = $1; loss = $2; accuracy = $3; built = $5; peak = $6; races = $7
            wanted_loss = $9; wanted_accuracy = $10
        }
        NF == 10 && epoch == NR && ('"$2"') { good++ }
        { built_before = built; peak_before = peak }
        END { exit good != 5 || NR != 5 }'
}

matches_pytorch() {
    every_epoch "$1" 'near(loss, wanted_loss, 0.001) && near(accuracy, wanted_accuracy, 0.002)'
}

is_race_free() { every_epoch "$1" 'races == 0' && test ! -s "$1.err"; }

run traced "$train" "$data"
! grep -q no_device traced.err || skip_all 'there is no device'
check 'traced, it matches PyTorch' matches_pytorch traced
check 'it builds at most 50 kernels' every_epoch traced 'built > 0 && built <= 50'
check 'it builds none after the first epoch' every_epoch traced 'epoch == 1 || built == built_before'
check 'its memory is flat from the second' every_epoch traced 'epoch <= 2 || peak == peak_before'
check 'it reports no race' is_race_free traced

mkdir unpacked
for file in "$data"/*ubyte*; do
    gzip -dcf "$file" >"unpacked/$(basename "$file" .gz)"
done
run again "$train" unpacked
check 'a second run, on files that are not gzipped, matches too' matches_pytorch again
check 'it builds no kernel' every_epoch again 'built == 0'

run eager env OPTRACE_EAGER=1 "$train" "$data"
check 'eager, it matches PyTorch' matches_pytorch eager
check 'it reports no race' is_race_free eager

# Libtool splits a path at its spaces.
ln -s "$top_srcdir/examples" examples
ln -s "$top_builddir" build

# build_without EVENT: makes EVENT.c and a program from it, less the one wait for that event.
build_without() {
    sed "/optrace_wait_event(slot->$1,/d" examples/train.c >"$1.c"
    test "$(diff examples/train.c "$1.c" | grep -c '^<')" = 1 || return
    # shellcheck disable=SC2046,SC2086 # a word for each flag
    build/libtool --quiet --tag=CC --mode=link $CC -g -no-install -o "without-$1" \
        -Ibuild/generated -Iexamples "$1.c" examples/fashion_mnist.c build/liboptrace.la \
        $(pkg-config --cflags --libs zlib) -lm
}

reports_one_race() {
    every_epoch "$1" 'races > 0' && test "$(grep -c '^optrace: warning' "$1.err")" = 1
}

# names_lines EVENT CALL...: the report gives the line of each call.
names_lines() {
    event=$1
    shift
    cat "$event.err"
    for call; do
        line=$(grep -nF "$call" "$event.c" | cut -d: -f1)
        grep -qw "$event.c:${line:?}" "$event.err" || return
    done
}

# forget_wait EVENT RACING-CALL RACING-CALL
forget_wait() {
    check "it builds without the wait for '$1'" build_without "$1"
    run "$1" "./without-$1" "$data"
    check 'it reports that one race' reports_one_race "$1"
    if is_configured HAVE_LIBDW; then
        check 'the report names both lines' names_lines "$@"
    else
        skip 'the report names both lines' 'the library is built without libdw'
    fi
    check 'it still matches PyTorch' matches_pytorch "$1"
}

forget_wait filled 'optrace_write(rows_in_use(slot->pixels' 'optrace_cast(rows_in_use(slot->pixels'
forget_wait consumed 'optrace_one_hot(' 'optrace_write(rows_in_use(slot->labels'
done_testing
