#!/usr/bin/env perl
# The command line, show, run's files and statuses, and OPTRACE_DUMP.
use 5.014;
use warnings;

use FindBin qw($RealBin);
use lib "$RealBin/lib";
use JSON::PP qw(decode_json);
use Test::More;

use Tool qw(optrace command findings slurp spew save_npy printed_values has_device);

sub gives {
    my ( $words, $status, $text ) = @_;
    my $result = optrace( split q{ }, $words );
    return like( "$result->{status} $result->{out}$result->{err}", qr/\A$status[ ].*\Q$text\E/sx, "optrace $words" );
}

spew( 'p.optrace', "optrace 1\ninput x: f32[n, 2]\ny = mul(x, 2)\nz = add(y, 0.5)\nw = abs(z)\noutput w\n" );
spew( 'race.optrace', qq{optrace 1\ns = new_stream()\nx = ones(f32, [2]) \@s\nset_name(x, "a\\"&")\ny = neg(x)\nwait_stream(s, main)\noutput y\n} );
spew( 'io.optrace',    "optrace 1\nx = empty(f32, [2])\nwrite(x)\nread(x)\ny = neg(x)\noutput y\n" );
spew( 'call.optrace',  qq{optrace 1\ns = new_stream()\nx = ones(f32, [2])\nopaque_call("k", [], [x]) \@s\n} );
spew( 'freed.optrace', "optrace 1\nx = ones(f32, [2])\nfree(x)\noutput x\n" );
spew( 'sized.optrace', "optrace 1\nx = ones(f32, [k])\n" );
spew( 'index.optrace', "optrace 1\nx = ones(f32, [2])\ni = full(i64, [1], 2)\ny = gather(x, 0, i)\noutput y\n" );
spew( 'int.optrace',   "optrace 1\ninput x: i32[3, 2]\n" );
save_npy( 'x.npy',    [ 3, 2 ], [ 1 .. 6 ] );
save_npy( 'flat.npy', [6],      [ 1 .. 6 ] );

gives( '--help',                                   0, 'Usage: optrace' );
gives( 'check --help',                             0, 'Usage: optrace' );
gives( '--version',                                0, 'optrace 0.' );
gives( q{},                                        2, 'no command is given' );
gives( 'chekc p.optrace',                          2, "did you mean 'check'?" );
gives( 'check',                                    2, "'check' needs a file" );
gives( 'check p.optrace io.optrace',               2, 'takes one file' );
gives( 'check missing.optrace',                    2, 'missing.optrace: error: cannot open it' );
gives( 'check .',                                  2, 'cannot read it' );
gives( 'check p.optrace --jsno f',                 2, "did you mean '--json'?" );
gives( 'check p.optrace --json',                   2, '--json needs a value' );
gives( 'check p.optrace --json no/f',              2, 'no/f: error: cannot write it' );
gives( 'check p.optrace --prune',                  2, "'check' does not take --prune" );
gives( 'fix p.optrace --prune=yes',                2, '--prune takes no value' );
gives( 'check p.optrace --size n',                 2, '--size takes NAME=N' );
gives( 'check p.optrace --size n=-1',              2, 'no whole number' );
gives( 'check p.optrace --size m=1',               2, "did you mean 'n'?" );
gives( 'check p.optrace --size n=1 --size n=2',    2, 'cannot be both 1 and 2' );
gives( 'fix freed.optrace',                        1, 'freed.optrace:4: error:' );
gives( 'show p.optrace',                           2, 'needs --as' );
gives( 'show p.optrace --as cdua',                 2, "did you mean 'cuda'?" );
gives( 'show --as=plan --size=n=64 p.optrace',     0, ': 3 ops' );
gives( 'show p.optrace --as opencl',               0, '// for n = ' );
gives( 'show p.optrace --as cuda',                 0, '__global__' );
gives( 'show p.optrace --as schedule',             0, 'vectorize by 16' );
gives( 'show p.optrace --as loops',                0, 'index = for ' );
gives( 'show race.optrace --as plan',              0, 'main: wait for s' );
gives( 'show io.optrace --as plan',                0, "upload 8 bytes to buffer0\n# graph break on line 4: read(x)" );
gives( 'show race.optrace --as dot',               0, 'n3_0 -> n4_1 [color=blue]' );
gives( 'show race.optrace --as dot',               0, 'n1_1 -> n3_0 [color=red' );
gives( 'show race.optrace --as dot',               0, 'race on a\"&amp;"' );
gives( 'run io.optrace',                           2, "io.optrace:3: error: 'write' gives only its accesses" );
gives( 'run freed.optrace',                        1, "'x' is used after line 3 has freed it" );
gives( 'run sized.optrace',                        2, "sized.optrace:2: error: the symbol 'k' has no value" );
gives( 'run p.optrace',                            2, "p.optrace:2: error: the input 'x' has no value" );
gives( 'run p.optrace --in xx=x.npy',              2, "did you mean 'x'?" );
gives( 'run p.optrace --in x=x.npy --in x=x.npy',  2, 'given two files' );
gives( 'run p.optrace --in x=x.npy --out y=y.npy', 2, "no output 'y'" );
gives( 'run p.optrace --in x=p.optrace',           2, 'error: p.optrace' );
gives( 'run p.optrace --in x=flat.npy',            2, 'flat.npy holds f32[6]' );
gives( 'run p.optrace --in x=x.npy --size n=4',    2, "has made 'n' 4" );
gives( 'run int.optrace --in x=x.npy',             2, 'the dtypes must be equal' );
{
    local $ENV{OPTRACE_RACES} = 'ignore_all';
    gives( 'check p.optrace', 2, 'OPTRACE_RACES' );
}
{
    mkdir 'no-drivers';
    local @ENV{qw(OCL_ICD_VENDORS CUDA_VISIBLE_DEVICES OPTRACE_DEVICE)} = ( 'no-drivers', q{}, q{} );
    delete local $ENV{OCL_ICD_FILENAMES};
    gives( 'devices',                      0, ' no ' );
    gives( 'run race.optrace',             3, 'no device was found' );
    gives( 'check race.optrace',           1, 'race.optrace:5: error: race' );
    gives( 'show race.optrace --as opencl', 0, 'kernel' );
}

sub counters {
    my (@options) = @_;
    optrace( qw(run p.optrace --in x=x.npy --stats stats.json), @options );
    return "@{ decode_json( slurp('stats.json') ) }{qw(kernel_launches traces graph_breaks races)}";
}

sub test_run {
    gives( 'run p.optrace --in x=x.npy', 0, "w: f32[3, 2] =\n[[2.5, 4.5],\n [6.5, 8.5],\n [10.5, 12.5]]\n" );
    is( counters(qw(--out w=w.npy)),         '1 1 0 0',                                 'a file is one trace, and fuses' );
    is( substr( slurp('w.npy'), -24 ),       pack( 'f*', map { 2 * $_ + 0.5 } 1 .. 6 ), '--out writes the values' );
    is( counters('--eager'),                 '3 0 0 0',                                 '--eager runs op by op' );
    gives( 'run p.optrace --in x=x.npy --timeline t.json', 0, 'costliest commands' );
    ok( ( grep { $_->{ph} eq 'X' && $_->{args}{place} =~ /p[.]optrace:\d/x } @{ decode_json( slurp('t.json') )->{traceEvents} } ),
        '--timeline names the lines' );
    gives( 'run p.optrace --in x=x.npy --timeline missing/t.json', 2, 'missing/t.json: error: cannot write it' );
    gives( 'run race.optrace',  0, 'race.optrace:5: warning: race on' );
    gives( 'run index.optrace', 1, 'index.optrace:4' );
    local $ENV{OPTRACE_RACES} = 'error';
    gives( "run race.optrace $_", 1, 'race.optrace:5: error: race on' ) for q{}, '--eager';
    return;
}

# The program prints the source lines of the races that the library reports to it.
sub test_dump {
    local $ENV{OPTRACE_DUMP} = 'dump.optrace';
    my @reported = split /\n/x, command('t/format/dumped')->{out};
    my $dump     = slurp('dump.optrace');
    my @places   = ( undef, map { /[#][ ].*:(\d+)\z/x ? $1 : 0 } split /\n/x, $dump );
    my $result   = findings($dump);
    is( scalar @reported, 5, 'the C program has its races' );
    is_deeply( [ map { "$_->{kind} $places[ $_->{line} ] $places[ $_->{other_line} ] $_->{buffer}" } grep { $_->{severity} ne 'note' } @{ $result->{findings} } ],
        \@reported, 'check finds the same ones in its dump' ) or diag $dump;
    like( $dump, qr/^t\d+[ ]=[ ]softmax[(]/mx, 'a composite op is one statement' );
    unlike( $dump, qr/exp[(]|tanh[(]/x, 'with no inner calls, and none from a fake scope' );
    like( $dump, qr/^opaque_call[(]"change",[ ]\[\],[ ]\[t\d+\][)]/mx, 'a launch gives its accesses' );
    my $formula_of_one = qr/opaque_call[(]"pointwise",[ ]\[t\d+\],/x;
    like( $dump, qr/^(t\d+)[ ]=[ ]empty.*\n$formula_of_one [ ]\[\1\][)]/mx, 'so does a formula' );
    is( slurp('dump.optrace'), $dump, 'the command itself does not dump' );
    local $ENV{OPTRACE_DUMP} = 'no/dump.optrace';
    like( command('t/format/dumped')->{err}, qr/\A[^\n]*cannot[ ]write[ ]OPTRACE_DUMP[^\n]*\n\z/x, 'a bad path is one warning' );
    return;
}

gives( 'fix call.optrace',            0, 'wait_event(' );
gives( 'show call.optrace --as text', 0, 'opaque_call("k", [], [x]) @s' );
gives( 'show call.optrace --as plan', 0, 's: call k' );
gives( 'run call.optrace',            2, q{call.optrace:4: error: 'opaque_call' gives only its accesses} );

SKIP: {
    skip 'there is no device', 1 if !has_device();
    test_run();
    test_dump();
}
done_testing();
