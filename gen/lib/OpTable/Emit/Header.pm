package OpTable::Emit::Header;

# The public headers: each has its template's types, and a commented prototype for each exported op.
use 5.014;
use warnings;

use Text::Wrap qw(wrap);

use OpTable::Files qw(slurp);
use OpTable::Types qw(prototype_of folded_declaration description_of header_of section_of);

sub folded {
    my ($text) = @_;
    local $Text::Wrap::columns  = 98;    ## no critic (ProhibitPackageVars)
    local $Text::Wrap::unexpand = 0;     ## no critic (ProhibitPackageVars)
    return wrap( q{}, q{ * }, $text );
}

sub header {
    my ( $ops, $template ) = @_;
    my ( $text, $section ) = ( q{}, q{} );
    for my $op ( @{$ops} ) {
        $text .= '/* ---- ' . section_of($op) . " ---- */\n\n"
          if $op->{file} ne $section && !$op->{header};
        $section = $op->{file};
        $text .= folded( '/* ' . description_of($op) ) . " */\n" . folded_declaration( prototype_of($op) . q{;}, 100 ) . "\n\n";
    }
    return $template =~ s/\@PROTOTYPES\@\n/$text/xr;
}

# $template is the text of optrace.h's. The others lie in $folder.
sub files {
    my ( $ops, $template, $folder ) = @_;
    my %ops_in = ( 'optrace.h' => [] );
    push @{ $ops_in{ header_of($_) } }, $_ for grep { $_->{exported} } @{$ops};
    return map { $_ => header( $ops_in{$_}, $_ eq 'optrace.h' ? $template : slurp("$folder/$_.in") ) } keys %ops_in;
}

1;
