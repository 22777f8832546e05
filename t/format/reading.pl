#!/usr/bin/env perl
# Files as people type them, every op's text form, and the message for each mistake.
use 5.014;
use warnings;

use FindBin qw($RealBin);
use lib "$RealBin/lib";
use Test::More;

use Tool qw(optrace findings spew);

sub shown { my ($text) = @_; return optrace( 'show', spew( 'p.optrace', $text ), '--as', 'text' )->{out}; }

my $CLEAN = <<'END';
optrace 1
input x: f32[n, 4]
side = new_stream()
y = mul(x, 2.0) @side
z = add(y, 1)
output z
END

my %TYPED = (
    'CR LF'                  => sub { s/\n/\r\n/gxr },
    'CR alone'               => sub { s/\n/\r/gxr },
    'a byte-order mark'      => sub { "\xef\xbb\xbf$_" },
    'tabs'                   => sub { s/[ ]/\t/gxr },
    'no-break spaces'        => sub { s/[ ]/\xc2\xa0/gxr },
    'indentation'            => sub { s/^/ \t/gmxr },
    'trailing spaces'        => sub { s/$/  /gmxr },
    'blank lines'            => sub { "\n" . s/\n/\n \n/gxr },
    'no final newline'       => sub { s/\n\z//xr },
    'no spaces around signs' => sub { s/[ ]*([=,:@])[ ]*/$1/gxr },
    'spaces around signs'    => sub { s/([(),:@\[\]])/ $1 /gxr },
    'trailing commas'        => sub { s/(\d)([)\]])/$1,$2/gxr },
    'comments in any script' => sub { "# \xe6\xb5\x81 \xff\n" . s/\n/# \xd0\xb6 "(\n/gxr },
);
for my $way ( sort keys %TYPED ) {
    my ($text) = map { $TYPED{$way}->() } $CLEAN;
    is( shown($text), $CLEAN, "a file with $way reads as a clean one" );
    my $fixed = optrace(qw(fix p.optrace))->{out};
    is( findings($fixed)->{status}, 0, '... fix repairs it' );
    is( $fixed =~ s/[^\r\n]*fix1[^\r\n]*(?:\r\n|\r|\n)//gxr, $text, '... and keeps every byte' );
}
unlike( optrace( 'fix', spew( 'p.optrace', $CLEAN =~ s/\n/\r\n/gxr ) )->{out}, qr/[^\r]\n/x, 'added lines end as the others do' );

my %NUMBERS = qw(2 2 +2 2 010 10 -7 -7 2. 2.0 .5 0.5 2E+0 2.0 -1e-3 -0.001 -0.0 -0.0 0.1 0.1 1e300 1e+300
  inf inf -INF -inf Infinity inf NaN nan 0.30000000000000004 0.30000000000000004 9223372036854775807 9223372036854775807);
is( shown("optrace 1\nx = neg($_)\n"), "optrace 1\nx = neg($NUMBERS{$_})\n", "the number $_" ) for sort keys %NUMBERS;

my $EVERY_FORM = <<'END';
optrace 1
input input: i64[]
input inf: f32[2, n]
output = add(inf, n)
urgent = new_priority_stream(-1)
tick = new_timing_event()
outer = enter_trace("a \"name\" # \\ \x0a")
policy = enter_race_policy(warn)
both = enter_parallel()
here = current_stream()
turned = permute(output, [1, 0]) @urgent
joined = cat([turned, turned], -1) @here
noise = rand(f16, [3], 7)
set_name(noise, "noise")
keep(joined)
record_event(tick, null)
exit(both)
exit(policy)
exit(outer)
fork(main, urgent)
write(joined)
read(joined)
join(urgent, main)
stream_query(urgent)
elapsed_ms(tick, tick)
sync_dealloc(tick, main, joined)
free_stream(urgent)
output output
END
is( shown($EVERY_FORM), $EVERY_FORM, 'every kind of argument is written as it was read' );
is( optrace(qw(show p.optrace --as plan))->{status}, 0, '... and can be planned' );

# The marker | stands where the caret should.
my $START    = "optrace 1\ninput data: f32[4, 8]\nside = new_stream()\nouter = enter_arena()\ninner = enter_arena()\n";
my @MISTAKES = (
    [ 'y = |mull(data, 2)',                "unknown op 'mull'",                        "did you mean 'mul'?" ],
    [ 'y = |optrace_neg(data)',            "unknown op 'optrace_neg'",                 "did you mean 'neg'?" ],
    [ '|ouptut data',                      "unknown op 'ouptut'",                      "did you mean 'output'?" ],
    [ 'y = |iota([3])',                    "unknown op 'iota'" ],
    [ 'y = neg(|dtaa)',                    "unknown name 'dtaa'",                      "did you mean 'data'?" ],
    [ 'y = neg(data) @|Side',              "unknown name 'Side'",                      "did you mean 'side'?" ],
    [ 'y = neg(|y)',                       "unknown name 'y'" ],
    [ 'y = cast(data, |f33)',              "unknown dtype 'f33'",                      "did you mean 'f32'?" ],
    [ 'y = cast(data, |3)',                "expected a dtype, not '3'" ],
    [ 'p = enter_race_policy(|eror)',      "unknown race policy 'eror'",               "did you mean 'error'?" ],
    [ 'y = neg(|side)',                    "'side' is a stream, but a tensor is wanted" ],
    [ 'y = neg(|abs(data))',               'calls do not nest' ],
    [ '|data = neg(data)',                 "'data' is already set on line 2" ],
    [ '|main = new_stream()',              "'main' is reserved" ],
    [ 'y = add(data|)',                    "too few arguments: 'add' takes 2",         'write add(a, b)' ],
    [ 'y = neg(data, |2)',                 "too many arguments: 'neg' takes 1" ],
    [ 'y = add(data |2)',                  "expected ',' or ')', not '2'" ],
    [ 'y = neg(data|',                     "expected ',' or ')', but the line ends" ],
    [ 'y = neg |data',                     "expected '(', not 'data'" ],
    [ 'y = |2.0',                          "expected an op, not '2.0'" ],
    [ 'y = neg(data)|;',                   "expected the end of the line, not ';'" ],
    [ '|// a comment',                     "expected a statement, not '/'",            'a comment starts with #' ],
    [ 'y = |fill(data, 1)',                "'fill' gives nothing that a name can hold" ],
    [ '|size(data, 0)',                    "'size' is for C programs" ],
    [ 'fork(main, side) |@side',           "'fork' acts on the lines after it" ],
    [ 'y = keep(|2)',                      'a number cannot be kept' ],
    [ 'fill(data, |data)',                 "expected a number, not 'data'" ],
    [ 'fill(data, |0x10)',                 "expected a decimal number, not '0x10'" ],
    [ 'fill(data, |1e999)',                'does not fit in 64 bits' ],
    [ "fill(data, |\xe2\x88\x921)",        'expected a number',                        'beyond ASCII' ],
    [ "fill(data, |\x01)",                 'not the byte 0x01' ],
    [ 'y = neg(|99999999999999999999)',    'does not fit in 64 bits' ],
    [ 'y = sum(data, |1.5)',               "expected a whole number, not '1.5'" ],
    [ 'y = sum(data, |4294967296)',        'fits in 32 bits' ],
    [ 'y = empty(f32, |2, [4, 8])',        "expected a list, not '2'" ],
    [ 'y = empty(f32, [4 |8])',            "expected ',' or ']'" ],
    [ 'y = empty(f32, [1,1,1,1,1,1,1,1,|1])', 'the limit of 8 axes' ],
    [ 'set_name(data, |name)',             'expected a string' ],
    [ 'set_name(data, |"name)',            'no closing quote' ],
    [ 'set_name(data, "|\q")',             'unknown escape' ],
    [ 'input |: f32[2]',                   "expected a name, not ':'" ],
    [ 'input y |f32[2]',                   "expected ':'" ],
    [ 'input |y: f32[-2]',                 'negative' ],
    [ 'output |2',                         'expected a tensor' ],
    [ 'exit(|outer)',                      "the scope of line 5 is still open inside 'outer'" ],
    [ 'free_stream(|main)',                "'main' is borrowed" ],
    [ 'y = |matmul(data, data)',           'the shapes [4, 8] and [4, 8] cannot be multiplied' ],
    [ '|fork(side, main)',                 'the current stream is main' ],
    [ '|write(2)',                         "'dst' is a scalar" ],
);
for my $mistake (@MISTAKES) {
    my ( $line, $message, $hint ) = ( @{$mistake}, q{} );
    my $result = findings( $START . ( $line =~ s/[|]//xr ) . "\n" );
    my $indent = q{ } x ( 2 + index $line, q{|} );
    my $first  = qr/\A2[ ]p[.]optrace:6:[ ]error:[ ].*\Q$message\E/x;
    like( "$result->{status} $result->{err}", qr/$first.*\n.*\n\Q$indent\E\^\n.*\Q$hint\E/x, $message );
}

sub many { my ( $count, $format ) = @_; return join q{}, "optrace 1\n", map { sprintf "$format\n", $_ } 1 .. $count; }

my @BAD_FILES = (
    [ q{},                                        ":1: error: expected 'optrace 1', but the file ends" ],
    [ "# only\n\nx = new_stream()\n",             ":3: error: expected 'optrace 1', not 'x'" ],
    [ "optrace 2\n",                              ":1: error: expected version 1 of the format, not '2'" ],
    [ "\xff\xfeo\0p\0",                           ': error: the file is in UTF-16' ],
    [ "optrace 1\n\0",                            ': error: the file holds a NUL byte' ],
    [ "${START}exit(inner)\nexit(inner)\n",       ":7: error: the scope 'inner' has already ended" ],
    [ $START . 'y' x 256 . ' = neg(data)',        ':6: error: the name passes the limit of 255' ],
    [ many( 4096, 's%d = new_stream()' ),         ':4097: error: the program passes the limit of 4096 streams' ],
    [ many( 65, 'input x%1$d: f32[n%1$d]' ),      ':66: error: the program passes the limit of 64 symbols' ],
);
for my $bad (@BAD_FILES) {
    my $result = findings( $bad->[0] );
    like( "$result->{status} $result->{err}", qr/\A2[ ]p[.]optrace\Q$bad->[1]\E/x, $bad->[1] );
}

open my $huge, '>', 'huge.optrace' or BAIL_OUT($!);
truncate $huge, 2**30 + 1 or BAIL_OUT($!);
close $huge or BAIL_OUT($!);
like( optrace(qw(check huge.optrace))->{err}, qr/limit[ ]of[ ]1[ ]GiB/x, 'a huge file is refused unread' );

my ( undef, $quoted, $caret ) = split /\n/x, findings( $START . 'y = cat([' . 'data, ' x 9999 . 'oops' . ', data' x 9999 . '], 0)' )->{err};
cmp_ok( length $quoted, '<=', 200, 'a long line is cut' );
is( substr( $quoted, length($caret) - 1, 4 ), 'oops', '... around the caret' );
done_testing();
