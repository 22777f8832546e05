#!/bin/sh
# Counts the instructions for each op that recording and planning a graph takes, with valgrind.
# usage: planning.sh PLANNING OPS...
set -eu
program=$1
shift
counts=$(mktemp)
trap 'rm -f "$counts"' EXIT

printf '%-14s' 'ops'
printf ' %8s' "$@"
for graph in $("$program"); do
    printf '\n%-14s' "$graph"
    for ops; do
        made=$(LD_BIND_NOW=1 valgrind -q --tool=callgrind --toggle-collect='record_and_plan*' \
            --callgrind-out-file="$counts" "$program" "$graph" "$ops")
        printf ' %8d' $(($(sed -n 's/^totals: //p' "$counts") / ${made% *}))
    done
done
echo
