#!/bin/sh
# The back end for torch.compile and the exporter. It takes minutes, so make check does not run it.
# shellcheck source=t/package/common.sh
. "${top_srcdir:?}/t/package/common.sh"
export PYTHONPATH="$top_builddir/generated/python" PYTHONDONTWRITEBYTECODE=1
tests=$top_srcdir/t/python/torch

"$PYTHON" -c 'import expecttest, pytest, torch' || exit
check 'small models match eager PyTorch' \
    "$PYTHON" -m pytest -q -p no:cacheprovider --confcutdir "$tests" "$tests"
"$PYTHON" "$tests/operators.py" >operators 2>&1
check "PyTorch's operator samples match" test $? = 0
sed 's/^/# /' operators
done_testing
