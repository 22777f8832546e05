package OpTable::Emit::Exports;

# The linker's version script: each op is exported under the version that introduced it.
use 5.014;
use warnings;

sub sortable { my ($version) = @_; return sprintf '%05d%05d', split /[.]/x, $version; }

sub files {
    my ($ops) = @_;
    my %by_version;
    push @{ $by_version{ $_->{since} } }, "optrace_$_->{op}" for grep { $_->{exported} } @{$ops};
    my ( $text, $previous ) = ( q{}, undef );
    for my $version ( sort { sortable($a) cmp sortable($b) } keys %by_version ) {
        $text .= "OPTRACE_$version {\n  global:\n";
        $text .= "    $_;\n" for sort @{ $by_version{$version} };
        $text .= $previous ? "} OPTRACE_$previous;\n" : "  local: *;\n};\n";
        $previous = $version;
    }
    return ( 'optrace.map' => $text );
}

1;
