package OpTable::Reader;

# Splits a table file into stanzas: runs of "key: value" lines. An indented line continues a value.
use 5.014;
use warnings;

use Exporter qw(import);
our @EXPORT_OK = qw(fault read_stanzas);

use OpTable::Files qw(slurp);

sub fault {
    my ( $stanza, $key, $message ) = @_;
    my $line = $stanza->{lines}{$key} // $stanza->{line};
    die "$stanza->{file}:$line: error: $message\n";
}

# Gives hashes of { file, line, values => { key => text }, lines => { key => line } }.
sub read_stanzas {
    my ($path) = @_;
    my ( @stanzas, $stanza, $key );
    my $number = 0;
    for my $line ( split /\r?\n/x, slurp($path) =~ s/\A\xEF\xBB\xBF//xr ) {
        $number++;
        next if $line =~ /\A\s*[#]/x;
        $line =~ s/\s+\z//x;
        if ( $line eq q{} ) {
            undef $stanza;
            next;
        }
        if ( $stanza && $line =~ s/\A\s+/ /x ) {
            $stanza->{values}{$key} .= $line;
            next;
        }
        ( $key, my $value ) = $line =~ /\A(\w+):\s*(\S.*)\z/x
          or die "$path:$number: error: expected 'key: value'\n";
        if ( !$stanza ) {
            $stanza = { file => $path, line => $number };
            push @stanzas, $stanza;
        }
        die "$path:$number: error: '$key' is given twice; a blank line ends a stanza\n"
          if exists $stanza->{values}{$key};
        $stanza->{values}{$key} = $value;
        $stanza->{lines}{$key}  = $number;
    }
    return @stanzas;
}

1;
