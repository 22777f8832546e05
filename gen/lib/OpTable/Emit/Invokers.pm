package OpTable::Emit::Invokers;

# invokers.c: for each op, a function that takes its arguments as api/op_value.h has them.
use 5.014;
use warnings;

use OpTable::Files  qw(banner);
use OpTable::Types  qw(function_name);
use OpTable::Values qw(is_plain_data unpacked packed_result);

sub invoker {
    my ($op) = @_;
    my @args = @{ $op->{args} };
    my $call = function_name($op) . '(' . join( ', ', map { unpacked( $args[$_], "arguments[$_]" ) } keys @args ) . ')';
    my @lines = @args ? () : '(void)arguments;';
    my $value = packed_result( $op, $call );
    push @lines, $value ? "return $value;" : ( "$call;", 'return (union op_value){0};' );
    return "static union op_value invoke_$op->{op}(const union op_value *arguments)\n{\n"
      . join( q{}, map { "    $_\n" } @lines ) . "}\n\n";
}

sub files {
    my ($ops) = @_;
    my @ops   = grep { is_plain_data($_) } @{$ops};
    my $text  = banner() . qq{#include "api/op_value.h"\n\n#include "op_impl.h"\n\n};
    $text .= invoker($_) for @ops;
    $text .= "op_invoker *const ot_op_invokers[OP_COUNT] = {\n";
    $text .= "    [OP_\U$_->{op}\E] = invoke_$_->{op},\n" for @ops;
    return ( 'invokers.c' => "$text};\n" );
}

1;
