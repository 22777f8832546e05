package Model;

# Runs a program's statements in order, by brute force. A tensor lists its elements' addresses, and
# each access has the whole set of lines that come before it.
use 5.014;
use warnings;

use List::Util qw(sum0);

sub new {
    my ($class) = @_;
    return bless {
        current  => 'main',
        seen     => q{},
        memory   => [],
        accesses => [],
        scopes   => [],
        map { $_ => {} } qw(tensors streams events edges outputs)
    }, $class;
}

sub product {
    my (@factors) = @_;
    my $product = 1;
    $product *= $_ for @factors;
    return $product;
}

sub positions {
    my (@shape) = @_;
    my @positions = ( [] );
    for my $size (@shape) {
        my @longer;
        for my $position (@positions) {
            push @longer, map { [ @{$position}, $_ ] } 0 .. $size - 1;
        }
        @positions = @longer;
    }
    return @positions;
}

sub address {
    my ( $tensor, @position ) = @_;
    my $index = 0;
    $index = $index * $tensor->{shape}[$_] + $position[$_] for keys @position;
    return $tensor->{cells}[$index];
}

sub view {
    my ( $tensor, $shape, $source_of ) = @_;
    my @cells = map { address( $tensor, $source_of->( @{$_} ) ) } positions( @{$shape} );
    return { shape => $shape, cells => \@cells, base => $tensor->{base} };
}

sub part {
    my ( $tensor, $axis, $start, $length, $step ) = @_;
    my @shape = @{ $tensor->{shape} };
    $shape[$axis] = $length;
    return view( $tensor, \@shape, sub { my @at = @_; $at[$axis] = $start + $step * $at[$axis]; @at } );
}

# Whether strides can describe the addresses.
sub is_strided {
    my ($tensor) = @_;
    my @shape    = @{ $tensor->{shape} };
    my $first    = $tensor->{cells}[0];
    my @strides;
    for my $axis ( keys @shape ) {
        push @strides, $shape[$axis] > 1 ? address( $tensor, map { $_ == $axis } keys @shape ) - $first : 0;
    }
    for my $at ( positions(@shape) ) {
        return 0 if address( $tensor, @{$at} ) != $first + sum0 map { $at->[$_] * $strides[$_] } keys @shape;
    }
    return 1;
}

