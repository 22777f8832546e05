package OpTable::Derivative;

# Compiles a stanza's derivative, "name = expression; ... argument: expression; ...", into C that
# makes public calls. Expressions have the syntax of kernel formulas, and call the table's ops.
use 5.014;
use warnings;

use parent qw(OpTable::Formula);

use OpTable::Types qw(argument_type function_name);

my %OPS_FOR = ( and => 'logical_and', or => 'logical_or', xor => 'logical_xor', not => 'logical_not', rem => 'fmod', select => 'where' );
my %C_OPERATORS =
  ( qw(add + sub - mul * rem % neg - lt < le <= eq == ne != and && or || xor ^ not !), div => '/ (double)' );
my %NUMBER_TYPES = ( double => 'real', map { $_ => 'whole' } qw(int int64 bool dtype) );
my $RESULT       = 'RESULT_POSITION';

# A value is { type, c, reads, shapes, locals }. The last three are sets: the tensors whose elements
# it needs, those whose shapes it needs, and the named values that it uses.
sub value {
    my ( $type, $c, @parts ) = @_;
    my %value = ( type => $type, c => $c );
    for my $key (qw(reads shapes locals)) {
        $value{$key} = { map { %{ $_->{$key} } } @parts };
    }
    return \%value;
}

sub shape_of {
    my ($value) = @_;
    return defined $value->{position} ? { %{$value}, reads => {}, shapes => { $value->{position} => 1 } } : $value;
}

sub as_tensor {
    my ($value) = @_;
    return $value if $value->{type} eq 'tensor';
    my $maker = { whole => 'optrace_scalar_int', real => 'optrace_scalar' }->{ $value->{type} }
      or die "a list stands where a tensor is needed\n";
    return value( 'tensor', "$maker($value->{c})", $value );
}

