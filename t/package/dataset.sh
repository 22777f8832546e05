#!/bin/sh
# The training example says what is wrong with a data set, and in which file.
# shellcheck source=t/package/common.sh
. "${top_srcdir:?}/t/package/common.sh"

train=$top_builddir/examples/train
images=data/train-images-idx3-ubyte
labels=data/train-labels-idx1-ubyte

# idx FILE DATA-BYTES BYTE HEADER-NUMBER...
idx() {
    # shellcheck disable=SC2016 # Perl's variables
    "$PERL" -e 'my ($file, $count, $byte, @header) = @ARGV;
        open my $out, ">:raw", $file or die "$file: $!";
        print {$out} pack("N*", @header), chr($byte) x $count' "$@"
}

# Three images for training, and no test set: what passes every check stops at that.
start_afresh() {
    rm -rf data
    mkdir data
    idx $images 2352 200 2051 3 28 28
    idx $labels 3 9 2049 3
}

# is_refused PLACE MESSAGE COMMAND...: the command spoils the data set first.
is_refused() {
    place=$1 message=$2
    shift 2
    start_afresh
    "$@" && exits_with 2 "$train" data && contains stderr "$place: error: $message"
}

is_read() { is_refused data 'found no file t10k-images-idx3-ubyte' "$@"; }

# gzip_and_edit PERL-CODE: the code changes the gzipped images in $_.
gzip_and_edit() { gzip -n $images && "$PERL" -0777 -pi -e "$1" $images.gz; }

gzip_keeping_the_name() { gzip $images && mv $images.gz $images; }
gzip_beside_a_folder() { gzip $images && mkdir $images; }

check 'it reads plain files' is_read true
check 'it reads gzipped files' is_read gzip $images $labels
check 'it reads a gzipped file that lacks .gz' is_read gzip_keeping_the_name
check 'it reads a plain file that kept .gz' is_read mv $images $images.gz
check 'it reads a name with a dot' is_read mv $images data/train-images.idx3-ubyte
check "it passes over a folder with a file's name" is_read gzip_beside_a_folder

check 'a missing folder' is_refused data 'found no file train-images-idx3-ubyte' rm -r data
check 'the error says what to install' contains stderr dataset-fashion-mnist
check 'a missing file' is_refused data 'found no file train-labels-idx1-ubyte' rm $labels
check 'an empty file' is_refused $images 'the file is cut short' idx $images 0 0
check 'half a header' is_refused $images 'the file is cut short' idx $images 2 0 2051 3
check 'too few images' is_refused $images 'the file is cut short: it holds 2 of its 3 images' \
    idx $images 2351 0 2051 3 28 28
check 'too many images' is_refused $images 'it goes on after the 3 images' \
    idx $images 2353 0 2051 3 28 28
check 'no images' is_refused $images 'it holds no images' idx $images 0 0 2051 0 28 28
check 'a huge count' is_refused $images '' idx $images 0 0 2051 4294967295 28 28
check 'another image size' is_refused $images 'its images have a side of 32 pixels' \
    idx $images 2688 0 2051 3 28 32
check 'labels in place of images' is_refused $images 'not an IDX file of images' cp $labels $images
check 'labels of another set' is_refused $labels "it holds 4 labels, but $images holds 3 images" \
    idx $labels 4 0 2049 4
check 'an unknown class' is_refused $labels 'label 0 is 10' idx $labels 3 10 2049 3
check 'half a gzip file' is_refused $images.gz 'the file is cut short' gzip_and_edit 's/.{15}\z//s'
check 'a gzip file less its last byte' is_refused $images.gz 'the file is cut short' \
    gzip_and_edit chop
check 'a wrong checksum' is_refused $images.gz 'its gzip data is damaged' \
    gzip_and_edit 's/.{4}(?=.{4}\z)/oops/s'
done_testing
