#!/usr/bin/env perl
# Writes a benchmark's figures into docs/performance.md, and then makes the chart and the README's
# headline from that page.
# usage: page.pl SOURCE_FOLDER < what a benchmark has printed
#
# A table of the page follows a line "<!-- figures: TITLE -->", and chooses its own rows and columns
# from the printed table with that title. A row is found by its first cell. If several printed rows
# share that cell, the page has as many, or one row that lists the figures of all.
use 5.014;
use strict;
use warnings;
use utf8;
use open qw(:std :encoding(UTF-8));

use List::Util qw(first max min uniq);

# The parts of the chart: a heading, a table, and its column of ratios of times.
my @PANELS = (
    [ 'Fused kernels, against torch.compile', 'Workloads',      '× `torch.compile`' ],
    [ 'Solvers and training, against C or PyTorch', 'Solvers', 'Ratio' ],
    [ 'Models, against Inductor',             'PyTorch models', '× Inductor' ],
);

# The README's rows: the work, its baseline, and the table, row and column that have the ratio.
my @HEADLINE = (
    [ 'Seven fused workloads', '`torch.compile`', 'Workloads', 'geometric mean, traced', '× `torch.compile`' ],
    [ 'An Adam step on large tensors', 'PyTorch eager', 'Workloads', '`adam_large`', '× PyTorch eager' ],
    [ 'The same', 'a hand-fused kernel', 'Workloads', '`adam_large`', '× hand-fused' ],
    [ 'A training step of a transformer', 'PyTorch eager', 'Solvers', 'a training step of a transformer', 'Ratio' ],
    [ 'A token of GPT-2 in f16', 'llama.cpp', 'Language models', 'decoding in f16', q{GPT-2's ratio}, 'is a rate' ],
    [ 'Conjugate gradient', 'OpenMP C', 'Solvers', 'conjugate gradient on a CSR matrix', 'Ratio' ],
);

my $TABLE = qr/(?:^\|.*\n)+/mx;

sub read_file {
    my ($path) = @_;
    local $/ = undef;
    open my $file, '<', $path or die "page.pl: $path: $!\n";
    my $text = <$file>;
    close $file;
    return $text;
}

sub write_file {
    my ( $path, $text ) = @_;
    open my $file, '>', $path or die "page.pl: $path: $!\n";
    print {$file} $text and close $file or die "page.pl: $path: $!\n";
    return;
}

sub cells_of {
    my ($line) = @_;
    return [ map { s/\A\s+|\s+\z//grx } $line =~ /\|([^|]*)(?=\|)/gx ];
}

sub line_of {
    my (@cells) = @_;
    return '|' . join( q{}, map { length ? " $_ |" : ' |' } @cells ) . "\n";
}

# Gives the columns' names, the rule under them, and the rows as hashes.
sub parse_table {
    my ($text) = @_;
    my ( $head, $rule, @lines ) = split /\n/x, $text;
    my ( $columns, @rows ) = cells_of($head);
    for my $cells ( map { cells_of($_) } @lines ) {
        push @rows, { key => $cells->[0], map { $columns->[$_] => $cells->[$_] // q{} } keys @{$columns} };
    }
    return ( $columns, $rule, @rows );
}

sub listed {
    my ( $column, @rows ) = @_;
    my @cells = map { $_->{$column} // die "page.pl: no column '$column' was printed\n" } @rows;
    return uniq(@cells) == 1 && $column !~ /Ratio|×/x ? $cells[0] : join ', ', @cells;
}

sub updated_table {
    my ( $text, @printed ) = @_;
    my ( $columns, $rule, @rows ) = parse_table($text);
    my ( $updated, %seen ) = line_of( @{$columns} ) . "$rule\n";
    for my $row (@rows) {
        my @own   = grep { $_->{key} eq $row->{key} } @rows;
        my @fresh = grep { $_->{key} eq $row->{key} } @printed;
        die "page.pl: '$row->{key}' was printed " . @fresh . ' times, and the page has it ' . @own . " times\n"
            if @fresh && @own > 1 && @fresh != @own;
        @fresh = $fresh[ $seen{ $row->{key} }++ ] if @fresh && @own > 1;
        $updated .= line_of( $row->{key}, map { listed( $_, @fresh ? @fresh : $row ) } @{$columns}[ 1 .. $#{$columns} ] );
    }
    return $updated;
}

# Gives the rows of the tables that follow a pattern, by the title that it captures.
sub tables_in {
    my ( $text, $heading ) = @_;
    my %rows;
    while ( $text =~ /$heading\n+($TABLE)/gx ) {
        my ( $title, $table ) = ( $1, $2 );
        my ( undef, undef, @rows ) = parse_table($table);
        push @{ $rows{$title} }, @rows;
    }
    return %rows;
}

# Of several sizes, the first is the one that is shown.
sub ratio_in { my ($cell) = @_; return ( $cell // q{} ) =~ /([\d.]+)/x ? $1 : undef; }

sub chart_of {
    my (%tables) = @_;
    my ( $axis, $unit, $pitch, $longest, $y, @shapes ) = ( 330, 120, 18, 3, 0 );
    my $text = sub {
        my ( $x, $style, $words ) = @_;
        $words =~ tr/`//d;
        $words =~ s/([<>&])/'&#' . ord($1) . ';'/gex;
        push @shapes, qq{<text x="$x" y="$y" $style>$words</text>};
    };
    for my $panel (@PANELS) {
        my ( $heading, $title, $column ) = @{$panel};
        $y += 2 * $pitch;
        $text->( 10, 'font-weight="bold"', $heading );
        for my $row ( @{ $tables{$title} } ) {
            my $ratio = ratio_in( $row->{$column} ) // next;
            next if ( $row->{Against} // q{} ) =~ /alone/x;
            $y += $pitch;
            my $width = int( min( $ratio, $longest ) * $unit );
            push @shapes, sprintf '<rect x="%d" y="%d" width="%d" height="13" fill="%s"/>', $axis, $y - 11, $width,
                $ratio > 1 ? '#d98c3f' : '#3f7fbf';
            $text->( $axis - 8,                          'text-anchor="end"', $row->{key} );
            $text->( $axis + max( $width, $unit ) + 6, 'fill="#444"',       $ratio );
        }
    }
    my ( $even, $bottom ) = ( $axis + $unit, $y + 8 );
    $y += 2 * $pitch;
    $text->( $even, 'text-anchor="middle"', 'The line marks the time of the baseline. Shorter is faster.' );
    return join "\n",
        sprintf( '<svg xmlns="http://www.w3.org/2000/svg" width="740" height="%d" font-family="sans-serif" font-size="12">',
        $y + $pitch ),
        '<rect width="100%" height="100%" fill="white"/>', @shapes,
        qq{<path d="M$even 40V$bottom" stroke="#444"/>}, "</svg>\n";
}

sub headline_of {
    my (%tables) = @_;
    my $text = line_of( 'Work', 'Against', 'Time' ) . "|---|---|--:|\n";
    for my $line (@HEADLINE) {
        my ( $work, $baseline, $title, $key, $column, $is_rate ) = @{$line};
        my $row   = first { $_->{key} eq $key } @{ $tables{$title} };
        my $ratio = ratio_in( $row->{$column} ) // die "page.pl: '$title' has no '$column' for '$key'\n";
        $text .= line_of( $work, $baseline, sprintf '%.2f', $is_rate ? 1 / $ratio : $ratio );
    }
    return $text;
}

@ARGV == 1 or die "usage: page.pl SOURCE_FOLDER < FIGURES\n";
my $top     = shift;
my $mark    = qr/^<!--[ ]figures:[ ](.*)[ ]-->/mx;
my %printed = tables_in( do { local $/ = undef; <> }, qr/^\#\#\#[ ](.*)/mx );

my $page = read_file("$top/docs/performance.md");
$page =~ s/($mark\n)($TABLE)/my ( $line, $title, $table ) = ( $1, $2, $3 );
    $line . updated_table( $table, @{ $printed{$title} || [] } )/gex;
my %tables = tables_in( $page, $mark );
my ( $chart, $headline ) = ( chart_of(%tables), headline_of(%tables) );

my $readme = read_file("$top/README.md");
$readme =~ s/^<!--[ ]headline[ ]-->\n\K$TABLE/$headline/mx
    or die "page.pl: README.md has no headline\n";
write_file( "$top/docs/performance.md",  $page );
write_file( "$top/docs/performance.svg", $chart );
write_file( "$top/README.md",            $readme );
