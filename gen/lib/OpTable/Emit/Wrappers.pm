package OpTable::Emit::Wrappers;

# wrappers.c: the public functions, which check their arguments and call an implementation.
# op_impl.h: the prototypes of those implementations.
use 5.014;
use warnings;

use OpTable::Files  qw(banner);
use OpTable::Types  qw(argument_type result_type parameters parameter_names prototype_of);
use OpTable::Values qw(is_plain_data packed packed_arguments packed_result);

# A composite is written with public calls, and keeping and freeing are about the handle itself.
sub resolves {
    my ( $op, $arg ) = @_;
    return 0 if $op->{kind} eq 'composite' || $op->{frees} || ( $op->{result} // q{} ) eq 'borrowed';
    return argument_type( $arg->{type} )->{handle};
}

sub takes_context { my ($op) = @_; return $op->{kind} !~ /\A(?:composite|host)\z/x; }

sub check_of {
    my ( $op, $arg ) = @_;
    my ( $name, $type ) = ( $arg->{name}, argument_type( $arg->{type} ) );
    return () if $op->{frees};
    if ( $type->{handle} ) {
        my $is_stream = $arg->{type} eq 'stream';
        my $get = $arg->{optional} && $is_stream ? qq{ot_stream_or_current(context, $name, "$name")}
          : qq{ot_handle_get($name.id, HANDLE_\U$type->{handle}\E, "$name")};
        $get = "(${name}_object = $get)" if resolves( $op, $arg );
        return $arg->{optional} && !$is_stream ? "(!$name.id || $get)" : $get;
    }
    return $type->{check} && !$arg->{optional} ? $type->{check} =~ s/NAME/$name/gxr : ();
}

# An op that works on its tensors runs on their device.
sub placing {
    my ($op) = @_;
    my $computes = $op->{kind} =~ /\A(?:pointwise|reduction|scan|primitive|composite|view)\z/x;
    return () if !$computes && !( $op->{kind} eq 'function' && $op->{returns} eq 'tensor' );
    my @placed = grep { $_->{type} =~ /\Atensors?\z/x && $_->{name} ne ( $op->{any_device} // q{} ) } @{ $op->{args} };
    my $list   = join ', ',
      map { $_->{type} eq 'tensor' ? qq{{"$_->{name}", &$_->{name}, 1, false}} : qq{{"$_->{name}", $_->{name}, count, true}} }
      @placed;
    my $count = @placed or return ();
    return "(needs_no_placing(context) || ot_place_call(context, $count, (struct placed_parameter[]){$list}))";
}

# An argument of a twin as the op itself takes it.
sub concrete_values {
    my ( $op, $position ) = @_;
    my ( $arg, $own ) = ( $op->{args}[$position], ( $op->{base} // $op )->{args}[$position] );
    return parameter_names($arg) if $arg->{type} eq $own->{type};
    return ( 'rank', "ot_syms_values(rank, $arg->{name}).sizes" ) if $arg->{type} eq 'syms';
    return ( $own->{type} eq 'double' ? '(double)' : q{} ) . "ot_sym_concrete($arg->{name})";
}

sub implementation_call {
    my ($called) = @_;
    my ( $op, $args ) = ( $called->{base} // $called, $called->{args} );
    my @values =
      map { resolves( $op, $args->[$_] ) ? "$args->[$_]{name}_object" : concrete_values( $called, $_ ) } keys @{$args};
    my $list = join ', ', @values;
    return "ot_apply_pointwise(context, OP_\U$op->{op}\E, (struct tensor *[]){$list})" if $op->{kind} eq 'pointwise';
    return "ot_apply_reduction(context, OP_\U$op->{op}\E, $list)"                      if $op->{combine};
    return "ot_op_$op->{op}($list)"                                                    if !takes_context($op);
    return "ot_op_$op->{op}(" . join( ', ', 'context', @values ) . ')';
}

sub implementation_prototype {
    my ($op) = @_;
    return () if $op->{code} || $op->{base};
    my @list = map { resolves( $op, $_ ) ? "struct $_->{type} *$_->{name}" : parameters($_) } @{ $op->{args} };
    unshift @list, 'struct context *context' if takes_context($op);
    my $result = $op->{returns} eq 'status' ? 'void ' : result_type( $op->{returns} )->{c};
    return "${result}ot_op_$op->{op}(" . ( join( ', ', @list ) || 'void' ) . ");\n";
}

sub observing {
    my ($op)      = @_;
    my $is_plain  = is_plain_data($op);
    my $arguments = $is_plain && @{ $op->{args} } ? packed_arguments($op) : 'NULL';
    my $result    = packed_result( $op, 'result' ) // '(union op_value){0}';
    return "if (context->dumps || context->observer)\n"
      . "        ot_observe_call(context, OP_\U$op->{op}\E, $arguments, $result);";
}

# The levels of transforms see a composite op call by call, unless its stanza has a rule for them.
sub goes_to_levels {
    my ($op) = @_;
    return 0 if !is_plain_data($op) || ( $op->{derivative} // q{} ) eq 'composed';
    return $op->{derivative} || $op->{batching} if $op->{kind} eq 'composite';
    return $op->{kind} =~ /\A(?:pointwise|reduction|scan|primitive)\z/x
      && grep { $_->{type} =~ /\A(?:tensors?|shape)\z/x } @{ $op->{args} };
}

# `$own` is the statement that does the op's own work.
sub transforming {
    my ( $called, $own ) = @_;
    my $op = $called->{base} // $called;
    return "{\n        $own\n        if (context->ambient.level)\n            ot_levels_see_view(context, result);\n    }"
      if $op->{kind} eq 'view';
    return $own if !goes_to_levels($op);
    my $arguments = join ', ', map { packed( $op->{args}[$_]{type}, concrete_values( $called, $_ ) ) } keys @{ $op->{args} };
    my $call      = "ot_transform_call(context, OP_\U$op->{op}\E, (union op_value[]){$arguments})";
    return "{\n        struct taken_call taken = {0};\n        if (context->ambient.level)\n            taken = $call;\n"
      . ( $op->{returns} eq 'tensor' ? "        result = taken.result;\n" : q{} )
      . "        if (!taken.is_taken)\n            $own\n    }";
}

sub counting_write {
    my ($op) = @_;
    return $op->{writes} ? "if (context->call->status == OPTRACE_OK)\n        count_write(context, $op->{writes}_object);" : ();
}

# The arguments of ot_clear_results, if the op gives its results through pointers.
sub results_of {
    my ($op) = @_;
    my @names = map { $_->{name} } grep { $_->{type} eq 'tensor_out' } @{ $op->{args} };
    return @names ? @names . ', (optrace_tensor *[]){' . join( ', ', @names ) . '}' : ();
}

sub ending {
    my ($op) = @_;
    my $type = result_type( $op->{returns} );
    return "return ot_call_end_with_results(context, $_);" for results_of($op);
    return 'ot_call_end(context);'                         if $op->{returns} eq 'void';
    return "ot_call_end(context);\n    return context->call->status;" if $op->{returns} eq 'status';
    return "ot_call_end(context);\n    return result;"     if $op->{when_failed} || $op->{returns} eq 'scope';
    return "result.id = ot_call_end_with_handle(context, result.id);\n    return result;"
      if $type->{handle} && ( $op->{result} // q{} ) ne 'borrowed';
    return "return ot_call_end(context) ? result : $type->{failed};";
}

# The ops that only tell of the error, the version and the counters work in a child of fork too.
sub refusals {
    my ($op) = @_;
    my $after_fork = qq{fork_forbids("$op->{op}")};
    return "ot_call_is_refused() || $after_fork" if !$op->{when_failed};
    return $op->{returns} eq 'status' ? $after_fork : ();
}

sub wrapper {
    my ($op)      = @_;
    my $type      = result_type( $op->{returns} );
    my $has_value = $op->{returns} !~ /\A(?:status|void)\z/x;
    my $give_up   = join q{ }, 'return', $type->{failed} || ();
    my @lines     = map { "ot_clear_results($_);" } results_of($op);
    push @lines, map { "if ($_)\n        $give_up;" } refusals($op);
    push @lines, "struct context *context = ot_call_begin(OP_\U$op->{op}\E, CALLER_SITE);";
    push @lines, map { "struct $_->{type} *$_->{name}_object = NULL;" } grep { resolves( $op, $_ ) } @{ $op->{args} };
    push @lines, "$type->{c}result = $type->{failed};" if $has_value;

    my $call = implementation_call($op);
    $call = "ot_composite_begin(context) ? ot_composite_end(context, $call) : result" if $op->{kind} eq 'composite';
    $call = transforming( $op, ( $has_value ? 'result = ' : q{} ) . "$call;" );
    my @checks = map { check_of( $op, $_ ) } @{ $op->{args} };
    push @checks, placing($op);
    push @checks, "may_write(context, $op->{writes}_object)" if $op->{writes};
    push @lines, @checks ? 'if (' . join( " &&\n        ", @checks ) . ")\n        $call" : $call;
    return prototype_of($op) . "\n{\n" . join( q{}, map { "    $_\n" } @lines, counting_write($op), observing($op), ending($op) ) . "}\n\n";
}

sub files {
    my ($ops) = @_;
    my $header = banner() . "#ifndef OT_OP_IMPL_H\n#define OT_OP_IMPL_H\n\n#include <optrace.h>\n\n";
    $header .= "struct $_;\n" for qw(context event function safetensors stream tensor user_kernel);
    $header .= join q{}, OpTable::Types::native_typedefs();
    $header .= join q{}, "\n", map { implementation_prototype($_) } @{$ops};
    $header .= join q{}, "\n", map { prototype_of($_) . ";\n" } grep { !$_->{exported} || $_->{header} } @{$ops};
    my $source = banner() . qq{#include "api/call.h"\n#include "trace/sym.h"\n#include "transform/dispatch.h"\n\n#include <math.h>\n\n};
    $source .= wrapper($_) for @{$ops};
    return ( 'op_impl.h' => "$header\n#endif\n", 'wrappers.c' => $source );
}

1;
