package Tool;

# Runs the optrace command in a scratch folder, and reads and writes its files.
use 5.014;
use warnings;

use Carp       qw(croak);
use Exporter   qw(import);
use File::Temp qw(tempdir);
use JSON::PP   qw(decode_json);
use POSIX      qw(_exit);

our @EXPORT_OK = qw(optrace command slurp spew findings save_npy printed_values has_device);

my $BUILD = $ENV{top_builddir} // croak 'run this through make check';
chdir tempdir( CLEANUP => 1 ) or croak $!;
END { chdir q{/}; }
delete @ENV{qw(OPTRACE_RACES OPTRACE_EAGER OPTRACE_DUMP)};

sub slurp {
    my ($path) = @_;
    open my $file, '<:raw', $path or croak "$path: $!";
    my $text = do { local $/ = undef; <$file> };
    close $file or croak $!;
    return $text;
}

sub spew {
    my ( $path, $text ) = @_;
    open my $file, '>:raw', $path or croak "$path: $!";
    print {$file} $text or croak $!;
    close $file         or croak $!;
    return $path;
}

# Gives { status, out, err }. A signal gives a negative status.
sub command {
    my ( $program, @words ) = @_;
    my $child = fork // croak $!;
    if ( !$child ) {
        open STDOUT, '>', 'stdout' or _exit(126);
        open STDERR, '>', 'stderr' or _exit(126);
        exec {"$BUILD/$program"} $program, @words or _exit(127);
    }
    waitpid $child, 0;
    return { status => $? & 127 ? -( $? & 127 ) : $? >> 8, out => slurp('stdout'), err => slurp('stderr') };
}

sub optrace { my (@words) = @_; return command( 'tools/optrace', @words ); }

# Checks a text, and gives the command's result with its findings.
sub findings {
    my ( $text, @options ) = @_;
    unlink 'findings.json';
    my $result = optrace( 'check', spew( 'p.optrace', $text ), '--json', 'findings.json', @options );
    $result->{findings} = -e 'findings.json' ? decode_json( slurp('findings.json') )->{findings} : [];
    return $result;
}

sub save_npy {
    my ( $path, $shape, $values ) = @_;
    my $header = "{'descr': '<f4', 'fortran_order': False, 'shape': (" . join( q{}, map { "$_, " } @{$shape} ) . ")}\n";
    return spew( $path, "\x93NUMPY\x01\x00" . pack( 'v/a* f<*', $header, @{$values} ) );
}

# What run has printed, as { name => [values] }.
sub printed_values {
    my ($text) = @_;
    my ( undef, %printed ) = split /^(\w+):[ ]\w+\[[\d, ]*\][ ]=/mx, $text;
    return { map { $_ => [ $printed{$_} =~ /([^\s,\[\]]+)/gx ] } keys %printed };
}

sub has_device { return optrace('devices')->{out} =~ /[(]default/x; }

1;
