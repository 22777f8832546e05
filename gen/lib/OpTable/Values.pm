package OpTable::Values;

# How C arguments and results go into a union op_value, and come out of one.
use 5.014;
use warnings;

use Exporter qw(import);
our @EXPORT_OK = qw(is_plain_data packed_arguments packed_result unpacked);

use OpTable::Types qw(parameter_names);

# For each type: the initialiser, with %1$s and %2$s for its C parameters, and the C arguments,
# with VALUE for the union.
my $COUNTED = [ '.list = {(void *)%2$s, (size_t)%1$s}', '(int)VALUE.list.count, VALUE.list.items' ];
my $BYTES   = [ '.list = {(void *)%1$s, %2$s}',         'VALUE.list.items, VALUE.list.count' ];
my %VALUES  = (
    ( map { $_ => [ '.handle = %1$s.id', "(optrace_$_){VALUE.handle}" ] } qw(tensor stream event scope) ),
    ( map { $_ => [ '.whole = %1$s',     "(optrace_$_)VALUE.whole" ] } qw(dtype race_policy) ),
    ( map { $_ => [ '.whole = %1$s',     'VALUE.whole' ] } qw(int64 bool done) ),
    ( map { $_ => $COUNTED } qw(shape axes tensors) ),
    ( map { $_ => $BYTES } qw(bytes_in bytes_out) ),
    int    => [ '.whole = %1$s',  '(int)VALUE.whole' ],
    double => [ '.real = %1$s',   'VALUE.real' ],
    string => [ '.string = %1$s', 'VALUE.string' ],
);

sub is_plain_data {
    my ($op) = @_;
    return $op->{exported} && !grep { !$VALUES{ $_->{type} } } @{ $op->{args} };
}

sub packed {
    my ( $type, @parameters ) = @_;
    return '{' . sprintf( $VALUES{$type}[0], @parameters ) . '}';
}

sub packed_arguments {
    my ($op) = @_;
    my $list = join ', ', map { packed( $_->{type}, parameter_names($_) ) } @{ $op->{args} };
    return $list ? "(union op_value[]){$list}" : 'NULL';
}

# Undefined if the op gives no value.
sub packed_result {
    my ( $op, $expression ) = @_;
    return $VALUES{ $op->{returns} } && '(union op_value)' . packed( $op->{returns}, $expression );
}

sub unpacked {
    my ( $arg, $value ) = @_;
    return $VALUES{ $arg->{type} }[1] =~ s/VALUE/$value/gxr;
}

1;
