package OpTable::Files;

# Reads and writes whole files.
use 5.014;
use warnings;

use Exporter qw(import);
our @EXPORT_OK = qw(slurp spew banner);

sub banner { return "/* Generated from the op table. Do not edit. */\n"; }

sub slurp {
    my ($path) = @_;
    open my $file, '<', $path or die "$path: error: $!\n";
    my $text = do { local $/ = undef; <$file> };
    close $file or die "$path: error: $!\n";
    return $text;
}

# An unchanged file keeps its time, so that make rebuilds only what an edit touches.
sub spew {
    my ( $path, $text ) = @_;
    return if -e $path && slurp($path) eq $text;
    open my $file, '>', "$path.new" or die "$path: error: $!\n";
    print {$file} $text or die "$path: error: $!\n";
    close $file         or die "$path: error: $!\n";
    rename "$path.new", $path or die "$path: error: $!\n";
    return;
}

1;
