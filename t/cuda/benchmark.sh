#!/bin/sh
# The CUDA benchmark gives right results on the stand-in, and the real NVRTC makes good code of its
# kernels. The large workloads take a minute here, so they are computed only with OPTRACE_TEST_ALL=1.
# shellcheck source=t/cuda/common.sh
. "${top_srcdir:?}/t/cuda/common.sh"
use_standin
unset OPTRACE_EAGER

small='adam_small multi_tensor fanout' large='adam_large blackscholes softmax layernorm'
for workload in $small ${OPTRACE_TEST_ALL:+$large}; do
    check "$workload: the library and the hand-written kernels agree" \
        "$top_builddir/bench/cuda_ratios" --rounds 1 "$workload"
done

# Softmax must read and write 4096 x 1024 floats.
reports_shares() {
    STANDIN_CUDA_DROP=kernels "$top_builddir/bench/cuda_bandwidth" >table || return
    cat table
    test "$(grep -c '%.*%.*%$' table)" = 7 && grep -q '^softmax  *33\.55 ' table
}
check 'each workload gets its share of the copy bandwidth' reports_shares

# An assembler's report has a line on spills for each kernel.
spills_nothing() {
    grep 'spill' "$1" >spills
    test "$(wc -l <spills)" -gt 30 && ! grep -v ' 0 bytes stack frame, 0 bytes spill stores' spills
}

# The baseline's empty kernel loads nothing, and its reductions store one float. A kernel that calls
# its sections is judged by them.
moves_128_bits() {
    awk '/\.entry/ { name = $3; kernels[name] = 1 }
        /^\.func/ { name = $2; if (name ~ /33s[0-9a-f]+E/) kernels[name] = 1 }
        /^[[:space:]]*_Z.*33s[0-9a-f]+E[[:alnum:]_]*, *$/ { delete kernels[name] }
        /ld\.global.*\.v4\.[bfu]32/ { loads[name] = 1 }
        /st\.global.*\.v4\.[bfu]32/ { stores[name] = 1 }
        END {
            for (name in kernels) {
                count++
                if (name !~ /^empty/ && !(loads[name] && (stores[name] || name ~ /^op_(amax|sum|mean)/)))
                    narrow = narrow " " name
            }
            print count " kernels; narrow:" narrow
            exit count < 30 || narrow != ""
        }' "$1"
}

adam_over_100_tensors() {
    echo 'optrace 1'
    for i in $(seq 100); do
        for name in p m v g; do echo "input $name$i: f32[$((1000 + 24 * i))]"; done
        sed "s/#/$i/g" <<'END'
a# = mul(m#, 0.9)
b# = mul(g#, 0.1)
c# = add(a#, b#)
copy(m#, c#)
d# = mul(v#, 0.999)
e# = mul(g#, g#)
f# = mul(e#, 0.001)
h# = add(d#, f#)
copy(v#, h#)
i# = sqrt(v#)
j# = add(i#, 1e-8)
k# = div(m#, j#)
l# = mul(k#, 0.001)
n# = sub(p#, l#)
copy(p#, n#)
END
    done
}

# A copy of the section for each tensor would take NVRTC many seconds.
calls_its_sections() {
    adam_over_100_tensors >adam.optrace &&
        "$top_builddir/tools/optrace" show adam.optrace --as cuda >adam.cu &&
        real_nvrtc --report sm_90 adam.cu >adam.ptx || return
    calls=$(grep -c '^[[:space:]]*call' adam.ptx) roots=$(grep -c 'sqrt\.rn' adam.ptx)
    echo "$calls calls, $roots square roots"
    test "$calls" -ge 100 && test "$roots" -gt 0 && test "$roots" -lt 100
}

if has_real_nvrtc; then
    check 'Adam over 100 tensors inlines no section' calls_its_sections
    for architecture in $architectures; do
        sort -u sources | while read -r source; do
            real_nvrtc --report "$architecture" "$source"
        done >report
        check "$architecture: no kernel spills a register" spills_nothing report
        check "$architecture: the kernels move 128 bits at a time" moves_128_bits report
    done
else
    skip 'the kernels spill nothing and move 128 bits at a time' 'the toolkit has no NVRTC'
fi
done_testing
