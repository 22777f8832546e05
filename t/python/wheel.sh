#!/bin/sh
# pip installs the package from a git URL, by way of a wheel, into a new environment. That takes a
# whole build and a package index, so make check does not run this.
# shellcheck source=t/package/common.sh
. "${top_srcdir:?}/t/package/common.sh"
unset MAKEFLAGS MFLAGS MAKELEVEL LD_LIBRARY_PATH PYTHONPATH

installs() {
    "$PYTHON" -m venv home &&
        CFLAGS=-O0 home/bin/pip wheel --no-deps --wheel-dir wheels "git+file://$top_srcdir" &&
        home/bin/pip install wheels/optrace-*.whl
}

computes() {
    home/bin/python -c '
import optrace as ot, sys
assert (ot.arange(4) * 2).sum().item() == 12
assert "torch" not in sys.modules
libraries = {line.split()[-1] for line in open("/proc/self/maps") if "liboptrace" in line}
assert libraries and all("site-packages/optrace/lib/" in path for path in libraries), libraries'
}

needs_only_numpy() {
    home/bin/pip show optrace >shown && grep -x 'Requires: numpy' shown
}

# PyTorch is too large to install again, so the Python that has it is shown the new package.
compiles_a_model() {
    PYTHONPATH=$(echo home/lib/python3*/site-packages) "$PYTHON" -c '
import sys, torch
x = torch.arange(4.0)
assert torch.compile(lambda x: x * 2 + 1, backend="optrace")(x).tolist() == [1, 3, 5, 7]
assert "home/lib" in sys.modules["optrace"].__file__
assert sys.modules["optrace"].counter("kernel_launches") == 1'
}

checks_a_program() {
    $CC -g -o pipeline "$top_srcdir/examples/pipeline.c" -lOpenCL &&
        exits_with 1 home/bin/optrace check -- ./pipeline && contains stderr '[race]'
}

check 'pip builds a wheel and installs it' installs
check 'the package needs only NumPy' needs_only_numpy
check 'it computes with its own copy of the library' computes
check 'it has its types' test -f home/lib/python3*/site-packages/optrace/py.typed
check 'it brings the command' exits_with 0 home/bin/optrace --version
if "$PYTHON" -c 'import torch' 2>/dev/null; then
    check 'torch.compile finds its back end' compiles_a_model
else
    skip 'torch.compile finds its back end' 'there is no PyTorch'
fi
if is_configured HAVE_LAYER; then
    check 'the command finds its layer' checks_a_program
fi
done_testing
