package OpTable::Binding;

# Describes the public ops in terms that any language has: numbers, strings, lists and handles.
# An op with a callback, a raw pointer or another library's type has no such description.
use 5.014;
use warnings;

use List::Util qw(first);

use OpTable::Types qw(argument_type result_type);

my %NUMBERS = ( int => 'int', int64_t => 'int64', size_t => 'int64', double => 'double', bool => 'bool' );

# A binding makes these calls itself, or they would let a program keep a pointer to its memory.
my %IS_PLUMBING = map { $_ => 1 } qw(set_call_site enter_call_site owner_depth guard);

# Gives { name => [ { constant, value, word } ] } for each enum of the header. A word is what tells
# the constant from the others of its enum.
sub enums_of {
    my ($header) = @_;
    my %enums;
    while ( $header =~ /typedef[ ]enum[ ][{](.*?)[}][ ]optrace_(\w+);/gsx ) {
        my ( $text, $name, $next, @members ) = ( $1, $2, 0 );
        $text =~ s{/[*].*?[*]/}{}gsx;
        while ( $text =~ /(OPTRACE_\w+)(?:\s*=\s*(-?\d+))?/gx ) {
            push @members, { constant => $1, value => $2 // $next };
            $next = $members[-1]{value} + 1;
        }
        my $prefix = $members[0]{constant} =~ s/[^_]+\z//xr;
        $prefix =~ s/[^_]+_\z//x while grep { index( $_->{constant}, $prefix ) != 0 } @members;
        $_->{word}    = lc substr $_->{constant}, length $prefix for @members;
        $enums{$name} = \@members;
    }
    return \%enums;
}

# Gives { name => { free, keep } }: the ops that free and keep each kind of handle. A value of a
# formula needs neither.
sub handles_of {
    my ($ops) = @_;
    my %handles = ( expr => {} );
    for my $op ( grep { @{ $_->{args} } == 1 && $_->{exported} } @{$ops} ) {
        my $name = ( argument_type( $op->{args}[0]{type} )->{value} // q{} ) =~ s/\Aoptrace_//xr;
        $handles{$name}{free} = $op->{op} if $op->{frees};
        $handles{$name}{keep} = $op->{op} if $op->{op} =~ /\Akeep/x;
    }
    return \%handles;
}

# Gives { form, name } for a C type that is passed by value, or nothing. Only an enum and a handle
# have a name.
sub value_of {
    my ( $table, $c ) = @_;
    return { form => $NUMBERS{$c} } if $NUMBERS{$c};
    my ($name) = $c =~ /\Aoptrace_(\w+)\z/x or return;
    return { form => $name,    name => $name } if $name =~ /\A(?:tensor|dtype|scope|expr)\z/x;
    return { form => 'enum',   name => $name } if $table->{enums}{$name};
    return { form => 'handle', name => $name } if $table->{handles}{$name};
    return;
}

# The forms of a list and of what it holds are `list` and `item`. A list with no length of its own
# is safe only if it is `as_long_as_previous`.
sub list_of {
    my ( $table, $part, $is_counted ) = @_;
    return { form => 'list', item => 'string', as_long_as_previous => 1 } if $part->{type} =~ /char/x && !$is_counted;
    my $item = value_of( $table, $part->{type} );
    return if !$item || $item->{form} !~ /\A(?:int|int64|double|tensor|expr)\z/x || !$is_counted || $part->{written};
    return { form => 'list', item => $item->{form} };
}

sub argument_of {
    my ( $table, $arg ) = @_;
    my @parts = OpTable::Types::parts($arg);
    my $part  = first { $_->{name} eq $arg->{name} } @parts;
    my %forms = (
        value  => sub { value_of( $table, $part->{type} ) },
        list   => sub { list_of( $table, $part, @parts > 1 ) },
        string => sub { return { form => 'string' } },
        buffer => sub { $part->{type} eq 'void' ? { form => $part->{written} ? 'buffer_out' : 'buffer' } : () },
        out    => sub { $part->{type} eq 'optrace_tensor' ? { form => 'tensor_out' } : () },
    );
    my $type = ( $forms{ $part->{role} } // return )->() or return;
    return { %{$arg}, c => $part->{type}, kind => $type->{name}, map { $_ => $type->{$_} } qw(form item as_long_as_previous) };
}

sub result_of {
    my ( $table, $op ) = @_;
    return { form => 'none' }   if $op->{returns} =~ /\A(?:status|void)\z/x;
    return { form => 'string' } if $op->{returns} eq 'string';
    my $c    = result_type( $op->{returns} )->{c} =~ s/[ ]\z//xr;
    my $type = value_of( $table, $c ) or return;
    return { form => $type->{form}, kind => $type->{name}, c => $c };
}

sub call_of {
    my ( $table, $op ) = @_;
    return if !$op->{exported} || $op->{header} || $IS_PLUMBING{ $op->{op} };
    my @args   = map { argument_of( $table, $_ ) } @{ $op->{args} };
    my $result = result_of( $table, $op );
    return if !$result || @args != @{ $op->{args} };
    return { %{$op}, args => \@args, gives => $result };
}

# Gives { calls, handles, enums, dtypes }. A call is an op whose arguments, and `gives`, have forms.
sub describe {
    my ( $ops, $header, $dtypes ) = @_;
    my $table = { handles => handles_of($ops), enums => enums_of($header), dtypes => $dtypes };
    $table->{calls} = [ map { call_of( $table, $_ ) } @{$ops} ];
    return $table;
}

1;
