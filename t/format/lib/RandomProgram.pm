package RandomProgram;

# Seeded programs on a few streams, whose views of small matrices often overlap.
use 5.014;
use warnings;

use Model;

# The same numbers on every platform.
sub below {
    my ( $self, $count ) = @_;
    $self->{state} = $self->{state} * 48_271 % 2_147_483_647;
    return int( $self->{state} / 7 ) % $count;
}

sub pick { my ( $self, @choices ) = @_; return $choices[ $self->below( scalar @choices ) ]; }

sub emit {
    my ( $self, $line ) = @_;
    $self->{model}->take($line);
    return push @{ $self->{lines} }, $line;
}

sub shape  { my ( $self, $name ) = @_; return @{ $self->{model}{tensors}{$name}{shape} }; }
sub tensor { my ($self) = @_; return $self->pick( @{ $self->{live} } ); }
sub stream { my ($self) = @_; return $self->pick( @{ $self->{streams} } ); }
sub event  { my ($self) = @_; return $self->pick(qw(e1 e2 fix1)); }
sub maybe  { my ($self) = @_; return $self->below(6) ? $self->stream : 'null'; }
sub on     { my ($self) = @_; return $self->below(4) ? ' @' . $self->stream : q{}; }

sub alike {
    my ( $self, $name ) = @_;
    return $self->pick( grep { "@{[ $self->shape($_) ]}" eq "@{[ $self->shape($name) ]}" } @{ $self->{live} } );
}

sub define {
    my ( $self, $call ) = @_;
    my $name = 't' . @{ $self->{lines} };
    $self->emit("$name = $call");
    return push @{ $self->{live} }, $name;
}

sub range {
    my ( $self, $name ) = @_;
    my $axis  = $self->below(2);
    my $size  = ( $self->shape($name) )[$axis];
    my $start = $self->below($size);
    return $self->define("slice($name, $axis, $start, $size, 2)") if !$self->below(3);
    return $self->define( "narrow($name, $axis, $start, " . ( 1 + $self->below( $size - $start ) ) . ')' );
}

sub reshape {
    my ( $self, $name ) = @_;
    my $count = Model::product( $self->shape($name) );
    my $rows  = $self->pick( grep { $count % $_ == 0 } 1 .. $count );
    return $self->define( "reshape($name, [$rows, " . $count / $rows . '])' . $self->on );
}

sub free {
    my ( $self, $name ) = @_;
    return if @{ $self->{live} } < 4;
    $self->{live} = [ grep { $_ ne $name } @{ $self->{live} } ];
    return $self->emit( $self->below(2) ? "free($name)" : "sync_dealloc(@{[ $self->event ]}, @{[ $self->maybe ]}, $name)" );
}

sub scope {
    my ($self) = @_;
    return $self->emit( 'exit(' . pop( @{ $self->{scopes} } ) . ')' ) if @{ $self->{scopes} } && $self->below(3);
    push @{ $self->{scopes} }, 'scope' . @{ $self->{lines} };
    return $self->emit( "$self->{scopes}[-1] = " . $self->pick( 'enter_parallel()', "enter_stream(@{[ $self->stream ]})" ) );
}

sub synchronize {
    my ( $self, $name ) = @_;
    my @calls = ( "stream_synchronize(@{[ $self->maybe ]})", "event_synchronize(@{[ $self->event ]})" );
    push @calls, 'device_synchronize()' if !$self->below(2);
    push @calls, map { "$_($name)" . $self->on } qw(read write) if !$self->{runnable};
    return $self->emit( $self->pick(@calls) );
}

# Each has its weight, and is given a live tensor.
my @MOVES = (
    [ 6, \&range ],
    [ 2, \&reshape ],
    [ 1, \&free ],
    [ 2, \&scope ],
    [ 2, \&synchronize ],
    [ 2, sub { my ( $p, $t ) = @_; $p->define("transpose($t, 0, 1)") } ],
    [ 1, sub { my ($p) = @_; $p->define( ( $p->{runnable} ? 'ones' : 'empty' ) . '(f32, [4, 4])' . $p->on ) } ],
    [ 5, sub { my ( $p, $t ) = @_; $p->emit( "fill($t, @{[ $p->below(9) ]})" . $p->on ) } ],
    [ 3, sub { my ( $p, $t ) = @_; $p->emit( "copy($t, @{[ $p->alike($t) ]})" . $p->on ) } ],
    [ 4, sub { my ( $p, $t ) = @_; $p->define( "add($t, @{[ $p->pick( $p->alike($t), 3 ) ]})" . $p->on ) } ],
    [ 1, sub { my ( $p, $t ) = @_; $p->define( "cat([$t, @{[ $p->alike($t) ]}], 0)" . $p->on ) } ],
    [ 3, sub { my ($p) = @_; $p->emit("record_event(@{[ $p->event ]}, @{[ $p->maybe ]})") } ],
    [ 3, sub { my ($p) = @_; $p->emit( "wait_event(@{[ $p->event ]}, @{[ $p->maybe ]})" . $p->on ) } ],
    [ 4, sub { my ($p) = @_; $p->emit("wait_stream(@{[ $p->maybe ]}, @{[ $p->stream ]})") } ],
    [ 1, sub { my ($p) = @_; $p->emit("fork($p->{model}{current}, @{[ $p->stream ]})") } ],
    [ 1, sub { my ($p) = @_; $p->emit('# a comment') } ],
);
my @WEIGHTED = map { ( $_->[1] ) x $_->[0] } @MOVES;

# Gives the lines. A runnable program reads no unwritten memory and needs no host data.
sub lines {
    my ( $seed, $runnable ) = @_;
    my $self = bless { state => $seed * 7919 % 2_147_483_646 + 1, runnable => $runnable, model => Model->new }, __PACKAGE__;
    @{$self}{qw(lines scopes live)} = ( [], [], ['x'] );
    $self->{streams} = [ 'main', map { "s$_" } 1 .. 1 + $self->below(4) ];
    $self->emit($_) for 'optrace 1', 'input x: f32[4, 4]', map { "$_ = new_event()" } qw(e1 e2 fix1);
    $self->emit("$_ = new_stream()") for grep { $_ ne 'main' } @{ $self->{streams} };
    $self->pick(@WEIGHTED)->( $self, $self->tensor ) for 0 .. 3 + $self->below( $runnable ? 25 : 60 );
    $self->emit("output $_") for grep { $_ eq 'x' || $self->below(2) } @{ $self->{live} };
    return @{ $self->{lines} };
}

1;
