#!/bin/sh
# The example that classifies pictures, with a model that weighs their mean colours.
# shellcheck source=t/package/common.sh
. "${top_srcdir:?}/t/package/common.sh"
is_configured HAVE_STB || skip_all 'this build has no stb'
"$top_builddir/tools/optrace" devices 2>&1 | grep -q '(default' || skip_all 'there is no device'

cat >model <<'END'
optrace 1
input pictures: f32[n, 3, 224, 224]
input weight: f32[3]
means = mean_axes(pictures, [2, 3])
rows = reshape(means, [n, 3])
chances = mul(rows, weight)
output chances
END
# shellcheck disable=SC2016 # it is for Perl
"$PERL" -e '$header = q({"weight":{"dtype":"F32","shape":[3],"data_offsets":[0,12]}});
    print pack "Q< a* f<3", length $header, $header, 1, 0.5, 0.25' >weights
printf '%s\n' red green blue >labels

# picture EVEN ODD: the middle square has columns of those two colours. The sides are white.
picture() {
    "$PERL" -e 'print "P6 472 448 255\n", pack("H*", "ff" x 36 . "@ARGV" x 224 . "ff" x 36) x 448' "$1$2"
}
picture ff0000 ff6600 >warm.ppm
picture 0000ff 3300ff >cold.ppm

# classify STATUS ARGUMENT...
classify() {
    status=$1
    shift
    exits_with "$status" "$top_builddir/examples/classify" "$@"
}

names_the_colours() {
    classify 0 model weights labels warm.ppm cold.ppm && diff - stdout <<'END'
warm.ppm
  100.0%  red
   10.0%  green
    0.0%  blue
cold.ppm
   25.0%  blue
   10.0%  red
    0.0%  green
END
}

# refuses MESSAGE ARGUMENT...
refuses() {
    message=$1
    shift
    classify 1 "$@" && contains stderr "$message" && test ! -s stdout
}

check 'it ranks the classes of each picture' names_the_colours
check 'it refuses a file that is no picture' refuses 'labels: ' model weights labels labels
check 'it refuses the wrong number of labels' refuses '3 classes' model weights model warm.ppm cold.ppm
check 'it names a missing model' refuses absent absent weights labels warm.ppm
done_testing
