#!/bin/sh
# One stanza is all that a new op needs, and a bad one is refused with its file and line.
# shellcheck source=t/package/common.sh
. "${top_srcdir:?}/t/package/common.sh"

cat >good.ops <<'END'
# The tests below count these lines.

op:      cube_plus
args:    tensor a, tensor b
returns: tensor
class:   pointwise
rule:    promote
kernel:  a * a * a + b
since:   9.9
summary: add b to the cube of a
derivative: a: 3 * grad * square(a); b: grad
notes:   It is a cube.
         .
         It is no square.
END

# generate TABLE...
generate() {
    rm -rf out
    "$PERL" "$top_srcdir/gen/optrace-gen" out "$top_srcdir/include/optrace.h.in" "$@"
}

compiles() {
    $CC -std=c11 -D_GNU_SOURCE -Wall -Werror -fsyntax-only -Iout -I"$top_srcdir/lib" \
        -I"$top_srcdir/gen" "$@"
}

is_exported() {
    sed -n '/^OPTRACE_9.9 {/,/}/p' out/optrace.map >newest
    contains newest 'optrace_cube_plus;'
}

prototype='optrace_tensor optrace_cube_plus(optrace_tensor a, optrace_tensor b)'
check 'the table takes a new stanza' generate "$top_srcdir"/gen/table/*.ops good.ops
check 'it yields a prototype' contains out/optrace.h "$prototype;"
check 'it yields a wrapper' contains out/wrappers.c "$prototype"
check 'it yields an export under its own version' is_exported
check 'it yields a man page' contains out/man/optrace_cube_plus.3 'add b to the cube of a'
check 'a page says if a stream may be null' \
    contains out/man/optrace_record_event.3 'A null stream is the current one'
check 'notes become paragraphs of the page' grep -x 'It is no square\.' out/man/optrace_cube_plus.3
check 'the header has no notes' test "$(grep -c 'It is no square' out/optrace.h)" = 0
check 'the reference links to the op' contains out/reference.html '<a href="#optrace_cube_plus.3">'
check 'the reference has its page' contains out/reference.html '<h2 id="optrace_cube_plus.3">'
check 'the overview lists it' contains out/man/optrace.3 'optrace_cube_plus'
check 'its wrapper and formula compile' compiles out/wrappers.c out/formulas.c out/op_info.c \
    out/derivatives.c

# is_refused SED-SCRIPT LINE MESSAGE [EARLIER-TABLE]
is_refused() {
    sed "$1" good.ops | tr '~' '\n' >bad.ops
    ! generate ${4:+"$4"} bad.ops 2>stderr &&
        contains stderr "bad.ops:$2: error: $3" && test ! -e out
}

# refuses DESCRIPTION SED-SCRIPT LINE MESSAGE: a ~ in the script starts a new line.
refuses() {
    fault=$1
    shift
    check "it refuses $fault" is_refused "$@"
}

refuses 'a line with no key' 's/^rule:/rule/' 7 "expected 'key: value'"
refuses 'a repeated key' '10s/$/~since: 0.1/' 11 "'since' is given twice"
refuses 'an unknown key' 's/^rule:/ruler:/' 7 "unknown key 'ruler'"
refuses 'a missing key' '/^since/d' 3 "the key 'since' is missing"
refuses "a missing key of the op's class" '/^kernel/d' 3 "the key 'kernel' is missing"
refuses 'a key of another kind' '10s/$/~order: wait/' 11 "a pointwise op takes no 'order'"
refuses 'an unknown class' 's/pointwise/pointless/' 6 "'pointless' is no class"
refuses 'a name that C cannot take' 's/cube_plus/cube-plus/' 3 "'cube-plus' is no lower-case C name"
refuses 'a second op of one name' '' 3 "'cube_plus' is already defined at good.ops:3" good.ops
refuses 'a bad version' 's/9[.]9/soon/' 9 'expected a version'
refuses 'an argument with no type' 's/tensor b/b/' 4 "expected 'type name', not 'b'"
refuses 'an unknown argument type' 's/tensor b/matrix b/' 4 "unknown type 'matrix'"
refuses 'an optional number' 's/tensor b/int? b/' 4 'a int cannot be optional'
refuses 'an optional operand' 's/tensor b/tensor? b/' 4 'a pointwise op takes 1 to 3 tensors and nothing else'
refuses 'two arguments of one name' 's/tensor b/tensor a/' 4 "two parameters are named 'a'"
refuses 'an unknown result type' '5s/tensor/matrix/' 5 "unknown type 'matrix'"
refuses 'a result that is no tensor' '5s/tensor/int/' 5 'a pointwise op returns a tensor'
refuses 'an operand that is no tensor' 's/tensor b/int b/' 4 'a pointwise op takes 1 to'
refuses "a reduction's rule elsewhere" 's/promote/position/' 7 "the rule 'position' is for"
refuses 'a reduction with no axis' 's/pointwise/reduction~identity: zero/; s/^kernel/combine/' 4 \
    'a reduction takes a tensor and an int'
refuses 'a write to no argument' 's/^class.*/kind: primitive/; /^rule/d; s/^kernel.*/writes: c/' 7 \
    "no handle argument is named 'c'"
