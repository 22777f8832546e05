package OpTable::Emit::Dtypes;

# What comes from the dtype table: the public enum, dtype_list.h, and the kernels' conversions.
use 5.014;
use warnings;

use OpTable::Dtypes;
use OpTable::Files qw(banner);

sub enum_members {
    my ($rows) = @_;
    my @lines = map { "    $rows->[$_]{constant} = $_" . ( $_ < $#{$rows} ? q{,} : q{} ) } keys @{$rows};
    return join q{}, map { $lines[$_] . ( $rows->[$_]{doc} ? " /* $rows->[$_]{doc} */\n" : "\n" ) } keys @lines;
}

sub quoted { my ($text)  = @_; return qq{"$text"}; }
sub braced { my (@items) = @_; return '{' . join( ', ', @items ) . '}'; }

sub in_words {
    my ( $conjunction, @names ) = @_;
    my $final = pop @names;
    return quoted( join( ', ', @names ) . " $conjunction $final" );
}

sub promotions {
    my ( $rows, $row ) = @_;
    return braced( map { OpTable::Dtypes::promoted( $rows, $row, $_ )->{constant} } @{$rows} );
}

# Each column is an array's initialiser, so that it needs no symbol: liboptrace-mpi uses some too.
sub files {
    my ($rows) = @_;
    my %columns = (
        NAMES             => sub { quoted( $_->{dtype} ) },
        KINDS             => sub { "DTYPE_\U$_->{kind}" },
        BYTES             => sub { $_->{bytes} },
        DIGITS            => sub { $_->{digits} },
        COMPUTED          => sub { "OPTRACE_\U$_->{computed}" },
        PROMOTED          => sub { promotions( $rows, $_ ) },
        STORED_TYPES      => sub { quoted( $_->{stored} ) },
        DECLARED_TYPES    => sub { quoted("@{ $_->{c_types} }") },
        DECODERS          => sub { $_->{decode} ? quoted("$_->{dtype}_decode") : 'NULL' },
        ENCODERS          => sub { $_->{encode} ? quoted("$_->{dtype}_encode") : 'NULL' },
        CUDA_DECODERS     => sub { $_->{decode} ? quoted("$_->{dtype}_decode_cuda") : 'NULL' },
        CUDA_ENCODERS     => sub { $_->{encode} ? quoted("$_->{dtype}_encode_cuda") : 'NULL' },
        NPY_NAMES         => sub { @{ $_->{npy} } ? braced( map { quoted($_) } @{ $_->{npy} } ) : '{NULL}' },
        SAFETENSORS_NAMES => sub { quoted( $_->{safetensors} ) },
        DLPACK_CODES      => sub { $_->{dlpack_code} },
        MPI_TYPES         => sub { $_->{kind} eq 'bool' ? 'MPI_C_BOOL' : "MPI_\U$_->{host}" =~ s/(?<=\d)\z/_T/xr },
    );
    my @names = map { $_->{dtype} } @{$rows};
    my %lists = (
        ALL_IN_WORDS       => in_words( 'and', @names ),
        ANY_IN_WORDS       => in_words( 'or',  @names ),
        CONSTANTS_IN_WORDS => in_words( 'and', $rows->[0]{constant}, map { "_\U$_" } @names[ 1 .. $#names ] ),
        NPY_IN_WORDS       => in_words( 'or',  map { $_->{npy}[2] // () } @{$rows} ),
        SCALARS_IN_WORDS   => in_words( 'or',  map { $_->{bytes} >= 4 ? $_->{dtype} : () } @{$rows} ),
    );
    my $text = banner() . "#ifndef OT_DTYPE_LIST_H\n#define OT_DTYPE_LIST_H\n\nenum { DTYPE_COUNT = " . @names . " };\n\n";
    for my $name ( sort keys %columns ) {
        $text .= "#define DTYPE_$name " . braced( map { $columns{$name}->() } @{$rows} ) . "\n";
    }
    $text .= "#define DTYPE_$_ $lists{$_}\n" for sort keys %lists;
    return ( 'dtype_list.h' => "$text\n#endif\n" );
}

# Without __CUDA_ARCH__, it is nvcc's host pass or a test's emulation.
sub in_ptx {
    my ( $name, $instruction, $from, $to ) = @_;
    my %registers = ( float => 'f', ushort => 'h' );
    return <<"END";
#ifdef __CUDA_ARCH__
INLINE $to ot_$name($from from) { $to to; asm("$instruction %0, %1;" : "=$registers{$to}"(to) : "$registers{$from}"(from)); return to; }
#elif defined __CUDACC__
INLINE $to ot_$name($from from);
#else
#define ot_$name standin_$name
#endif
END
}

sub conversion {
    my ( $row, $key, $from, $to ) = @_;
    my ( $name, $ptx ) = ( "$row->{dtype}_$key", $row->{"${key}_ptx"} );
    my $parameter = $key eq 'decode' ? 'bits' : 'value';
    my $portable  = "INLINE ${to}N ot_${name}N(${from}N $parameter) { $row->{$key} }\n";
    return $name => $portable, "${name}_cuda" => $ptx ? in_ptx( $name, $ptx, $from, $to ) : $portable;
}

# Gives name => source.
sub snippets {
    my ($rows) = @_;
    return map { ( conversion( $_, 'decode', $_->{stored}, 'float' ), conversion( $_, 'encode', 'float', $_->{stored} ) ) }
      grep { $_->{decode} } @{$rows};
}

1;
