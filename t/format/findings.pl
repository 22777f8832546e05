#!/usr/bin/env perl
# Each kind of finding, and what check makes of symbols.
use 5.014;
use warnings;

use FindBin qw($RealBin);
use lib "$RealBin/lib";
use Test::More;

use Tool qw(optrace findings);

# The statements start on line 5. A finding is "kind line other_line".
sub finds {
    my ( $claim, $statements, $wanted, @options ) = @_;
    my $start  = "optrace 1\ninput x: f32[8, 8]\ns = new_stream()\ne = new_event()\n";
    my $result = findings( $start . $statements =~ s/;\s*/\n/gxr, @options );
    my @found  = map { join q{ }, @{$_}{qw(kind line)}, $_->{other_line} // () } @{ $result->{findings} };
    my $status = $wanted =~ /\b(?:race|use_after_free)\b/x ? 1 : 0;
    return is( join( ', ', $result->{status}, @found ), join( ', ', $status, $wanted || () ), $claim ) || diag $result->{err};
}

my $race = findings("optrace 1\ninput x: f32[8]\ns = new_stream()\nv = narrow(x, 0, 2, 3)\nfill(x, 1)\ny = neg(v) \@s\n")->{findings}[0];
is_deeply( [ sort keys %{$race} ], [qw(buffer hint kind line message other_line severity)], 'a finding has its seven keys' );
is( "@{$race}{qw(severity buffer)}", 'error x', '... and names the buffer behind a view' );
like( $race->{message}, qr/12[ ]bytes[ ][(]from[ ]8[ ]to[ ]19[)]/x, '... and the shared bytes' );

finds( 'a reshape that copies reads',  'fill(x, 1); t = transpose(x, 0, 1); r = reshape(t, [64]) @s', 'race 7 5' );
finds( 'one that views does not',      'fill(x, 1); r = reshape(x, [64]) @s',                         q{} );
finds( 'an unnamed result still reads', 'neg(x) @s; fill(x, 1)',                                      'race 6 5' );
finds( 'an empty result reads nothing', 'fill(x, 1); z = empty(f32, [0, 1, 1]); y = add(x, z) @s',    q{} );
finds( 'a query orders nothing',       'fill(x, 1) @s; stream_query(s); fill(x, 2)',                  'race 7 5' );
finds( 'a policy hides nothing',       'p = enter_race_policy(off); fill(x, 1) @s; fill(x, 2)',       'race 7 6' );
finds( 'a use after free hides no race', 'fill(x, 1) @s; free(x); y = neg(x)', 'use_after_free 7 6, race 7 5' );
finds( 'a second free',                'free(x); free(x)',                     'use_after_free 6 5' );
finds( 'a freed stream and event', 'free_stream(s); free_event(e); fill(x, 1) @s; record_event(e)', 'use_after_free 7 5, use_after_free 8 6' );
finds( 'a view outlives its base',     'v = select(x, 0, 1); free(x); output v',                q{} );
finds( 'outputs are read at the end',  'output x; sync_dealloc(e, s, x)',                       'use_after_free 5 6, unrecorded_event 6' );
finds( 'an arena frees',               'a = enter_arena(); y = neg(x); exit(a); output y',      'use_after_free 8 7' );
finds( 'but not what is kept',         'a = enter_arena(); y = neg(x); k = keep(y); exit(a); output y; output k', q{} );
finds( 'a keep is for one owner', 'a = enter_trace(); b = enter_arena(); y = neg(x); keep(y); exit(b); z = neg(y); exit(a); free(y)', 'use_after_free 12 11' );
finds( 'a wait before the record',     'fill(x, 1); wait_event(e, s); record_event(e, main)',   'unrecorded_event 6' );
finds( 'a repeated wait',              'fill(x, 1); wait_stream(s, main); wait_stream(s, main)', 'redundant_wait 7' );
finds( 'a wait for finished work',     'fill(x, 1); device_synchronize(); wait_stream(s, main)', 'redundant_wait 7' );
finds( 'a wait that the next implies', 'fill(x, 1); wait_stream(s, main); fill(x, 2); wait_stream(s, main); neg(x) @s', 'redundant_wait 6' );
finds( 'a half is not the whole', 'b = empty(f32, [4]); h = slice(b, 0, 0, 4, 2); fill(h, 1); neg(h); neg(b)', 'uninitialized_read 9' );
finds( 'nor is it in a huge buffer', 'b = empty(u8, [1000000000000]); h = narrow(b, 0, 0, 9); fill(h, 1); neg(h); neg(b)', 'uninitialized_read 9' );

finds( 'a freed stream still races', 'free_stream(s); y = neg(x) @s; neg(y)', 'use_after_free 6 5, race 7 6' );
like( optrace(qw(fix p.optrace))->{out}, qr/record_event[(]fix1,[ ]s[)]/x, '... and is repaired on that stream' );

my $HALVES = 'a = narrow(x, 0, 0, n); b = narrow(x, 0, 4, 4); fill(a, 1) @s; fill(b, 2)';
finds( 'a range with an unknown symbol', $HALVES, 'possible_race 8 7' );
like( optrace(qw(fix p.optrace))->{out}, qr/wait_event/x, '... is repaired by fix' );
finds( '... is exact with a size', $HALVES, q{},        qw(--size n=4) );
finds( '... and may then race',    $HALVES, 'race 8 7', qw(--size n=5) );
finds( 'a possible race hides no real one', "$HALVES; c = neg(x) \@s", 'possible_race 8 7, race 9 8' );

my %SYMBOLIC = (
    'whole tensors race whatever their size' => [ 'input y: f32[n]; fill(y, 1) @s; fill(y, 2)', 'race 7 6' ],
    'fixed columns stay apart'               => [ 'input y: f32[n, 8]; a = narrow(y, 1, 0, 4); b = narrow(y, 1, -4, 4); fill(a, 1) @s; fill(b, 2)', q{} ],
    'fixed rows of an open axis stay apart'  => [ 'input y: f32[n, 8]; a = narrow(y, 0, 0, 9000); b = narrow(y, 0, 9000, 4); fill(a, 1) @s; fill(b, 2)', q{} ],
    'the end of an open axis is unknown'     => [ 'input y: f32[n]; z = neg(y); wait_stream(s, main); a = narrow(z, 0, -2, 2); b = select(z, 0, 0); fill(a, 1) @s; fill(b, 2)', 'possible_race 11 10' ],
    'only the one axis counts whole'         => [ 'a = narrow(x, 0, n, n); t = transpose(a, 0, 1); l = narrow(t, 0, 4, 4); b = narrow(x, 1, 0, 4); fill(l, 1) @s; fill(b, 2)', q{} ],
    'a part of a wide range is wide'         => [ 'a = narrow(x, 0, n, 2); l = select(a, 0, 1); b = select(x, 0, 0); fill(l, 1) @s; fill(b, 2)', 'possible_race 9 8' ],
    'so is a part of its reshape'            => [ 'a = narrow(x, 0, n, 2); f = flatten(a); l = narrow(f, 0, 9, 2); b = select(x, 0, 0); fill(l, 1) @s; fill(b, 2)', 'possible_race 10 9' ],
    'a reshape can make positions unknown'   => [ 'input y: f32[4, n]; f = flatten(y); a = narrow(f, 0, 0, 8); b = select(y, 0, 1); fill(a, 1) @s; fill(b, 2)', 'possible_race 10 9' ],
    'a slice between symbols is not empty'   => [ 'a = slice(x, 0, n, m, 1); y = neg(a) @s; z = neg(y)', 'race 7 6' ],
    'symbols may have to be equal'           => [ 'input y: f32[n]; input z: f32[m]; w = add(y, z); v = narrow(x, 0, 0, m)', q{} ],
    'or to fit a number'                     => [ 'input y: f32[3, k]; z = matmul(y, x); input w: f32[n]; v = reshape(w, [11, 13])', q{} ],
);
finds( $_, @{ $SYMBOLIC{$_} } ) for sort keys %SYMBOLIC;
like( findings("optrace 1\ninput x: f32[n, 3]\ninput y: f32[n, 4]\nz = add(x, y)\n")->{err},
    qr/:4:[ ]error:.*note:[ ]this[ ]is[ ]with[ ]n[ ]=/sx, 'a mistake under any value names the placeholder' );
done_testing();
