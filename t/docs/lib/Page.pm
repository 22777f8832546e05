package Page;

# Reads the fenced blocks of a Markdown page, and groups them into the steps that test it.
use 5.014;
use warnings;

use Exporter qw(import);
our @EXPORT_OK = qw(steps);

# Gives hashes of { line, language, text, file, needs => [names], new, skip }.
sub blocks {
    my ($page) = @_;
    my @blocks;
    while ( $page =~ /^([ ]*)```([^\n]*)\n(.*?)^\1```$/gmsx ) {
        my ( $indent, $info, $text, $start ) = ( $1, $2, $3, $-[0] );
        my ( $language, @words ) = split q{ }, $info;
        my %block = (
            line     => 1 + substr( $page, 0, $start ) =~ tr/\n//,
            language => $language // q{},
            text     => $text =~ s/^$indent//gmrx,
            needs    => [ map { /\Aneeds=(.*)/x ? split /,/x, $1 : () } @words ],
        );
        push @{ $block{needs} }, $language if $block{language} =~ /\A(?:python|fortran)\z/x;
        $block{$_}   = 1  for grep { /\A(?:new|skip)\z/x } @words;
        $block{file} = $_ for grep { /[.]/x } @words;
        push @blocks, \%block;
    }
    return @blocks;
}

sub is_whole {
    my ($block) = @_;
    return 1 if $block->{language} eq 'fortran';
    return $block->{text} =~ ( $block->{language} eq 'c' ? qr/^int[ ]main[(]/mx : qr/^optrace[ ]1/mx );
}

sub continues {
    my ( $block, $step ) = @_;
    return 0 if !$step || $block->{file} || $block->{new} || is_whole($block);
    return $block->{language} eq 'optrace' || !$step->{whole};
}

# A step is its first block, with the blocks that continue it and the output that the page shows.
# It stands where its last block does, so that it can use the files that come before.
sub steps {
    my ($page) = @_;
    my ( @steps, %latest );
    for my $block ( grep { $_->{language} ne 'text' } blocks($page) ) {
        my $language = $block->{language};
        if ( $language eq 'output' && $latest{program} ) {
            $latest{program}{shown} .= $block->{text};
            next;
        }
        my $step = $latest{$language};
        if ( !continues( $block, $step ) ) {
            $step = { %{$block}, needs => [], shown => q{}, whole => scalar is_whole($block) };
            push @steps, $step;
        }
        push @{ $step->{blocks} }, $block;
        push @{ $step->{needs} },  @{ $block->{needs} };
        $latest{optrace} = $step if $language eq 'optrace';
        $latest{$language} = $latest{program} = $step if $language =~ /\A(?:c|python|fortran)\z/x && !$block->{file};
    }
    my @ordered = sort { $a->{blocks}[-1]{line} <=> $b->{blocks}[-1]{line} } @steps;
    return @ordered;
}

1;
