package OpTable::Emit::Header;

# optrace.h: the template's types, and a commented prototype for each exported op.
use 5.014;
use warnings;

use File::Basename qw(basename);
use Text::Wrap     qw(wrap);

use OpTable::Types qw(prototype_of);

sub folded {
    my ( $indent, $text ) = @_;
    local $Text::Wrap::columns  = 98;    ## no critic (ProhibitPackageVars)
    local $Text::Wrap::unexpand = 0;     ## no critic (ProhibitPackageVars)
    return wrap( q{}, $indent, $text );
}

sub files {
    my ( $ops, $template ) = @_;
    my ( $text, $section ) = ( q{}, q{} );
    for my $op ( grep { $_->{exported} } @{$ops} ) {
        $text .= '/* ---- ' . ucfirst( basename( $op->{file}, '.ops' ) ) . " ops ---- */\n\n"
          if $op->{file} ne $section;
        $section = $op->{file};
        my $comment = join q{ }, ucfirst "$op->{summary}.", $op->{doc} // ();
        $text .= folded( q{ * }, "/* $comment" ) . " */\n" . folded( q{ } x 4, prototype_of($op) ) . ";\n\n";
    }
    return ( 'optrace.h' => $template =~ s/\@PROTOTYPES\@\n/$text/xr );
}

1;
