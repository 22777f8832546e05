package OpTable::Emit::Snippets;

# snippets.c: the kernel source files under lib/codegen/, as strings without their comments.
use 5.014;
use warnings;

use File::Basename qw(basename);

use OpTable::Files qw(banner slurp);

sub entry {
    my ($path) = @_;
    my $source = slurp($path) =~ s{/[*].*?[*]/|//[^\n]*}{}gsxr;
    my @lines  = map { s/\s+\z//xr =~ s/(["\\?])/\\$1/gxr } grep { /\S/x } split /\n/x, $source;
    return '    {"' . basename($path) . qq{",\n} . join( q{}, map { qq{     "$_\\n"\n} } @lines ) . "    },\n";
}

sub files {
    my ($paths) = @_;
    my $text = banner() . qq{#include "codegen/snippet.h"\n\nconst struct snippet ot_snippets[] = \{\n};
    $text .= entry($_) for @{$paths};
    return ( 'snippets.c' => "$text    {NULL, NULL},\n};\n" );
}

1;
