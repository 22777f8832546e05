#!/bin/sh
# DLPack against NumPy and, if it is installed, PyTorch. PYTHON names the interpreter.
# shellcheck source=t/package/common.sh
. "${top_srcdir:?}/t/package/common.sh"
library=$top_builddir/.libs/liboptrace.so

test -f "$library" || skip_all 'this build has no shared library'
case ${CFLAGS-} in *-fsanitize*) skip_all 'Python cannot load a sanitized library' ;; esac
"${PYTHON:-python3}" -c 'import numpy' 2>/dev/null || skip_all 'there is no NumPy'
"${PYTHON:-python3}" "$top_srcdir/t/interop/frameworks.py" "$library"
