#!/usr/bin/env perl
# Times `optrace check` and `optrace fix` on programs of two sizes, with 16 streams.
# usage: check_growth.pl OPTRACE [STATEMENTS]...
use 5.014;
use warnings;

use Carp        qw(croak);
use File::Temp  qw(tempdir);
use POSIX       qw(_exit);
use Time::HiRes qw(sleep);

my $STREAMS = 16;

sub stream { my ($number) = @_; return 's' . $number % $STREAMS; }

# Each stream takes the value of the one before it. With no waits, every step races.
sub relay {
    my ( $statements, $waits ) = @_;
    my @lines = ('t0 = zeros(f32, [64]) @s0');
    for ( my $step = 1 ; @lines < $statements ; $step++ ) {    ## no critic (ProhibitCStyleForLoops)
        my ( $from, $to, $before ) = ( stream( $step - 1 ), stream($step), $step - 1 );
        push @lines, "record_event(e, $from)", "wait_event(e, $to)" if $waits;
        push @lines, "t$step = add(t$before, 1) \@$to", "free(t$before)";
    }
    return \@lines;
}

# A tile for every ten statements, each written again and again by one stream, in a scattered order.
sub tiles {
    my ( $statements, $is_racy ) = @_;
    my ( $count, $across ) = ( int( $statements / 10 ), 250 );
    my $rows  = int( $count / $across ) + 1;
    my @lines = sprintf 'matrix = zeros(f32, [%d, %d])', 8 * $rows, 8 * $across;
    push @lines, 'device_synchronize()';
    push @lines, map { sprintf 'row%d = narrow(matrix, 0, %d, 8)', $_, 8 * $_ } 0 .. $rows - 1;
    push @lines, map { sprintf 'tile%d = narrow(row%d, 1, %d, 8)', $_, $_ / $across, 8 * ( $_ % $across ) } 0 .. $count - 1;
    for my $step ( 0 .. $statements - @lines - 1 ) {
        my $tile = $step * 7919 % $count;
        push @lines, "fill(tile$tile, 1) \@" . stream( $tile + ( $is_racy ? int( $step / $count ) : 0 ) );
    }
    return [ @lines, 'device_synchronize()', 'total = sum(matrix, 0)' ];
}

my @WORKLOADS = (
    [ 'relay',           'check', sub { relay( shift, 1 ) } ],
    [ 'tiles',           'check', sub { tiles( shift, 0 ) } ],
    [ 'relay, no waits', 'fix',   sub { relay( shift, 0 ) } ],
    [ 'tiles, racing',   'fix',   sub { tiles( shift, 1 ) } ],
);

sub peak_kilobytes {
    my ($process) = @_;
    open my $status, '<', "/proc/$process/status" or return;
    my ($peak) = map { /\AVmHWM:\s*(\d+)/x } <$status>;
    close $status or return;
    return $peak;
}

sub child_seconds { my ( undef, undef, $user, $system ) = times; return $user + $system; }

# Gives processor seconds and the peak of resident megabytes, which is polled.
sub measure {
    my ( $scratch, @command ) = @_;
    my ( $start,   $peak )    = ( child_seconds(), 0 );
    pipe my $started, my $starting or croak $!;
    my $child = fork // croak $!;
    if ( !$child ) {
        open STDOUT, '>', "$scratch/output" or _exit(126);
        exec @command or _exit(127);
    }

    # The pipe closes at the exec. Until then the child has this process's memory.
    close $starting or croak $!;
    readline $started;
    while ( my $now = peak_kilobytes($child) ) {
        $peak = $now;
        sleep 0.002;
    }
    waitpid $child, 0;
    croak "@command has failed" if $?;
    return ( child_seconds() - $start, $peak / 1024 );
}

my ( $optrace, @sizes ) = @ARGV;
$optrace or die "usage: check_growth.pl OPTRACE [STATEMENTS]...\n";
my $scratch = tempdir( CLEANUP => 1 );
printf "%-16s %-7s %10s %8s %8s\n", qw(program command statements seconds MiB);
for my $workload (@WORKLOADS) {
    my ( $name, $command, $lines_of ) = @{$workload};
    for my $size ( @sizes ? @sizes : ( 100_000, 1_000_000 ) ) {
        my @head = ( 'optrace 1', 'e = new_event()', map { "s$_ = new_stream()" } 0 .. $STREAMS - 1 );
        open my $file, '>', "$scratch/p.optrace" or croak $!;
        say {$file} join "\n", @head, @{ $lines_of->($size) } or croak $!;
        close $file or croak $!;
        printf "%-16s %-7s %10d %8.2f %8.0f\n", $name, $command, $size, measure( $scratch, $optrace, $command, "$scratch/p.optrace" );
    }
}
