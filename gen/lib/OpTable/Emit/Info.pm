package OpTable::Emit::Info;

# op_list.h and op_info.c: the descriptions that core/op.h declares.
use 5.014;
use warnings;

use OpTable::Check;
use OpTable::Files qw(banner);
use OpTable::Types;

sub enum {
    my ( $name, @members ) = @_;
    return "enum $name {\n" . join( q{}, map { "    \U$_\E,\n" } @members ) . "};\n\n";
}

sub use_of {
    my ( $op, $arg ) = @_;
    return 'USE_WRITE' if $arg->{name} eq ( $op->{writes} // q{} );
    return 'USE_FREE'  if $arg->{name} eq ( $op->{frees}  // q{} );
    return 'USE_READ'  if $arg->{type} =~ /\Atensors?\z/x && $op->{kind} !~ /\A(?:view|stream|host)\z/x;
    return 'USE_NONE';
}

sub description {
    my ($op) = @_;
    my @fields = ( qq{.name = "$op->{op}"}, ".returns = TYPE_\U$op->{returns}" );
    push @fields, map { ".$_ = \U${_}_$op->{$_}" } grep { $op->{$_} } qw(kind rule identity order result);
    push @fields, '.exported = true' if $op->{exported};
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
    for my $key (qw(kind rule identity order result)) {
        $list .= enum( "op_$key", map { "${key}_$_" } 'none', OpTable::Check::choices($key) );
    }
    my $info = banner() . qq{#include "core/op.h"\n\nconst struct op_info ot_ops[OP_COUNT] = \{\n};
    $info .= description($_) for @{$ops};
    return ( 'op_list.h' => "$list#endif\n", 'op_info.c' => "$info};\n" );
}

1;
