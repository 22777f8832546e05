#!/usr/bin/env perl
# Prints the C that faults/calls.h declares: a way to call each public function in the op table.
use 5.014;
use warnings;

use FindBin qw($RealBin);
use lib "$RealBin/../../gen/lib";

use OpTable::Check;
use OpTable::Files qw(banner);
use OpTable::Formula;
use OpTable::Reader;
use OpTable::Types qw(function_name parameter_names parameters result_type);

sub caller_of {
    my ($op) = @_;
    my ( @lines, @names );
    for my $position ( keys @{ $op->{args} } ) {
        my @declared = parameters( $op->{args}[$position] );
        my @own      = parameter_names( $op->{args}[$position] );
        push @lines, map { "$declared[$_]; TAKE($own[$_], $position, $_);" } keys @own;
        push @names, @own;
    }
    my $type = result_type( $op->{returns} );
    my $call = function_name($op) . '(' . join( ', ', @names ) . ')';
    push @lines, $op->{returns} eq 'void' ? "$call; GIVE_NOTHING;" : "$type->{c}given = $call; GIVE($type->{failed});";
    return "static bool call_$op->{op}(const struct sample *const *samples, union slot *result)\n{\n"
      . join( q{}, map { "    $_\n" } '(void)samples;', @lines ) . "}\n\n";
}

my $primitives = OpTable::Formula::read_primitives("$RealBin/../../gen/primitives.def");
my @stanzas    = map  { OpTable::Reader::read_stanzas($_) } @ARGV;
my @ops        = grep { $_->{exported} } OpTable::Check::check_table( \@stanzas, $primitives );
my @entries =
  map { "    [OP_\U$_->{op}\E] = {call_$_->{op}, " . ( $_->{when_failed} ? 'true' : 'false' ) . "},\n" } @ops;

print banner(), qq{#include "faults/calls.h"\n\n}, ( map { caller_of($_) } @ops ),
  "const struct public_call public_calls[OP_COUNT] = {\n", @entries, "};\n"
  or die "list_calls.pl: $!\n";
