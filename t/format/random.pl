#!/usr/bin/env perl
# check, fix and run on seeded random programs, against a brute-force model.
# usage: random.pl [FIRST_SEED [PROGRAMS_CHECKED [PROGRAMS_RUN]]]
use 5.014;
use warnings;

use FindBin qw($RealBin);
use lib "$RealBin/lib";
use List::Util qw(min);
use Test::More;

use Model;
use RandomProgram;
use Tool qw(optrace findings spew save_npy printed_values has_device);

my ( $first_seed, $checked, $run ) = ( $ARGV[0] // 1, $ARGV[1] // 200, $ARGV[2] // 4 );

sub text { my (@lines) = @_; return join q{}, map { "$_\n" } @lines; }

sub has_race { my (@arguments) = @_; return scalar %{ Model->of(@arguments)->races }; }

sub lines_of {
    my ( $result, $kind ) = @_;
    return map { $_->{line} } grep { $_->{kind} eq $kind } @{ $result->{findings} };
}

sub without {
    my ( $lines, @numbers ) = @_;
    my %is_gone = map { $_ - 1 => 1 } @numbers;
    return [ map { $is_gone{$_} ? '# gone' : $lines->[$_] } keys @{$lines} ];
}

# These give what is wrong, if anything is.
sub check_fault {
    my ( $lines, $model ) = @_;
    my ( $races, $result ) = ( $model->races, findings( text( @{$lines} ) ) );
    return "the status is $result->{status}: $result->{err}" if $result->{status} != ( %{$races} ? 1 : 0 );
    my %edges;
    for my $race ( grep { $_->{kind} eq 'race' } @{ $result->{findings} } ) {
        return "line $race->{line} is no such race" if !$races->{ $race->{line} }{ $race->{other_line} };
        push @{ $edges{ $race->{line} } }, $race->{other_line};
    }
    return 'the earliest race is missed'     if %{$races} && !$edges{ min keys %{$races} };
    return 'repairing the findings leaves one' if has_race( $lines, \%edges );
    my @unwritten = sort { $a <=> $b } values %{ $model->{unwritten} // {} };
    return "lines @unwritten read unwritten memory" if "@unwritten" ne "@{[ lines_of( $result, 'uninitialized_read' ) ]}";
    my $lean = without( $lines, lines_of( $result, 'redundant_wait' ) );
    return Model->of($lean)->order eq $model->order ? () : 'a redundant wait orders something';
}

sub added_fault {
    my ( $lines, $fixed, $races ) = @_;
    my ( $kept, %protects ) = (0);
    for my $at ( keys @{$fixed} ) {
        if ( $kept < @{$lines} && $fixed->[$at] eq $lines->[$kept] ) { $kept++; next; }
        next if $fixed->[$at] =~ /\Afix\d+[ ]=[ ]new_event[(][)]\z/x;
        my ( $op, $event ) = $fixed->[$at] =~ /\A(record|wait)_event[(](fix\d+),[ ]\w+[)]\z/x or return "it adds $fixed->[$at]";
        if ( $op eq 'record' ) {
            return "$event follows an added line" if $fixed->[ $at - 1 ] ne $lines->[ $kept - 1 ];
            $protects{$event} = $kept;
            next;
        }
        return "$event repairs no race"          if !$races->{ $kept + 1 }{ $protects{$event} };
        return "the wait for $event is needless" if !has_race( without( $fixed, $at + 1 ) );
    }
    return $kept == @{$lines} ? () : 'it drops a line';
}

sub fix_fault {
    my ( $lines, $model ) = @_;
    spew( 'p.optrace', text( @{$lines} ) );
    my @fixed  = split /\n/x, optrace(qw(fix p.optrace))->{out};
    my @pruned = split /\n/x, optrace(qw(fix p.optrace --prune))->{out};
    return 'a race is left'             if has_race( \@fixed );
    return 'pruning changes the order'  if Model->of( \@pruned )->order ne Model->of( \@fixed )->order;
    return 'pruning drops what is no wait' if text( grep { !/\Await_/x } @pruned ) ne text( grep { !/\Await_/x } @fixed );
    return 'pruning leaves a redundant wait' if lines_of( findings( text(@pruned) ), 'redundant_wait' );
    return added_fault( $lines, \@fixed, $model->races );
}

sub run_fault {
    my ( $lines, $model, @options ) = @_;
    my $result = optrace( 'run', spew( 'p.optrace', text( @{$lines} ) ), '--in', 'x=x.npy', @options );
    return "the status is $result->{status}: $result->{err}" if $result->{status};
    return 'run and the model differ on whether there is a race' if !%{ $model->races } != ( $result->{err} !~ /race[ ]on/x );
    return eq_hash( printed_values( $result->{out} ), $model->{outputs} ) ? () : "it prints\n$result->{out}";
}

sub holds {
    my ( $claim, $count, $runnable, $fault_of, @options ) = @_;
    my $racy = 0;
    for my $seed ( $first_seed .. $first_seed + $count - 1 ) {
        my @lines = RandomProgram::lines( $seed, $runnable );
        my $model = Model->of( \@lines );
        $racy++ if %{ $model->races };
        my ($fault) = $fault_of->( \@lines, $model, @options ) or next;
        return fail($claim) || diag( "seed $seed: $fault\n", text(@lines) );
    }
    return ok( $racy || !$count, "$claim ($count programs, $racy with races)" );
}

holds( 'check agrees with brute force', $checked, 0, \&check_fault );
holds( 'fix keeps its promises',        $checked, 0, \&fix_fault );
SKIP: {
    skip 'there is no device', 2 if !has_device();
    save_npy( 'x.npy', [ 4, 4 ], [ 0 .. 15 ] );
    holds( 'run gives the values of the statements in order', $run, 1, \&run_fault );
    holds( 'so does run --eager', $run, 1, \&run_fault, '--eager' );
}
done_testing();
