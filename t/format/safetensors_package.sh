#!/bin/sh
# Our files against the safetensors package, both ways. PYTHON names the interpreter.
# shellcheck source=t/package/common.sh
. "${top_srcdir:?}/t/package/common.sh"

"${PYTHON:-python3}" -c 'import numpy, safetensors' 2>/dev/null ||
    skip_all 'this needs the Python packages numpy and safetensors'
"$top_builddir/tools/optrace" devices | grep -q '(default' || skip_all 'there is no device'
"${PYTHON:-python3}" "$top_srcdir/t/format/safetensors_package.py" "$top_builddir/tools/optrace"
