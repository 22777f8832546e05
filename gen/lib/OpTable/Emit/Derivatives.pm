package OpTable::Emit::Derivatives;

# derivatives.c: each op's derivative, as transform/derivative.h describes it.
use 5.014;
use warnings;

use OpTable::Files qw(banner);

my %DECLARATIONS = ( tensor => 'optrace_tensor', whole => 'int64_t', real => 'double' );

sub mask {
    my @positions = @_;
    return join( ' | ', map { "1U << $_" } sort @positions ) || '0';
}

sub nonzero_positions {
    my ($gradients) = @_;
    return grep { $gradients->{$_} } sort keys %{$gradients};
}

# A named value is computed only for the gradients that use it.
sub function {
    my ($op) = @_;
    my ( $locals, $gradients ) = @{ $op->{pull_back} }{qw(locals gradients)};
    my @positions = nonzero_positions($gradients) or return q{};
    my $text      = "static void pull_back_$op->{op}(struct pull_back *call)\n{\n";
    for my $local ( @{$locals} ) {
        my $users = mask( grep { $gradients->{$_}{locals}{ $local->{name} } } @positions );
        $text .= "    $DECLARATIONS{ $local->{type} } local_$local->{name} = {0};\n"
          . "    if (call->wanted & ($users))\n        local_$local->{name} = $local->{c};\n";
    }
    $text .= "    if (call->wanted & 1U << $_)\n        call->gradients[$_] = $gradients->{$_}{c};\n" for @positions;
    return "$text}\n\n";
}

sub description {
    my ($op)      = @_;
    my $gradients = $op->{pull_back}{gradients};
    my @positions = nonzero_positions($gradients);
    my @fields    = '.zero = ' . mask( grep { !$gradients->{$_} } keys %{$gradients} );
    push @fields, ".compute = pull_back_$op->{op}", '.defined = ' . mask(@positions) if @positions;
    for my $position (@positions) {
        push @fields, map { ".${_}[$position] = " . mask( keys %{ $gradients->{$position}{$_} } ) } qw(reads shapes);
    }
    return "    [OP_\U$op->{op}\E] = &(const struct derivative){" . join( ', ', @fields ) . "},\n";
}

sub files {
    my ($ops) = @_;
    my @ops   = grep { $_->{pull_back} } @{$ops};
    my $text  = banner() . qq{#include "transform/derivative.h"\n\n#include <math.h>\n\n};
    $text .= function($_) for @ops;
    $text .= "const struct derivative *const ot_derivatives[OP_COUNT] = {\n";
    $text .= description($_) for @ops;
    return ( 'derivatives.c' => "$text};\n" );
}

1;