sub fresh {
    my ( $self, @shape ) = @_;
    my $first = @{ $self->{memory} };
    push @{ $self->{memory} }, (undef) x product(@shape);
    return { shape => \@shape, cells => [ $first .. $#{ $self->{memory} } ], base => $first };
}

sub past { my ( $self, $stream ) = @_; return $self->{streams}{ $stream // $self->{on} } // q{}; }

sub learn {
    my ( $self, $stream, $past ) = @_;
    return $self->{streams}{$stream} = $self->past($stream) | ( $past // q{} );
}

sub see { my ( $self, $past ) = @_; return $self->{seen} |= $past // q{}; }

sub access {
    my ( $self, $tensor, $mode ) = @_;
    my ( $line, $stream ) = @{$self}{qw(line on)};
    $self->learn( $stream, $self->{before}{$_} ) for @{ $self->{edges}{$line} // [] };
    $self->learn( $stream, $self->{seen} );
    vec( $self->{streams}{$stream}, $line, 1 ) = 1;
    $self->{before}{$line} = $self->past($stream);
    my $cells = q{};
    vec( $cells, $_, 1 ) = 1 for @{ $tensor->{cells} };
    return push @{ $self->{accesses} }, { line => $line, writes => $mode eq 'writes', cells => $cells };
}

# An unwritten element counts as NaN.
sub load {
    my ( $self, $tensor ) = @_;
    $self->access( $tensor, 'reads' );
    my @values = @{ $self->{memory} }[ @{ $tensor->{cells} } ];
    $self->{unwritten}{ $tensor->{base} } //= $self->{line} if grep { !defined } @values;
    return map { $_ // 'NaN' } @values;
}

sub store {
    my ( $self, $tensor, @values ) = @_;
    $self->access( $tensor, 'writes' );
    @{ $self->{memory} }[ @{ $tensor->{cells} } ] = map { $values[ $_ % @values ] } keys @{ $tensor->{cells} };
    return $tensor;
}

sub make_current {
    my ( $self, $stream ) = @_;
    my ($parallel) = grep { $_->{branches} } reverse @{ $self->{scopes} };
    $self->learn( $stream, $parallel->{start} ) if $parallel && !$parallel->{branches}{$stream}++;
    return $stream;
}

sub enter { my ( $self, %scope ) = @_; return push @{ $self->{scopes} }, { outer => $self->{current}, %scope }; }

sub leave {
    my ($self) = @_;
    my $scope = pop @{ $self->{scopes} };
    $self->learn( $scope->{outer}, $self->past($_) ) for keys %{ $scope->{branches} // {} };
    return $self->{current} = $scope->{outer};
}

sub reshape {
    my ( $self, $tensor, @shape ) = @_;
    my $reshaped = { %{$tensor}, shape => \@shape };
    return is_strided($reshaped) ? $reshaped : $self->store( $self->fresh(@shape), $self->load($tensor) );
}

sub add {
    my ( $self, $x, $y ) = @_;
    my @x = $self->load($x);
    my @y = ref $y ? $self->load($y) : ($y) x @x;
    return $self->store( $self->fresh( @{ $x->{shape} } ), map { $x[$_] + $y[$_] } keys @x );
}

sub cat {
    my ( $self, $x, $y ) = @_;
    return $self->store( $self->fresh( 2 * $x->{shape}[0], $x->{shape}[1] ), $self->load($x), $self->load($y) );
}

sub wait_event { my ( $self, $event, $stream ) = @_; return $self->learn( $stream // $self->{on}, $self->{events}{$event} ); }

my %OPS = (
    ( map { $_ => sub { } } qw(new_stream new_event free record_stream) ),
    add          => \&add,
    cat          => \&cat,
    reshape      => \&reshape,
    wait_event   => \&wait_event,
    sync_dealloc => \&wait_event,
    exit         => \&leave,
    empty        => sub { my ( $m, undef, @shape ) = @_; $m->fresh(@shape) },
    ones         => sub { my ( $m, undef, @shape ) = @_; $m->store( $m->fresh(@shape), 1 ) },
    fill         => sub { my ( $m, $t,    $value ) = @_; $m->store( $t, $value ) },
    copy         => sub { my ( $m, $t,    $from )  = @_; $m->store( $t, $m->load($from) ) },
    write        => sub { my ( $m, $t ) = @_; $m->store( $t, 0 ) },
    read         => sub { my ( $m, $t ) = @_; $m->load($t); $m->see( $m->past ) },
    narrow       => sub { my ( undef, @range ) = @_; part( @range, 1 ) },
    slice        => sub {
        my ( undef, $t, $axis, $start, $stop, $step ) = @_;
        part( $t, $axis, $start, int( ( $stop - $start + $step - 1 ) / $step ), $step );
    },
    transpose => sub {
        my ( undef, $t ) = @_;
        view( $t, [ reverse @{ $t->{shape} } ], sub { reverse @_ } );
    },
    record_event       => sub { my ( $m, $event, $stream ) = @_; $m->{events}{$event} = $m->past($stream) },
    wait_stream        => sub { my ( $m, $stream, $other ) = @_; $m->learn( $stream // $m->{on}, $m->past($other) ) },
    stream_synchronize => sub { my ( $m, $stream ) = @_; $m->see( $m->past($stream) ) },
    event_synchronize  => sub { my ( $m, $event )  = @_; $m->see( $m->{events}{$event} ) },
    device_synchronize => sub { my ($m) = @_; $m->see($_) for values %{ $m->{streams} } },
    fork               => sub { my ( $m, undef, $to ) = @_; $m->{current} = $m->make_current($to) },
    enter_stream       => sub { my ( $m, $to ) = @_; $m->enter; $m->{current} = $m->make_current($to) },
    enter_parallel     => sub { my ($m) = @_; $m->enter( start => $m->past, branches => {} ) },
);

# An input holds 0, 1, 2 and so on.
sub take {
    my ( $self, $text ) = @_;
    $self->{line}++;
    if ( my ( $name, $sizes ) = $text =~ /\Ainput[ ](\w+):[ ]f32\[(.*)\]/x ) {
        my $cells = ( $self->{tensors}{$name} = $self->fresh( split /,[ ]/x, $sizes ) )->{cells};
        @{ $self->{memory} }[ @{$cells} ] = keys @{$cells};
    }
    if ( my ($name) = $text =~ /\Aoutput[ ](\w+)/x ) {
        $self->{outputs}{$name} = [ @{ $self->{memory} }[ @{ $self->{tensors}{$name}{cells} } ] ];
    }
    my ( $call, $stream ) = split /[ ][@]/x, $text;
    my ( $name, $op, $list ) = $call =~ /\A(?:(\w+)[ ]=[ ])?(\w+)[(](.*)[)]/x or return;
    $self->{on} = $stream ? $self->make_current($stream) : $self->{current};
    my $result = $OPS{$op}->( $self, map { $_ eq 'null' ? undef : $self->{tensors}{$_} // $_ } $list =~ /(\w+)/gx );
    $self->{tensors}{$name} = $result if $name && ref $result;
    return;
}

# Edges are { later line => [earlier lines] }, ordered as if repaired.
sub of {
    my ( $class, $lines, $edges ) = @_;
    my $self = $class->new;
    $self->{edges} = $edges // {};
    $self->take($_) for @{$lines};
    return $self;
}

# Gives { later line => { earlier line => 1 } }.
sub races {
    my ($self) = @_;
    my %races;
    for my $later ( @{ $self->{accesses} } ) {
        for my $earlier ( @{ $self->{accesses} } ) {
            last if $earlier->{line} >= $later->{line};
            next if !$earlier->{writes} && !$later->{writes};
            next if vec $self->{before}{ $later->{line} }, $earlier->{line}, 1;
            $races{ $later->{line} }{ $earlier->{line} } = 1 if ( $earlier->{cells} & $later->{cells} ) =~ /[^\0]/x;
        }
    }
    return \%races;
}

# Which accesses come before which, whatever their lines.
sub order {
    my ($self) = @_;
    my @lines = sort { $a <=> $b } keys %{ $self->{before} };
    my $order = q{};
    for my $line (@lines) {
        $order .= vec $self->{before}{$line}, $_, 1 for @lines;
    }
    return $order;
}

1;
