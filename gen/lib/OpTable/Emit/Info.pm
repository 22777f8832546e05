package OpTable::Emit::Info;

# op_list.h and op_info.c: the descriptions that core/op.h declares.
use 5.014;
use warnings;

use OpTable::Check;
use OpTable::Files qw(banner);
use OpTable::Types;
use OpTable::Values qw(form_of is_plain_data);

my @CHOSEN = qw(kind rule identity batching bad_index order result in_function);

sub enum {
    my ( $name, @members ) = @_;
    return "enum $name {\n" . join( q{}, map { "    \U$_\E,\n" } @members ) . "};\n\n";
}

sub use_of {
    my ( $op, $arg ) = @_;
    return 'USE_NONE'  if $arg->{name} eq ( $op->{shape_only} // q{} );
    return 'USE_WRITE' if $arg->{name} eq ( $op->{writes} // q{} );
    return $arg->{type} eq 'views_in' ? 'USE_READ' : 'USE_WRITE' if $arg->{type} =~ /\Aviews_/x;
    return 'USE_FREE'  if $arg->{name} eq ( $op->{frees}  // q{} );
    return 'USE_READ'  if $arg->{type} =~ /\Atensors?\z/x && $op->{kind} !~ /\A(?:view|stream|host)\z/x;
    return 'USE_NONE';
}

# A file has symbols of its own, and cannot use the answer to a question.
sub has_text_form {
    my ($op) = @_;
    return $op->{text} eq 'only' if $op->{text};
    return 0 if !$op->{exported} || !is_plain_data($op);
    return 0 if grep { /\A(?:syms?|function|user_kernel)\z/x } $op->{returns}, map { $_->{type} } @{ $op->{args} };
    return $op->{kind} ne 'host' || $op->{returns} eq 'status' || form_of( $op->{returns} ) =~ /HANDLE/x;
}

sub description {
    my ($op) = @_;
    my @fields = ( qq{.name = "$op->{op}"}, ".returns = TYPE_\U$op->{returns}" );
    push @fields, map { ".$_ = \U${_}_$op->{$_}" } grep { $op->{$_} } @CHOSEN;
    push @fields, ".base = OP_\U$op->{base}{op}", '.is_twin = true' if $op->{base};
    push @fields, ".op_class = CLASS_\U$op->{class}" if $op->{class};
    push @fields, ".extreme = OP_\U$op->{extreme}"   if $op->{extreme};
    push @fields, ".element = OP_\U$op->{element}{op}", '.has_element = true' if $op->{element};
    push @fields, '.adds = true' if ( $op->{combine} // q{} ) =~ /\A(?:a\s*[+]\s*b|b\s*[+]\s*a)\z/x;
    push @fields, '.exported = true' if $op->{exported};
    push @fields, '.has_text_form = true' if has_text_form($op);
    my $outs = grep { $_->{type} eq 'tensor_out' } @{ $op->{args} };
    push @fields, ".out_count = $outs" if $outs;
    my @args = map {
        qq[{"$_->{name}", TYPE_\U$_->{type}\E, ] . use_of( $op, $_ ) . ( $_->{optional} ? ', true}' : ', false}' )
    } @{ $op->{args} };
    push @fields, '.parameter_count = ' . @args, '.parameters = (const struct op_parameter[]){' . join( ', ', @args ) . '}'
      if @args;
    return "    [OP_\U$op->{op}\E] = {" . join( ', ', @fields ) . "},\n";
}

sub files {
    my ($ops) = @_;
    my $list = banner() . "#ifndef OT_OP_LIST_H\n#define OT_OP_LIST_H\n\n";
    $list .= enum( 'op', map { "OP_$_" } ( map { $_->{op} } @{$ops} ), 'count' );
    $list .= enum( 'op_type', map { "TYPE_$_" } OpTable::Types::all_names() );
    for my $key ( 'class', @CHOSEN ) {
        $list .= enum( "op_$key", map { "${key}_$_" } 'none', OpTable::Check::choices($key) );
    }
    my $info = banner() . qq{#include "core/op.h"\n\nconst struct op_info ot_ops[OP_COUNT] = \{\n};
    $info .= description($_) for @{$ops};
    $info .= "};\n\nconst struct type_form ot_type_forms[] = {\n";
    $info .= "    [TYPE_\U$_\E] = {" . form_of($_) . "},\n" for OpTable::Types::all_names();
    return ( 'op_list.h' => "$list#endif\n", 'op_info.c' => "$info};\n" );
}

1;
