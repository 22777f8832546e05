package OpTable::Emit::Manual;

# A man page for each exported op, one that lists them, and the others of gen/man/.
use 5.014;
use warnings;

use File::Basename qw(basename);
use File::Glob     qw(bsd_glob);
use Pod::Man;

use OpTable::Files qw(slurp);
use OpTable::Types qw(prototype_of folded_declaration description_of header_of section_of result_type);

my %KIND_NOTES = (
    pointwise => 'The arguments broadcast against each other. The result is a new row-major tensor.',
    reduction => 'The axis stays, with length 1. A negative axis counts from the end.',
    scan      => 'The result has the shape of the argument. A negative axis counts from the end.',
    view      => q{A view shares its argument's memory and keeps it alive. A negative axis counts from the end.},
    size      => 'An optrace_sym needs no free.',
    scope     => 'Scopes belong to one thread and end innermost first, with optrace_exit(3).',
);
my %RULE_NOTES = (
    promote => 'The dtype is the promoted dtype of the arguments.',
    number  => 'The dtype is the promoted dtype of the arguments, which must not be bool.',
    power   => 'The dtype is that of the argument, or i64 for bool.',
    float   => 'The dtype is the promoted dtype of the arguments, or f32 if that is no float.',
    compare => 'The result is bool.',
    logical => 'The result is bool, except that optrace_any(3) and optrace_all(3) give u8 for u8.',
    bits    => 'The arguments must be integers or bools.',
    integer => 'The arguments must be integers.',
);

sub escaped {
    my ($text) = @_;
    return $text =~ s/</E<lt>/grx;
}

sub result_note {
    my ($op) = @_;
    my $type = result_type( $op->{returns} );
    return 'OPTRACE_OK, or the status of the error that is set.' if $op->{returns} eq 'status';
    return () if $op->{when_failed} || $op->{returns} eq 'void';
    return "On an error it gives $type->{failed}." if $type->{failed} !~ /[{]0[}]/x;
    my $is_new = $type->{handle} && $op->{returns} ne 'scope' && ( $op->{result} // q{} ) ne 'borrowed';
    return ( $is_new ? 'A new handle, which the innermost trace or arena owns, or else the caller. ' : q{} )
      . 'On an error it gives the null handle.';
}

sub pod {
    my ( $op, $ops ) = @_;
    my @notes   = ( $KIND_NOTES{ $op->{kind} } // (), $RULE_NOTES{ $op->{rule} // q{} } // () );
    my @text    = ( description_of($op), @notes ? "@notes" : () );
    my @details = split /[ ][.][ ]/x, $op->{notes} // q{};
    my %named   = map { $_ => 1 } "@text @details" =~ /\boptrace_(\w+)/gx;
    my @related =
      grep { $_ != $op && ( $named{ $_->{op} } || ( $_->{base} && $_->{base}{op} eq $op->{op} ) ) } @{$ops};
    my @result = result_note($op);
    return join "\n\n",
      '=head1 NAME',        escaped("optrace_$op->{op} - $op->{summary}"),
      '=head1 SYNOPSIS',    ' #include <' . header_of($op) . '>', folded_declaration( prototype_of($op) . q{;}, 69 ) =~ s/^/ /gmrx,
      '=head1 DESCRIPTION', ( map { escaped($_) } @text ),
      ( @result ? ( '=head1 RETURN VALUE', @result ) : () ),
      '=head1 ERRORS',
      'The first error on a thread sticks until optrace_clear_error(3), and optrace_error(3) describes it. '
      . ( $op->{when_failed} ? 'This call works while one is set.' : 'This call does nothing while one is set.' ),
      ( @details ? ( '=head1 NOTES', map { escaped($_) } @details ) : () ),
      '=head1 VERSION',  "Since liboptrace $op->{since}.",
      '=head1 SEE ALSO', join( ', ', 'optrace(3)', map { "optrace_$_->{op}(3)" } @related ) . "\n";
}

sub overview {
    my ( $ops, $pod, $header ) = @_;
    my ( @list, $section );
    for my $op ( @{$ops} ) {
        push @list, ( @list ? '=back' : () ), '=head2 ' . ( $section = section_of($op) ), '=over 4'
          if section_of($op) ne ( $section // q{} );
        push @list, "=item optrace_$op->{op}(3)", escaped( $op->{summary} );
    }
    my ($types) = $header =~ /^([#]define[ ]OPTRACE_MAX_RANK.*?)\s*\@PROTOTYPES/msx;
    my %parts = ( FUNCTIONS => join( "\n\n", @list, '=back' ), TYPES => $types =~ s/^(?=.)/ /gmrx );
    return $pod =~ s/\@([A-Z]+)\@/$parts{$1}/grx;
}

# liboptrace-mpi has no stanzas. Its header's comments make one page, which its functions share.
sub mpi_pod {
    my ($header) = @_;
    my @names = $header =~ /^\w+[ ](optrace_mpi_\w+)[(]/gmx;
    my @parts = (
        '=head1 NAME',     join( ', ', 'optrace_mpi', @names ) . " - MPI's transfers as ops on a stream",
        '=head1 SYNOPSIS', ' #include <optrace_mpi.h>', ' cc program.c $(pkg-config --cflags --libs optrace-mpi)',
        '=head1 DESCRIPTION',
    );
    while ( $header =~ m{^/[*][ ](.*?)[ ][*]/\n((?:optrace_[^;]*;\n)*)}gmsx ) {
        my ( $comment, $prototypes ) = ( $1, $2 );
        push @parts, $prototypes =~ s/,\s+/, /grx =~ s/^(.+);$/folded_declaration( "$1;", 69 )/egmrx =~ s/^/ /gmrx,
          escaped( $comment =~ s/^[ ][*][ ]?//gmrx ) =~ s/`(\w+)`/I<$1>/grx;
    }
    return join "\n\n", @parts, '=head1 SEE ALSO', "optrace(3)\n";
}

sub page {
    my ( $file, $pod )     = @_;
    my ( $name, $section ) = split /[.]/x, $file;
    my $parser = Pod::Man->new(
        name    => $name,
        section => $section,
        center  => 'liboptrace',
        release => 'liboptrace',
        date    => q{ },
        errors  => 'die',
    );
    $parser->output_string( \my $page );
    $parser->parse_string_document($pod);
    return ( "man/$file" => $page );
}

# Gives the POD of each page, under a name such as optrace_add.3.
sub pods {
    my ( $ops, $pod_folder, $header, $include_folder ) = @_;
    my @exported = grep { $_->{exported} } @{$ops};
    my %pods     = map  { ( "optrace_$_->{op}.3" => pod( $_, \@exported ) ) } @exported;
    $pods{ basename( $_, '.pod' ) } = slurp($_) for bsd_glob("$pod_folder/*.pod");
    $pods{'optrace.3'}              = overview( \@exported, $pods{'optrace.3'}, $header );
    $pods{'optrace_mpi.3'}          = mpi_pod( slurp("$include_folder/optrace_mpi.h") );
    return \%pods;
}

# Each further name in a page's first line, such as optrace_mpi_send, leads to that page.
sub aliases {
    my ( $file, $pod ) = @_;
    my ( undef, @names ) = split /,[ ]/x, ( $pod =~ /^(.*?)[ ]-[ ]/mx )[0];
    return map { ( "man/$_.3" => ".so man3/$file\n" ) } @names;
}

sub files {
    my ($pods) = @_;
    return map { ( page( $_, $pods->{$_} ), aliases( $_, $pods->{$_} ) ) } keys %{$pods};
}

1;
