package OpTable::Emit::Exprs;

# exprs.c: for each exported pointwise op, the twin that a formula of the user's calls.
use 5.014;
use warnings;

use List::Util qw(maxstr);

use OpTable::Files qw(banner);
use OpTable::Types qw(prototype_of);

my $FIRST_VERSION = '0.2';

sub twin {
    my ($op) = @_;
    return {
        op       => "expr_$op->{op}",
        of       => $op->{op},
        args     => [ map { +{ %{$_}, type => 'expr' } } @{ $op->{args} } ],
        returns  => 'expr',
        kind     => 'formula',
        exported => 1,
        since    => maxstr( $op->{since}, $FIRST_VERSION ),
        summary  => "do as optrace_$op->{op}, in a formula",
        file     => 'elementwise expr',
    };
}

sub twins {
    my ($ops) = @_;
    return map { twin($_) } grep { $_->{exported} && $_->{kind} eq 'pointwise' } @{$ops};
}

sub function {
    my ($twin) = @_;
    my $list = join ', ', map { $_->{name} } @{ $twin->{args} };
    return prototype_of($twin)
      . qq[\n{\n    return ot_expr_apply(OP_\U$twin->{of}\E, "$twin->{op}", CALLER_SITE, (optrace_expr[]){$list});\n}\n\n];
}

sub files {
    my ($twins) = @_;
    return ( 'exprs.c' => banner() . qq{#include "api/formula.h"\n\n} . join q{}, map { function($_) } @{$twins} );
}

1;
