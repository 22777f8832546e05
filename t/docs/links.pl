#!/usr/bin/env perl
# The manual's links lead to files and headings that exist, and the README leads to every page.
use 5.014;
use warnings;

use Carp           qw(croak);
use File::Basename qw(dirname);
use FindBin        qw($RealBin);
use Test::More;
use lib "$RealBin/../../gen/lib";

use OpTable::Files qw(slurp);

chdir "$RealBin/../.." or croak $!;

sub prose_of { my ($path) = @_; return slurp($path) =~ s/^```.*?^```$//gmsrx; }

sub leads_somewhere {
    my ( $page, $link )   = @_;
    my ( $file, $anchor ) = split /[#]/x, $link;
    my $path = $file eq q{} ? $page : dirname($page) . "/$file";
    return -e $path if !defined $anchor || !-e $path;
    return scalar grep { lc(s/[^\w -]//grx) =~ tr/ /-/r eq $anchor } prose_of($path) =~ /^[#]+[ ](.*)/gmx;
}

my @pages = ( 'CONTRIBUTING.md', glob 'docs/*.md' );
for my $page ( 'README.md', @pages ) {
    my @broken = grep { !/\A\w+:/x && !leads_somewhere( $page, $_ ) } prose_of($page) =~ /\][(]([^)\s]+)[)]/gx;
    is( "@broken", q{}, "the links of $page hold" );
}
is( join( q{ }, grep { index( slurp('README.md'), "($_)" ) < 0 } @pages ), q{}, 'the README names every page' );
done_testing();