refuses 'an op with no derivative and no mark' '/^derivative/d' 3 "the key 'derivative' is missing"
refuses 'a derivative of no argument' '11s/a: 3.*/c: grad/' 11 "no tensor argument is named 'c'"
refuses 'an unknown op in a derivative' '11s/b: grad/b: cube(grad)/;11s/3 [*] grad [*] square(a)/0/' 11 \
    "unknown op 'cube'"
refuses 'an unknown name in a formula' '8s/+ b/+ c/' 8 "unknown name 'c'"
refuses 'an unknown function' '8s/+ b/+ cube(b)/' 8 "unknown function 'cube'"
refuses 'a wrong number of operands' '8s/+ b/+ fabs(a, b)/' 8 "'fabs' takes 1"
refuses 'an unused operand' '8s/+ b//' 8 "'b' is never used"
refuses 'an open parenthesis' '8s/+ b/+ (b/' 8 "expected ')'"
refuses 'a missing operand' '8s/+ b/+ b +/' 8 'expected a value'
refuses 'a variant with no formula beside it' \
    's/pointwise/reduction~identity: zero~element_int: a/; s/^kernel/combine/; s/tensor b/int axis/' \
    8 "the key 'element' is missing"
refuses 'a search that cannot be split' \
    's/pointwise/reduction~identity: lowest/; s/^kernel/combine/; s/tensor b/int axis/; s/promote/position/' \
    3 "'extreme' must name an earlier reduction"

# generate_with_rows SED-SCRIPT: the rows that added.sh runs on the device, after an edit.
generate_with_rows() {
    rm -rf out gen && cp -R "$top_srcdir/gen" gen && chmod -R u+w gen || return
    sed "$1" "$top_srcdir/t/package/added.table" >>gen/dtypes.table
    "$PERL" gen/optrace-gen out "$top_srcdir/include/optrace.h.in" gen/table/*.ops \
        "$top_srcdir/t/package/added.ops"
}

cat >rows.c <<'END'
#include "core/dtype.h"
#include "core/op.h"

#include <string.h>

int main(void)
{
    const char *safetensors[] = DTYPE_SAFETENSORS_NAMES, *npy[][3] = DTYPE_NPY_NAMES;
    const int dlpack[] = DTYPE_DLPACK_CODES;
    const struct op_info *op = &ot_ops[OP_SUM_OF_SQUARES];
    return !(dtype_bytes(OPTRACE_F8) == 1 && dtype_computed(OPTRACE_F8) == OPTRACE_F32 &&
             dtype_promote(OPTRACE_F8, OPTRACE_F16) == OPTRACE_F16 &&
             dtype_promote(OPTRACE_U8, OPTRACE_I8) == OPTRACE_I16 &&
             dtype_lowest(OPTRACE_I16) == -32768 && dtype_highest(OPTRACE_I16) == 32767 &&
             !strcmp(safetensors[OPTRACE_F8], "F8_E5M2") && dlpack[OPTRACE_F8] == 2 &&
             !strcmp(npy[OPTRACE_I16][0], "i2") && !npy[OPTRACE_F8][0] &&
             op->op_class == CLASS_REDUCTION && op->adds && op->has_element &&
             ot_ops[op->element].op_class == CLASS_POINTWISE);
}
END

describes_rows() {
    $CC -std=c11 -Iout -I"$top_srcdir/lib" rows.c out/op_info.c -o rows && ./rows
}

check 'the tables take new dtypes and reductions' generate_with_rows ''
check 'a row yields a constant' contains out/optrace.h 'OPTRACE_F8 = '
check "it yields the kernels' conversions" contains out/snippets.c 'ot_f8_encode'
check 'sizes, limits, promotions and names follow from the rows' describes_rows

# row_is_refused SED-SCRIPT MESSAGE
row_is_refused() {
    ! generate_with_rows "$1" 2>stderr && grep "dtypes.table:[0-9]*: error: $2" stderr && test ! -e out
}

check 'it refuses a narrow float with no decoding' row_is_refused '/^decode/,/^[a-z]/{/^decode/d;/^ /d;}' "the key 'decode' is missing"
check 'it refuses an odd size' row_is_refused '/^bytes/s/1/3/' 'expected 1, 2, 4 or 8'
check 'it refuses a second dtype of one name' row_is_refused 's/i16/i32/' "'i32' is already defined"
done_testing
