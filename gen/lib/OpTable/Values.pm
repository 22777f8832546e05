package OpTable::Values;

# How C arguments and results go into a union op_value, and come out of one.
use 5.014;
use warnings;

use Exporter qw(import);
our @EXPORT_OK = qw(form_of is_plain_data packed packed_arguments packed_result unpacked);

use OpTable::Types qw(argument_type parameter_names);

# For each type: the initialiser, with %1$s and %2$s for its C parameters, and the C arguments,
# with VALUE for the union.
my $COUNTED = [ '.list = {(void *)%2$s, (size_t)%1$s}', '(int)VALUE.list.count, VALUE.list.items' ];
my $BYTES   = [ '.list = {(void *)%1$s, %2$s}',         'VALUE.list.items, VALUE.list.count' ];
my %VALUES  = (
    ( map { $_ => [ '.handle = %1$s.id', "(optrace_$_){VALUE.handle}" ] } qw(tensor stream event scope sym function) ),
    ( map { $_ => [ '.whole = %1$s',     "(optrace_$_)VALUE.whole" ] } qw(dtype race_policy) ),
    ( map { $_ => [ '.whole = %1$s',     'VALUE.whole' ] } qw(int64 bool done) ),
    ( map { $_ => $COUNTED } qw(shape axes tensors syms views_in views_out) ),
    ( map { $_ => $BYTES } qw(bytes_in bytes_out) ),
    tensor_out  => [ '.result = %1$s',           'VALUE.result' ],
    user_kernel => [ '.handle = %1$s.id',        '(optrace_kernel){VALUE.handle}' ],
    call_site   => [ '.whole = (intptr_t)%1$s',   '(const void *)(intptr_t)VALUE.whole' ],
    int    => [ '.whole = %1$s',  '(int)VALUE.whole' ],
    double => [ '.real = %1$s',   'VALUE.real' ],
    string => [ '.string = %1$s', 'VALUE.string' ],
);

sub is_plain_data {
    my ($op) = @_;
    return !$op->{header} && !grep { !$VALUES{ $_->{type} } } @{ $op->{args} };
}

# The members of a struct type_form in core/op.h.
sub form_of {
    my ($type) = @_;
    my $initialiser = $VALUES{$type} ? $VALUES{$type}[0] : q{};
    return 'FORM_HANDLE, 0' if $initialiser =~ /\A[.]handle/x;
    return 'FORM_RESULT, 0' if $initialiser =~ /\A[.]result/x;
    return 'FORM_STRING, 0' if $initialiser =~ /\A[.]string/x;
    return 'FORM_NUMBER, 0' if $initialiser =~ /\A[.](?:whole|real)/x;
    my $item = $initialiser && argument_type($type)->{list};
    return $item =~ /\Aoptrace_/x ? 'FORM_HANDLES, 0' : "FORM_NUMBERS, sizeof($item)" if $item;
    return 'FORM_OPAQUE, 0';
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
