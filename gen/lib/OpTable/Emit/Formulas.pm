package OpTable::Emit::Formulas;

# formulas.c: each op's formula as a function over a scalar op handler.
use 5.014;
use warnings;

use OpTable::Files qw(banner);

my %CONDITIONS = ( bool => 'type == OPTRACE_BOOL', int => '!dtype_is_float(type)' );

sub function {
    my ($op) = @_;
    my $text = "static struct scalar formula_$op->{op}(struct scalar_handler *handler, optrace_dtype type,\n"
      . "    const struct scalar *operands)\n{\n    (void)type;\n";
    for my $key ( grep { $op->{code}{$_} } qw(bool int) ) {
        $text .= "    if ($CONDITIONS{$key}) {\n";
        $text .= "        $_\n" for @{ $op->{code}{$key} };
        $text .= "    }\n";
    }
    $text .= "    $_\n" for @{ $op->{code}{any} };
    return "$text}\n\n";
}

sub files {
    my ($ops) = @_;
    my @ops   = grep { $_->{code} } @{$ops};
    my $text  = banner() . qq{#include "scalar/scalar.h"\n\n#include <math.h>\n\n};
    $text .= function($_) for @ops;
    $text .= "scalar_formula *const ot_formulas[OP_COUNT] = {\n";
    $text .= "    [OP_\U$_->{op}\E] = formula_$_->{op},\n" for @ops;
    return ( 'formulas.c' => "$text};\n" );
}

1;
