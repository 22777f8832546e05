#!/usr/bin/env perl
# The programs in cases/ say in their comments which lines race and what their outputs hold.
use 5.014;
use warnings;

use File::Basename qw(basename);
use FindBin        qw($RealBin);
use lib "$RealBin/lib";
use Test::More;

use Model;
use Tool qw(optrace findings slurp save_npy printed_values has_device);

sub inputs_of_ones {
    my ($text) = @_;
    my %sizes = $text =~ /^input[ ](\w+):[ ]f32\[(.*)\]/gmx;
    my @options;
    for my $name ( keys %sizes ) {
        my @shape = split /,/x, $sizes{$name};
        push @options, '--in', "$name=" . save_npy( "$name.npy", \@shape, [ (1) x Model::product(@shape) ] );
    }
    return @options;
}

sub distinct {
    my (@values) = @_;
    my %is_there = map { $_ => 1 } @values;
    return join q{ }, sort keys %is_there;
}

my $has_device = has_device();
for my $path ( glob "'$RealBin/cases/*.optrace'" ) {
    my ( $case, $text ) = ( basename( $path, '.optrace' ), slurp($path) );
    my @lines  = split /\n/x, $text;
    my @marked = grep { $lines[ $_ - 1 ] =~ /[#][ ]race\z/x } 1 .. @lines;
    my $result = findings($text);
    is_deeply(
        [ $result->{status}, map { "$_->{kind} $_->{line}" } @{ $result->{findings} } ],
        [ @marked ? 1 : 0,   map { "race $_" } @marked ],
        "$case: the marked races are all that check finds"
    );
    is( findings( optrace( 'fix', $path )->{out} )->{status}, 0, "$case: fix leaves none" );
  SKIP: for my $mode (qw(traced eager)) {
        skip 'there is no device', 2 if !$has_device;
        $result = optrace( 'run', $path, inputs_of_ones($text), $mode eq 'eager' ? '--eager' : () );
        my $values = printed_values( $result->{out} );
        is_deeply(
            [ $result->{status}, [ $result->{err} =~ /:(\d+):[ ]warning:[ ]race/gx ], { map { $_ => distinct( @{ $values->{$_} } ) } keys %{$values} } ],
            [ 0, \@marked, { $text =~ /^output[ ](\w+)\s+[#][ ]all[ ](\d+)/gmx } ],
            "$case: $mode, it reports those and gives its values"
        );
    }
}
done_testing();
