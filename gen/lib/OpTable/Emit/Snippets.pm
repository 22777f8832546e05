package OpTable::Emit::Snippets;

# snippets.c: the kernel source files under lib/emit/ and the dtypes' conversions, without their
# comments, and cut where a use fills something in.
use 5.014;
use warnings;

use Digest::MD5    qw(md5_hex);
use File::Basename qw(basename);

use OpTable::Files qw(banner slurp);

my %BLANKS = ( number => 'TYPE', N => 'SUFFIX', map { $_ => $_ } qw(NAME LANES ROWS VECTORS) );

sub entry {
    my ( $name, $source ) = @_;
    $source =~ s{/[*].*?[*]/|//[^\n]*}{}gsx;
    $source = join q{}, map { s/\s*\z/\n/xr } grep { /\S/x } split /\n/x, $source;
    my @parts = split /(number|NAME|LANES|ROWS|VECTORS|(?<=[a-z0-9])N)/x, $source;
    my ( $text, @pieces ) = (q{});
    while ( my ( $plain, $word ) = splice @parts, 0, 2 ) {
        $text .= $plain;
        push @pieces, sprintf '{%d, BLANK_%s}', length $plain, $word ? $BLANKS{$word} : 'NONE';
    }
    my @lines = map { s/(["\\?])/\\$1/gxr } split /\n/x, $text;
    return
        qq[    {"$name",\n]
      . join( qq{\n}, map { qq{     "$_\\n"} } @lines )
      . sprintf( ",\n     %d, (const struct snippet_piece[]){%s}},\n", scalar @pieces, join ', ', @pieces );
}

sub files {
    my ( $paths, %sources ) = @_;
    $sources{ basename( $_, '.cl' ) } = slurp($_) for grep { /[.]cl\z/x } @{$paths};
    my $entries = join q{}, map { entry( $_, $sources{$_} ) } sort keys %sources;
    my $text    = banner() . qq{#include "emit/snippet.h"\n\nconst struct snippet ot_snippets[] = \{\n$entries\};\n\n};
    $text .= "const size_t ot_snippet_count = COUNT_OF(ot_snippets);\n";
    return ( 'snippets.c' => $text . 'const char ot_snippets_digest[] = "' . md5_hex($entries) . qq{";\n} );
}

1;
