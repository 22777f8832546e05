package OpTable::Emit::Manual;

# A man page for each exported op.
use 5.014;
use warnings;

use Pod::Man;

use OpTable::Types qw(prototype_of header_of);

my %KIND_NOTES = (
    pointwise => 'The arguments broadcast against each other. The result is a new row-major tensor.',
    reduction => 'The axis stays, with length 1. A negative axis counts from the end.',
    view      => q{A view shares its argument's memory and keeps it alive. A negative axis counts from the end.},
    size      => 'An optrace_sym needs no free.',
    scope     => 'Scopes belong to one thread and end innermost first, with optrace_exit(3).',
);
my %RULE_NOTES = (
    promote => 'The dtype is the promoted dtype of the arguments.',
    number  => 'The dtype is the promoted dtype of the arguments, which must not be bool.',
    float   => 'The dtype is the promoted dtype of the arguments, or f32 if that is no float.',
    compare => 'The result is bool.',
    logical => 'The result is bool.',
    bits    => 'The arguments must be integers or bools.',
    integer => 'The arguments must be integers.',
);

sub pod {
    my ($op) = @_;
    my @description = (
        ucfirst "$op->{summary}.",
        $op->{doc}                       // (),
        $KIND_NOTES{ $op->{kind} }       // (),
        $RULE_NOTES{ $op->{rule} // q{} } // (),
    );
    return join "\n\n",
      '=head1 NAME',        "optrace_$op->{op} - $op->{summary}",
      '=head1 SYNOPSIS',    ' #include <' . header_of($op) . '>', q{ } . prototype_of($op) . q{;},
      '=head1 DESCRIPTION', "@description",
      '=head1 ERRORS',
      'The first error on a thread sticks until optrace_clear_error(3), and optrace_error(3) describes it. '
      . ( $op->{when_failed} ? 'This call works while one is set.' : 'This call does nothing while one is set.' ),
      '=head1 VERSION', "Since liboptrace $op->{since}.\n";
}

sub page {
    my ($op) = @_;
    my $parser = Pod::Man->new(
        name    => "optrace_$op->{op}",
        section => 3,
        center  => 'liboptrace',
        release => 'liboptrace',
        date    => q{ },
    );
    $parser->output_string( \my $page );
    $parser->parse_string_document( pod($op) );
    return $page;
}

sub files {
    my ($ops) = @_;
    return map { ( "man/optrace_$_->{op}.3" => page($_) ) } grep { $_->{exported} } @{$ops};
}

1;
