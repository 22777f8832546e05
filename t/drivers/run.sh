#!/bin/sh
# usage: run.sh FOLDER DRIVER TEST...
# Runs test programs, from the build folder, on a driver that install.sh has put in FOLDER. Their
# logs go to t/drivers/DRIVER/, and their kernels stay in FOLDER/cache for the next run.
set -eu
folder=$(cd "$1" && pwd) driver=$2
shift 2
cache=$folder/cache/$driver logs=t/drivers/$driver
mkdir -p "$cache" "$logs"

unset OCL_ICD_FILENAMES
export OCL_ICD_VENDORS="$folder/vendors/$driver" OPTRACE_DEVICE=opencl OPTRACE_VERIFY=1
export OPTRACE_CACHE_DIR="$cache/kernels" POCL_CACHE_DIR="$cache" MESA_SHADER_CACHE_DIR="$cache"
test "$driver" != intel || export DRIVER_STOPS_AT_EXIT=1
test "$driver" != rusticl || export RUSTICL_ENABLE=llvmpipe DEVICE_FLUSHES_SUBNORMALS=1

# With no device the tests would skip, and seem to pass.
device=$(tools/optrace devices | grep '^opencl:.*(default') || {
    echo "FAIL: $driver has no device"
    exit 1
}
echo "== $driver: ${device%%  (default*}"

failures=0
for test; do
    log=$logs/$(echo "${test#t/}" | tr / -).log start=$(date +%s)
    if timeout 1800 "./$test" >"$log" 2>&1 && grep -q '^1\.\.' "$log"; then
        echo "PASS: $test, $(($(date +%s) - start)) s"
    else
        failures=$((failures + 1))
        echo "FAIL: $test; $log has:"
        grep -v '^ok' "$log" | head -n 40
    fi
done
echo "== $driver: $(($# - failures)) of $# test programs pass"
test "$failures" = 0
