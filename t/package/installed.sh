# shellcheck shell=sh
# Checks of an installed liboptrace, as a program outside the tree meets it. They work in the
# current folder.
# shellcheck source=t/package/common.sh
. "${top_srcdir:?}/t/package/common.sh"
unset MAKEFLAGS MFLAGS MAKELEVEL

has_command() { command -v "$1" >/dev/null; }

# use_installation FOLDER [DESTDIR]
use_installation() {
    root=$1
    PKG_CONFIG_PATH=$(dirname "$(find "$root" -name optrace.pc)")
    export PKG_CONFIG_PATH
    if test $# = 2; then
        sed -i "s#^\(libdir\|includedir\)=#&$2#" "$PKG_CONFIG_PATH"/*.pc
    fi
    libdir=$(pkg-config --variable=libdir optrace)
    includedir=$(pkg-config --variable=includedir optrace)
    export LD_LIBRARY_PATH="$libdir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
    command=$(find "$root" -name optrace -type f)
    examples=$(find "$root" -name examples)
    cp "$top_srcdir"/t/package/consumer/* .
}

has_header() { test -f "$includedir/optrace_$1.h"; }

# flags_of [OPTION]... MODULE...
flags_of() { pkg-config --cflags --libs "$@"; }

# The linker would take the shared library if it saw both.
static_flags_of() { flags_of --static "$@" | sed 's/-l\(optrace[a-z-]*\)/-l:lib\1.a/g'; }

# build PROGRAM COMPILER SOURCES-AND-FLAGS
build() {
    # shellcheck disable=SC2086 # a word for each flag
    $2 -Wall -Wextra -pedantic -Werror -o "$1" $3 ${LDFLAGS-}
}

# build_with_cmake FOLDER
build_with_cmake() {
    cmake -S "$1" -B cmake-build -DCMAKE_PREFIX_PATH="$(dirname "$includedir")" \
        -DCMAKE_RUNTIME_OUTPUT_DIRECTORY="$PWD" && cmake --build cmake-build && rm -r cmake-build
}

has_device() { "$command" devices 2>&1 | grep -q '(default'; }

# Where there is no device, the program must get that error.
prints_the_sum() {
    has_device || { exits_with 77 "./$1"; return; }
    exits_with 0 "./$1" && test "$(cat stdout)" = 30
}

# consumer_works PROGRAM COMPILER SOURCE FLAGS
consumer_works() { build "$1" "$2" "$3 $4" && prints_the_sum "$1"; }

mpi_consumer_works() {
    build with-mpi "$1" "mpi_consumer.c -x none $(flags_of optrace-mpi)" && ./with-mpi
}

# The loader holds its lock while a plugin's destructor waits for a host function.
plugin_unloads() {
    cat >plugin.c <<'END'
#include <optrace.h>
static int pass(const optrace_invocation *call) { return !call; }
__attribute__((destructor)) static void finish(void)
{
    optrace_launch(optrace_define_host_function("pass()", pass, 0), 0, 0, 0, 0);
    optrace_device_synchronize();
}
END
    cat >unloader.c <<'END'
#include <dlfcn.h>
int main(void)
{
    void *plugin = dlopen("./plugin.so", RTLD_NOW);
    return !plugin || dlclose(plugin);
}
END
    build plugin.so "$CC -shared -fPIC" "plugin.c $(flags_of optrace)" &&
        build unloader "$CC" 'unloader.c -ldl' && exits_with 0 timeout 120 ./unloader &&
        test ! -s stderr
}

is_static() { ! readelf -d "$1" | grep 'NEEDED.*liboptrace'; }

check_consumers() {
    check 'a C99 program builds with pkg-config alone, and runs' \
        consumer_works with-c "$CC -std=c99" consumer.c "$(flags_of optrace)"
    for compiler in clang "${CXX:-c++} -x c++" 'clang++ -x c++'; do
        if has_command "${compiler%% *}"; then
            check "so it does with $compiler" \
                consumer_works with-other "$compiler" consumer.c "-x none $(flags_of optrace)"
        else
            skip "so it does with $compiler" 'that is not installed'
        fi
    done
    if test -f "$libdir/liboptrace.a"; then
        check 'so it does with the archive' \
            consumer_works with-archive "$CC" consumer.c "$(static_flags_of optrace)"
        check 'it then needs no shared liboptrace' is_static with-archive
    fi
    if test -f "$libdir/liboptrace.so" && has_device; then
        check "a plugin's destructor may wait for a host function" plugin_unloads
    fi
    if has_header mpi; then
        check 'a program of liboptrace-mpi builds and runs' mpi_consumer_works "$CC"
        check 'so it does as C++' mpi_consumer_works "${CXX:-c++} -x c++"
    fi
    if test -d "$libdir/optrace-fortran"; then
        check 'a Fortran program builds with pkg-config alone, and runs' \
            consumer_works with-fortran "$FC -std=f2018" consumer.f90 "$(flags_of optrace-fortran)"
    fi
    has_command cmake || { skip 'it builds with find_package' 'there is no CMake'; return; }
    check 'it builds with find_package' build_with_cmake .
    for program in with-cmake*; do
        check "$program runs" prints_the_sum "$program"
    done
    if has_header mpi; then
        check 'a program of liboptrace-mpi is among them, and runs' ./mpi-with-cmake
    fi
}

# Each header stands alone, and may be included twice.
headers_compile() {
    for header in "$includedir"/optrace*.h; do
        printf '#include <%s>\n' "${header##*/}" "${header##*/}" >header.c
        # shellcheck disable=SC2086 # a word for each flag
        $1 -Wall -Wextra -pedantic -Werror -fsyntax-only -I"$includedir" ${vendor_flags-} \
            -DCL_TARGET_OPENCL_VERSION=120 -DOMPI_SKIP_MPICXX header.c || return
    done
}

