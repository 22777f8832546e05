# shellcheck shell=sh
# TAP for shell tests. Sourcing this moves to a scratch folder, which goes away at the exit.
set -u
: "${top_srcdir:?run this through make check}" "${top_builddir:?}" "${CC:?}" "${MAKE:?}" "${PERL:?}"

scratch=$(mktemp -d) || exit
trap 'cd / && rm -rf "$scratch"' EXIT
trap 'exit 1' HUP INT TERM
cd "$scratch" || exit
test_count=0 failures=0

# check DESCRIPTION COMMAND...: passes if the command does, and shows its output if not.
check() {
    description=$1
    shift
    test_count=$((test_count + 1))
    if ("$@") >"$scratch/check.out" 2>&1; then
        echo "ok $test_count - $description"
    else
        failures=$((failures + 1))
        echo "not ok $test_count - $description"
        sed 's/^/# /' "$scratch/check.out"
    fi
}

# skip DESCRIPTION REASON
skip() {
    test_count=$((test_count + 1))
    echo "ok $test_count - $1 # SKIP $2"
}

skip_all() {
    echo "1..0 # SKIP $1"
    exit 0
}

done_testing() {
    echo "1..$test_count"
    test "$failures" = 0
}

# contains FILE TEXT
contains() {
    grep -qF -- "$2" "$1" && return
    echo "'$2' is not in $1, which holds:"
    head -n 40 "$1"
    return 1
}

# exits_with STATUS COMMAND...: leaves the command's output in the files stdout and stderr.
exits_with() {
    wanted=$1
    shift
    "$@" >stdout 2>stderr
    status=$?
    test "$status" = "$wanted" && return
    echo "the exit status is $status, not $wanted"
    cat stdout stderr
    return 1
}

is_configured() { grep -q "^#define $1 1" "$top_builddir/config.h"; }