sub as_argument {
    my ( $op, $arg, $value ) = @_;
    if ( $arg->{type} eq 'tensor' ) {
        return $value if $value->{type} eq 'null' && $arg->{optional};
        my $reads_shape = $op->{kind} eq 'host' || $arg->{name} eq ( $op->{shape_only} // q{} );
        return as_tensor( $reads_shape ? shape_of($value) : $value );
    }
    my $type = $NUMBER_TYPES{ $arg->{type} } // $arg->{type};
    return value( $type, '(' . argument_type( $arg->{type} )->{value} . ")($value->{c})", $value )
      if $NUMBER_TYPES{ $arg->{type} } && ( $value->{type} eq 'whole' || $value->{type} eq $type );
    $value->{type} eq $type or die "'$op->{op}' takes $arg->{type} for '$arg->{name}'\n";
    return $value;
}

sub call_op {
    my ( $self, $name, @values ) = @_;
    my $op   = $self->{ops}{$name} or die "unknown op '$name'\n";
    my @args = @{ $op->{args} };
    @args == @values or die "'$name' takes " . @args . " arguments\n";
    my $type = $NUMBER_TYPES{ $op->{returns} } // $op->{returns};
    $type =~ /\A(?:tensor|whole|real)\z/x or die "'$name' gives no tensor and no number\n";
    @values = map { as_argument( $op, $args[$_], $values[$_] ) } keys @args;
    return value( $type, function_name($op) . '(' . join( ', ', map { $_->{c} } @values ) . ')', @values );
}

sub choice {
    my ( $condition, @branches ) = @_;
    my %types = map { $_->{type} => 1 } @branches;
    my ($type) = grep { $types{$_} } qw(tensor real whole);
    @branches = map { as_tensor($_) } @branches if $types{tensor};
    return value( $type, "($condition->{c} ? $branches[0]{c} : $branches[1]{c})", $condition, @branches );
}

# Operators on numbers alone are C's own, but a quotient is always real.
sub operate {
    my ( $self, $name, @values ) = @_;
    return choice(@values) if $name eq 'select' && $values[0]{type} eq 'whole';
    return $self->call_op( $OPS_FOR{$name} // $name, @values ) if grep { $_->{type} !~ /\A(?:whole|real)\z/x } @values;
    my $is_real = $name eq 'div' || ( $name =~ /\A(?:add|sub|mul|neg)\z/x && grep { $_->{type} eq 'real' } @values );
    my @parts   = map { $_->{c} } @values;
    splice @parts, -1, 0, $C_OPERATORS{$name};
    return value( $is_real ? 'real' : 'whole', "(@parts)", @values );
}

sub apply {
    my ( $self, $name, @values ) = @_;
    return $self->operate( $name =~ s/\A~//x ? ( $name, reverse @values ) : ( $name, @values ) );
}

sub call {
    my ( $self, $name ) = @_;
    my @values = ( $self->expression );
    push @values, $self->expression while $self->take_if(q{,});
    $self->expect(q{)});
    return $self->call_op( $name, @values ) if $name !~ /\A(?:shape|given)\z/x;
    die "'$name' takes one of the op's tensors\n" if @values > 1 || !defined $values[0]{position};
    my $tensor = shape_of( $values[0] );
    return value( 'whole', "($tensor->{c}.id != 0)", $tensor ) if $name eq 'given';
    return value( 'shape', "geometry_of($tensor->{c})->rank, geometry_of($tensor->{c})->shape", $tensor );
}

sub literal {
    my ( $self, $token ) = @_;
    return value( $token =~ /\A\d+\z/x ? 'whole' : 'real', $token );
}

sub given_tensor {
    my ( $c, $position ) = @_;
    return { %{ value( 'tensor', $c ) }, position => $position, reads => { $position => 1 } };
}

sub parameter {
    my ( $arg, $position ) = @_;
    my $given = "call->arguments[$position]";
    return given_tensor( "(optrace_tensor){$given.handle}", $position ) if $arg->{type} eq 'tensor';
    my $type = $NUMBER_TYPES{ $arg->{type} };
    return value( $type, "$given.$type" ) if $type;
    my $list = value( $arg->{type}, "(int)$given.list.count, $given.list.items" );
    $list->{reads}{$position} = 1 if $arg->{type} eq 'tensors';
    return $list;
}

sub define_local {
    my ( $self, $name ) = @_;
    my $value = $self->expression;
    push @{ $self->{locals} }, { %{$value}, name => $name };
    $self->{names}{$name} = value( $value->{type}, "local_$name", $value );
    $self->{names}{$name}{locals}{$name} = 1;
    return;
}

sub define_gradient {
    my ( $self, $op, $name ) = @_;
    my ($position) = grep { $op->{args}[$_]{name} eq $name && $op->{args}[$_]{type} eq 'tensor' } keys @{ $op->{args} };
    defined $position or die "no tensor argument is named '$name'\n";
    die "'$name' has two derivatives\n" if exists $self->{gradients}{$position};
    my $value = $self->expression;
    $self->{gradients}{$position} = $value->{c} eq '0' ? undef : as_tensor($value);
    return;
}

# Gives { locals => [value with a name], gradients => { position => value, or undef for zero } }, or
# dies with the reason. `ops` has the table's ops by name.
sub compile {
    my ( $op, $ops ) = @_;
    my %names = (
        grad   => value( 'tensor', 'call->grad' ),
        result => given_tensor( 'call->result', $RESULT ),
        null   => value( 'null', '(optrace_tensor){0}' ),
        map { $op->{args}[$_]{name} => parameter( $op->{args}[$_], $_ ) } keys @{ $op->{args} }
    );
    my $self = bless { tokens => OpTable::Formula::tokens( $op->{derivative} ), names => \%names, ops => $ops, locals => [] },
      __PACKAGE__;
    do {
        my $name = $self->take;
        if    ( $self->take_if(q{=}) ) { $self->define_local($name) }
        elsif ( $self->take_if(q{:}) ) { $self->define_gradient( $op, $name ) }
        else                           { die "expected 'argument: expression' or 'name = expression' at '$name'\n" }
    } while ( $self->take_if(q{;}) );
    $self->expect_end;
    $self->{used}{ $_->{name} } or die "'$_->{name}' is never used\n" for @{ $self->{locals} };
    return { locals => $self->{locals}, gradients => $self->{gradients} };
}

1;
