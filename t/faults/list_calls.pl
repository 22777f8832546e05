#!/usr/bin/env perl
# Prints the C that faults/calls.h declares: a way to call each public function in the op table.
use 5.014;
use warnings;

use FindBin qw($RealBin);
use lib "$RealBin/../../gen/lib";

use OpTable::Check;
use OpTable::Emit::Exprs;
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
    return "static bool call_$op->{op}(const struct sample *const *samples, union slot *outcome)\n{\n"
      . join( q{}, map { "    $_\n" } '(void)samples;', @lines ) . "}\n\n";
}

sub entry_of {
    my ($op) = @_;
    my @fields = ( qq{.name = "$op->{op}"}, ".call = call_$op->{op}", ".returns = TYPE_\U$op->{returns}" );
    push @fields, '.runs_after_errors = true' if $op->{when_failed};
    push @fields, '.parameter_count = ' . @{ $op->{args} };
    for my $position ( keys @{ $op->{args} } ) {
        my $arg        = $op->{args}[$position];
        my $takes_null = $arg->{optional} || $arg->{name} eq ( $op->{frees} // q{} ) ? 'true' : 'false';
        push @fields, qq[.parameters\[$position\] = {"$arg->{name}", TYPE_\U$arg->{type}\E, $takes_null}];
    }
    return '    {' . join( ', ', @fields ) . "},\n";
}

my $primitives = OpTable::Formula::read_primitives("$RealBin/../../gen/primitives.def");
my @stanzas    = map { OpTable::Reader::read_stanzas($_) } @ARGV;
my @table      = OpTable::Check::check_table( \@stanzas, $primitives );
my @ops        = grep { $_->{exported} } @table, OpTable::Emit::Exprs::twins( \@table );

print banner(), qq{#include "faults/calls.h"\n\n}, ( map { caller_of($_) } @ops ),
  "const struct public_call public_calls[] = {\n", ( map { entry_of($_) } @ops ), "    {0},\n};\n"
  or die "list_calls.pl: $!\n";
