package OpTable::Dtypes;

# Checks the rows of the dtype table, and works out what follows from them.
use 5.014;
use warnings;

use List::Util qw(first);

use OpTable::Reader qw(fault read_stanzas);

# Promotion never leaves the higher category.
my %CATEGORIES   = ( bool => 0, unsigned => 1, signed => 1, float => 2 );
my %DLPACK_CODES = ( int  => 0, uint     => 1, float  => 2, bfloat => 4, bool => 6 );
my %INTEGERS     = ( 1    => 'char',  2 => 'short', 4 => 'int', 8 => 'long' );
my %FLOATS       = ( 4    => 'float', 8 => 'double' );

# For each key: what its value must match, and that in words.
my $ANY   = [qr/./x];
my %FORMS = (
    dtype         => [ qr/\A[a-z][a-z0-9]*\z/x,                 'a lower-case name' ],
    kind          => [ qr/\A(?:float|signed|unsigned|bool)\z/x, 'float, signed, unsigned or bool' ],
    bytes         => [ qr/\A[1248]\z/x,                         '1, 2, 4 or 8' ],
    exponent_bits => [ qr/\A(?:[2-9]|1[01])\z/x,                'a number from 2 to 11' ],
    computed      => [ qr/\Af32\z/x,                            'f32' ],
    npy           => [ qr/\A\S+[ ]\S[ ]\w+\z/x,                 q{NumPy's code, letter and name} ],
    safetensors   => [ qr/\A\w+\z/x,                            'one word' ],
    dlpack        => [ qr/\A(?:u?int|b?float|bool)\z/x,         'int, uint, float, bfloat or bool' ],
    map { $_ => $ANY } qw(decode encode decode_ptx encode_ptx declared_as doc),
);

sub check_keys {
    my ($stanza) = @_;
    my $values = $stanza->{values};
    for my $key ( sort keys %{$values} ) {
        my ( $form, $wanted ) = @{ $FORMS{$key} // fault( $stanza, $key, "unknown key '$key'" ) };
        $values->{$key} =~ $form or fault( $stanza, $key, "expected $wanted, not '$values->{$key}'" );
    }
    my $is_float   = ( $values->{kind} // q{} ) eq 'float';
    my $is_encoded = $is_float && !$FLOATS{ $values->{bytes} // 4 };
    my @required   = ( qw(dtype kind bytes safetensors dlpack), $is_float ? 'exponent_bits' : () );
    push @required, qw(computed decode encode) if $is_encoded;
    exists $values->{$_} or fault( $stanza, $_, "the key '$_' is missing" ) for @required;
    my %allowed = map { $_ => 1 } @required, qw(npy declared_as doc), $is_encoded ? qw(decode_ptx encode_ptx) : ();
    $allowed{$_} or fault( $stanza, $_, "such a dtype takes no '$_'" ) for sort keys %{$values};

    # A single number on the host is an int64_t, and C would promote a ushort to a signed int.
    fault( $stanza, 'bytes', 'an unsigned dtype or a bool has one byte' )
      if $values->{kind} =~ /\A(?:unsigned|bool)\z/x && $values->{bytes} > 1;
    return;
}

# digits: the bits of a float's significand, or of an integer's magnitude.
# stored: its type in a kernel's memory. host: that in C, less any _t.
sub row_of {
    my ($stanza) = @_;
    check_keys($stanza);
    my %row = ( exponent_bits => 0, %{ $stanza->{values} } );
    my ( $kind, $bytes ) = @row{qw(kind bytes)};
    my $native   = $kind eq 'float'  ? $FLOATS{$bytes} : undef;
    my $unsigned = $kind eq 'signed' ? q{}             : 'u';
    return {
        %row,
        constant    => "OPTRACE_\U$row{dtype}",
        computed    => $row{computed} // $row{dtype},
        digits      => $kind eq 'bool' ? 1 : 8 * $bytes - $row{exponent_bits} - ( $kind eq 'signed' ),
        stored      => $native // "$unsigned$INTEGERS{$bytes}",
        host        => $native // sprintf( '%sint%d', $unsigned, 8 * $bytes ),
        c_types     => [ $native // ( $INTEGERS{$bytes}, "u$INTEGERS{$bytes}" ), $row{declared_as} // () ],
        npy         => [ split q{ }, $row{npy} // q{} ],
        dlpack_code => $DLPACK_CODES{ $row{dlpack} },
    };
}

sub read_table {
    my ($path) = @_;
    my ( @rows, %lines );
    for my $stanza ( read_stanzas($path) ) {
        push @rows, row_of($stanza);
        my $name = $rows[-1]{dtype};
        fault( $stanza, 'dtype', "'$name' is already defined at line $lines{$name}" ) if $lines{$name};
        $lines{$name} = $stanza->{line};
    }
    return \@rows;
}

sub holds {
    my ( $wide, $narrow ) = @_;
    return
         $CATEGORIES{ $wide->{kind} } == $CATEGORIES{ $narrow->{kind} }
      && ( $wide->{kind} eq 'signed' || $narrow->{kind} ne 'signed' )
      && $wide->{digits} >= $narrow->{digits}
      && $wide->{exponent_bits} >= $narrow->{exponent_bits};
}

# As in PyTorch: the one of the higher category, or else the narrowest that holds all values of both.
sub promoted {
    my ( $rows, $one, $other ) = @_;
    my $order = $CATEGORIES{ $one->{kind} } <=> $CATEGORIES{ $other->{kind} };
    return $order > 0 ? $one : $other if $order;
    return first { holds( $_, $one ) && holds( $_, $other ) } $one, $other, sort { $a->{bytes} <=> $b->{bytes} } @{$rows};
}

1;
