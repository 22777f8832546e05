package OpTable::Formula;

# Compiles a kernel formula, "name = expression; ... expression" in C's syntax, into C statements
# that send its scalar ops to a handler.
use 5.014;
use warnings;

use OpTable::Files qw(slurp);

# From the loosest to the tightest. A leading ~ swaps the operands.
my @BINARY = (
    { q{||} => 'or' },
    { q{&&} => 'and' },
    { q{|}  => 'or' },
    { q{^}  => 'xor' },
    { q{&}  => 'and' },
    { q{==} => 'eq',  q{!=} => 'ne' },
    { q{<}  => 'lt',  q{<=} => 'le', q{>} => '~lt', q{>=} => '~le' },
    { q{+}  => 'add', q{-}  => 'sub' },
    { q{*}  => 'mul', q{/}  => 'div', q{%} => 'rem' },
);
my %UNARY  = ( q{-} => 'neg', q{!} => 'not', q{~} => 'not' );
my $NUMBER = qr/\d+(?:[.]\d+)?(?:e[-+]?\d+)?/x;
my $END    = 'the end';

# Gives { name => arity }.
sub read_primitives {
    my ($path) = @_;
    return { slurp($path) =~ /^(?:OPERATOR|MATH)[(]\w+,\s*(\w+),\s*(\d)[)]/gmx };
}

sub peek { my ($self) = @_; return $self->{tokens}[0] // $END; }
sub take { my ($self) = @_; return shift @{ $self->{tokens} } // $END; }

sub take_if {
    my ( $self, $token ) = @_;
    return $self->peek eq $token && $self->take;
}

sub expect {
    my ( $self, $token ) = @_;
    return $self->take_if($token) || die "expected '$token', not '" . $self->peek . "'\n";
}

sub expect_end { my ($self) = @_; return $self->expect($END); }

sub tokens {
    my ($text) = @_;
    return [ $text =~ /($NUMBER|\w+|[<>=!]=|&&|[|][|]|\S)/gx ];
}

# One statement an op, since C leaves the order of a call's arguments open.
sub emit {
    my ( $self, $expression ) = @_;
    my $name = 't' . @{ $self->{statements} };
    push @{ $self->{statements} }, "struct scalar $name = $expression;";
    return $name;
}

sub apply {
    my ( $self, $primitive, @operands ) = @_;
    @operands = reverse @operands if $primitive =~ s/\A~//x;
    my $arity = $self->{primitives}{$primitive} or die "unknown function '$primitive'\n";
    $arity == @operands                         or die "'$primitive' takes $arity arguments\n";
    my $list = join ', ', @operands;
    return $self->emit("handler->apply(handler, PRIMITIVE_\U$primitive\E, (struct scalar[]){$list})");
}

sub call {
    my ( $self, $name ) = @_;
    my @operands = ( $self->expression );
    push @operands, $self->expression while $self->take_if(q{,});
    $self->expect(q{)});
    return $self->apply( $name, @operands );
}

sub literal {
    my ( $self, $number ) = @_;
    return $self->emit("ot_scalar_literal(handler, type, $number)");
}

sub operand {
    my ($self) = @_;
    my $token = $self->take;
    return $self->apply( $UNARY{$token}, $self->operand ) if $UNARY{$token};
    return $self->literal($token)                         if $token =~ /\A$NUMBER\z/x;
    return $self->literal('(double)INFINITY')             if $token eq 'inf';
    if ( $token eq q{(} ) {
        my $inner = $self->expression;
        $self->expect(q{)});
        return $inner;
    }
    $token =~ /\A[a-z]\w*\z/x or die "expected a value, not '$token'\n";
    return $self->call($token) if $self->take_if(q{(});
    $self->{used}{$token} = 1;
    return $self->{names}{$token} // die "unknown name '$token'\n";
}

sub binary {
    my ( $self, $level ) = @_;
    return $self->operand if $level == @BINARY;
    my $value = $self->binary( $level + 1 );
    while ( my $primitive = $BINARY[$level]{ $self->peek } ) {
        $self->take;
        $value = $self->apply( $primitive, $value, $self->binary( $level + 1 ) );
    }
    return $value;
}

sub expression {
    my ($self) = @_;
    my $condition = $self->binary(0);
    return $condition if !$self->take_if(q{?});
    my $chosen = $self->expression;
    $self->expect(q{:});
    return $self->apply( 'select', $condition, $chosen, $self->expression );
}

# Gives the statements, or dies with the reason.
sub compile {
    my ( $text, $operands, $primitives ) = @_;
    my $self = bless {
        tokens     => tokens($text),
        names      => { map { $operands->[$_] => "operands[$_]" } 0 .. $#{$operands} },
        primitives => $primitives,
        statements => [],
      },
      __PACKAGE__;
    while ( ( $self->{tokens}[1] // q{} ) eq q{=} ) {
        my $name = $self->take;
        $self->take;
        $self->{names}{$name} = $self->expression;
        $self->expect(q{;});
    }
    my $result = $self->expression;
    $self->expect_end;
    $self->{used}{$_} or die "'$_' is never used\n" for sort keys %{ $self->{names} };
    return [ @{ $self->{statements} }, "return $result;" ];
}

1;