declared_functions() {
    cat "$includedir"/optrace*.h | grep -v '^typedef\|^static' |
        sed -n 's/^[a-zA-Z].*[ *]\(optrace_[a-z0-9_]*\)(.*/\1/p' | sort
}

exports_the_headers() {
    # The Fortran library's are declared by its module.
    # A symbol without a version keeps a suffix here, so it differs from its declaration.
    nm -D --defined-only --with-symbol-versions "$libdir"/liboptrace*.so |
        awk 'NF == 3 && $2 != "A" && $3 !~ /^(optrace_fortran_|__optrace_MOD_)/ { print sub(/@@OPTRACE_[A-Z0-9_.]+$/, "", $3) ? $3 : $3 "?" }' |
        sort >exported
    # Every build exports these, so that a program that links them starts and gets an error.
    for part in cuda dlpack opencl; do
        has_header $part || sed -i "/^optrace_[a-z_]*${part}[a-z_]*$/d" exported
    done
    contains exported optrace_add && declared_functions | diff - exported
}

archives_have_prefixes() {
    nm -g --defined-only "$libdir"/liboptrace*.a | awk 'NF == 3 { print $3 }' >archived
    contains archived optrace_add && ! grep -vE '^(optrace_|ot_|_)' archived
}

has_man_pages() {
    overview=$(find "$root" -name optrace.3)
    contains "$overview" optrace_add || return
    for page in man1/optrace.1 man7/optrace.7 ../doc/liboptrace/reference.html; do
        test -s "${overview%/*/*}/$page" || { echo "$page is missing" && return 1; }
    done
    for function in $(declared_functions); do
        test -s "${overview%/*}/$function.3" || { echo "$function has none" && return 1; }
    done
}

checks_a_program() {
    build pipeline "$CC" "$examples/pipeline.c $(flags_of OpenCL)" &&
        exits_with 1 "$command" check -- ./pipeline && contains stderr '[race]'
}

check_contents() {
    check 'each header compiles as C99' headers_compile "$CC -std=c99"
    if has_command "${CXX:-c++}"; then
        check 'each header compiles as C++11' headers_compile "${CXX:-c++} -std=c++11 -x c++"
    fi
    if test -f "$libdir/liboptrace.so"; then
        check "the exports are the headers' functions, each with a version" exports_the_headers
    fi
    if test -f "$libdir/liboptrace.a"; then
        check "the archives' symbols cannot clash with a program's" archives_have_prefixes
    fi
    check 'each function has a man page' has_man_pages
    check 'the command runs' exits_with 0 "$command" --version
}

# The last epoch's accuracy is PyTorch's, which training.sh has in full.
trains() { exits_with 0 ./train ${FASHION_MNIST:+"$FASHION_MNIST"} && grep '^ *5 .* 0\.8[34]' stdout; }

# example_works COMPILER FLAGS
example_works() { build train "$1" "$examples/train.c $examples/fashion_mnist.c $2 -lm" && trains; }

example_works_with_cmake() { rm -f train && build_with_cmake "$examples" && trains; }

check_the_example() {
    if ! has_device || ! test -d "${FASHION_MNIST:-/usr/share/datasets/fashion-mnist}"; then
        skip 'the installed example trains' 'it needs a device and the data set'
        return
    fi
    check 'the installed example trains' example_works "$CC" "$(flags_of optrace zlib)"
    check 'so it does with clang' example_works clang "$(flags_of optrace zlib)"
    check 'so it does with the archive' example_works "$CC" "$(static_flags_of optrace zlib)"
    check 'so it does with CMake' example_works_with_cmake
}
