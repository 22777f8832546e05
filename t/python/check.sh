#!/bin/sh
# The Python package in the build folder: pytest, ruff and mypy.
# shellcheck source=t/package/common.sh
. "${top_srcdir:?}/t/package/common.sh"
package=$top_builddir/generated/python/optrace tests=$top_srcdir/t/python
export PYTHONPATH="${package%/*}" MYPYPATH="${package%/*}" PYTHONDONTWRITEBYTECODE=1

has_module() { "$PYTHON" -c "import $1" 2>/dev/null; }

case ${CFLAGS-} in *-fsanitize*) skip_all 'Python cannot load a sanitized library' ;; esac
has_module 'numpy, pytest; numpy.unstack' || skip_all 'this needs pytest and NumPy 2.1 or later'
"$top_builddir/tools/optrace" devices 2>&1 | grep -q '(default' || skip_all 'there is no device'

check 'pytest passes' "$PYTHON" -m pytest -q -p no:cacheprovider "$tests"/test_*.py

if has_module ruff; then
    check 'ruff finds nothing' "$PYTHON" -m ruff check --no-cache \
        --config "$top_srcdir/pyproject.toml" "$package"/*.py "$package/torch"
else
    skip 'ruff finds nothing' 'there is no ruff'
fi
if has_module mypy; then
    check 'mypy finds nothing' "$PYTHON" -m mypy --config-file "$top_srcdir/pyproject.toml" \
        --cache-dir "$top_builddir/t/scratch/mypy" "$package"
else
    skip 'mypy finds nothing' 'there is no mypy'
fi
done_testing
