package Fragments;

# Makes a C program of a page's fragments. The compiler's and the library's messages name the page.
use 5.014;
use warnings;

use Exporter qw(import);
our @EXPORT_OK = qw(program_of);

my $FUNCTION   = qr/[a-z][\w ]*[ *]\w+[(][^;={]*[)]\n[{]/x;
my $TYPE       = qr/(?:struct|enum|union)[\w ]*[{]/x;
my $DEFINITION = qr/\A(?:[#]|static[ ]|typedef[ ]|$TYPE|$FUNCTION)/x;

my $HEAD = join q{}, map { "#include <$_.h>\n" } qw(assert math optrace stdio stdlib string);
my $TAIL = <<'END';
if (optrace_error())
    fprintf(stderr, "%s\n", optrace_error()->message);
return optrace_error() != NULL;
END

# Cuts a text after each line that ends a top-level statement, definition or directive.
sub pieces {
    my ($text) = @_;
    my @pieces = (q{});
    for my $line ( split /^/mx, $text ) {
        $pieces[-1] .= $line;
        my $code = $pieces[-1] =~ s{ "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])' | /[*].*?[*]/ }{}gsrx;
        next if $code =~ m{/[*]}x || $code =~ tr/{(// != $code =~ tr/})//;
        push @pieces, q{} if $code =~ /\A\s*\z|[;}]\s*\z|\A[#].*[^\\]\n\z/sx;
    }
    return @pieces;
}

# Each fragment opens a block in the last one, so it may use an earlier name or define it anew.
sub program_of {
    my ( $path, @blocks ) = @_;
    my ( $definitions, $statements ) = ( q{}, q{} );
    for my $block (@blocks) {
        my $line = $block->{line} + 1;
        $statements .= "{\n";
        for my $piece ( pieces( $block->{text} ) ) {
            ${ $piece =~ $DEFINITION ? \$definitions : \$statements } .= "#line $line \"$path\"\n$piece";
            $line += $piece =~ tr/\n//;
        }
    }
    my $ends = '}' x @blocks;
    return "$HEAD${definitions}int main(void)\n{\nsetbuf(stdout, NULL);\n$statements$ends\n$TAIL}\n";
}

1;
