package OpTable::Emit::Reference;

# reference.html: all the man pages in one file, in which each mention of a page is a link.
use 5.014;
use warnings;

use Pod::Simple::XHTML;

my $HEAD = <<'END';
<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>liboptrace reference</title>
<style>
body { max-width: 50em; margin: auto; padding: 1em; font-family: sans-serif; line-height: 1.4 }
h2 { margin-top: 2em; border-top: 1px solid }
h3 { font-size: 1em }
pre { overflow-x: auto }
</style>
<h1>liboptrace reference</h1>
END

sub title_of { my ($name) = @_; return $name =~ s/[.](\d)\z/($1)/rx; }

sub section {
    my ( $name, $pod ) = @_;
    my $parser = Pod::Simple::XHTML->new;
    $parser->html_header(q{});
    $parser->html_footer(q{});
    $parser->html_h_level(3);
    $parser->output_string( \my $html );
    $parser->parse_string_document($pod);

    # Every page has the same headings, so their ids would clash.
    return qq{<h2 id="$name">} . title_of($name) . "</h2>\n" . $html =~ s/<(h\d)[ ]id="[^"]*">/<$1>/grx;
}

# $pages has the POD of each page, under a name such as optrace_add.3.
sub files {
    my ($pages)  = @_;
    my @topics   = sort grep { !/_/x } keys %{$pages};
    my @names    = ( @topics, sort grep { /_/x } keys %{$pages} );
    my $contents = join q{}, map { '<li>' . title_of($_) . q{: } . ( $pages->{$_} =~ /[ ]-[ ](.*)/x )[0] . "\n" } @topics;
    my $body     = join q{}, "<ul>\n$contents</ul>\n", map { section( $_, $pages->{$_} ) } @names;
    $body =~ s{\b(optrace[\w-]*)[(](\d)[)](?!</h2>)}{$pages->{"$1.$2"} ? qq{<a href="#$1.$2">$1($2)</a>} : "$1($2)"}egx;
    return 'reference.html' => "$HEAD$body</html>\n";
}

1;
