#!/bin/sh
# Past a limit of the text format, the refusal names it, in 1 GiB of memory and a few CPU-seconds.
# shellcheck source=t/package/common.sh
. "${top_srcdir:?}/t/package/common.sh"

optrace=$top_builddir/tools/optrace

# A sanitizer reserves far more address space than it uses.
# shellcheck disable=SC3045 # dash and bash have these
capped() {
    case ${CFLAGS-} in *-fsanitize=*) ;; *) ulimit -v 1048576 ;; esac
    ulimit -t 60
    "$optrace" "$@"
}

# refuses TEXT PERL-CODE: the code prints what follows the first line, perhaps without end.
refuses() {
    "$PERL" -e "print qq{optrace 1\n}; $2" | exits_with 2 capped check - && contains stderr "$1"
}

# shellcheck disable=SC2016 # the variables are Perl's
{
    check 'endless statements' refuses 'limit of 33554432 lines' \
        'print "device_synchronize()\n" x 9999 while 1'
    check 'endless empty lines' refuses 'limit of 33554432 lines' 'print "\r\n" x 9999 while 1'
    check 'an endless line' refuses 'line 2 passes the limit of 16 MiB' 'print "[" x 9999 while 1'
    check 'an endless file' refuses 'limit of 1 GiB' '$_ = "#" x 99999; print "$_\n" while 1'
    check 'a long name' refuses 'limit of 255 characters' 'print "n" x 256, " = new_event()"'
    check 'nine axes' refuses 'limit of 8 axes' 'print "input x: u8[", "1, " x 9, "]"'
    check 'too many elements' refuses 'limit of 2^56 elements' \
        'print "input x: u8[4294967296, 4294967296]"'
    check 'too many streams' refuses 'limit of 4096 streams' \
        'print "s$_ = new_stream()\n" for 1 .. 4096'
    check 'too many symbols' refuses 'limit of 64 symbols' 'print "input x$_: u8[n$_]\n" for 0 .. 64'
    check 'scopes too deep' refuses 'limit of 65536 nested scopes' \
        'print "s$_ = enter_arena()\n" for 0 .. 65536'
}

refuses_large_file() {
    "$PERL" -e 'open F, ">large" and truncate F, 2**40 or die' &&
        exits_with 2 capped check large && contains stderr 'limit of 1 GiB'
}

# The header of a .npy file claims 2^55 elements.
refuses_lying_array() {
    printf 'optrace 1\ninput x: u8[n]\n' >p.optrace
    "$PERL" -e 'print "\x93NUMPY\1\0", pack "v/a*",
        q({"descr": "u1", "fortran_order": False, "shape": (36028797018963968,)})' >x.npy &&
        exits_with 2 capped run p.optrace --in x=x.npy && contains stderr 'cut short'
}

takes_all_that_fits() {
    # shellcheck disable=SC2016 # the variables are Perl's
    "$PERL" -e 'print "optrace 1\n", "#" x 2**24, "\ninput ", "n" x 255, ": u8[", "2, " x 8, "]\n";
        print "s$_ = new_stream()\n" for 1 .. 4095; print "input x$_: u8[n$_]\n" for 1 .. 64' |
        exits_with 0 capped check -
}

check 'a file of 1 TiB' refuses_large_file
check 'an array that claims to be huge' refuses_lying_array
check 'what just fits is taken' takes_all_that_fits
done_testing
