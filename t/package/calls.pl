#!/usr/bin/env perl
# Calls go down only: no file of the library calls one that calls it back, however indirectly.
# The objects' symbols show the calls, so an inline function counts as part of its caller.
use 5.014;
use warnings;

use Carp qw(croak);
use Cwd  qw(getcwd);
use FindBin qw($RealBin);
use Test::More;
use lib "$RealBin/../../gen/lib";

use OpTable::Files qw(slurp);

# The files of these folders may still call each other in a cycle.
my %IS_EXEMPT = map { ( "lib/$_" => 1 ) } qw(api core footprint function loops size trace);

my $BUILD = $ENV{top_builddir} // getcwd;
my $NM    = $ENV{NM}           // 'nm';
chdir "$RealBin/../.." or croak $!;

sub folder_of { my ($file) = @_; return $file =~ s{/[^/]+\z}{}rx; }

# Gives nothing for a file that this build leaves out. A library of its own prefixes the name.
sub object_of {
    my ($source) = @_;
    my ( $folder, $stem ) = $source =~ m{\A(.+)/(\w+)[.]c\z}x;
    opendir my $directory, "$BUILD/$folder" or return;
    my ($wrapper) = grep { /\A(?:\w+-)?$stem[.]lo\z/x } readdir $directory or return;
    my ($object)  = slurp("$BUILD/$folder/$wrapper") =~ /pic_object='(.+[.]o)'/x;
    return "$BUILD/$folder/$object";
}

# Gives { caller's file => { callee's file => a function that it calls there } }.
sub read_calls {
    my @sources = @_;
    my ( %home, %wanted, %calls );
    for my $source (@sources) {
        my $object = object_of($source) or next;
        open my $listing, q{-|}, split( q{ }, $NM ), '-P', '-g', $object or croak "$NM: $!";
        my @symbols = map { [split] } <$listing>;
        close $listing or croak "$NM cannot read $object";
        $home{ $_->[0] } = $source for grep { $_->[1] eq 'T' } @symbols;
        $wanted{$source} = [ map { $_->[0] } grep { $_->[1] eq 'U' } @symbols ];
    }
    for my $source ( keys %wanted ) {
        $calls{$source} = { map { ( $home{$_} => $_ ) } grep { $home{$_} } @{ $wanted{$source} } };
    }
    return \%calls;
}

# Describes the shortest way from a file back to itself, if there is one.
sub cycle_through {
    my ( $calls, $start ) = @_;
    my %is_seen;
    my @ways = ( [ $start, $start ] );
    while ( my $way = shift @ways ) {
        my ( $file, $text ) = @{$way};
        for my $next ( grep { !$is_seen{$_}++ } sort keys %{ $calls->{$file} } ) {
            my $longer = "$text -> $next ($calls->{$file}{$next})";
            return $longer if $next eq $start;
            push @ways, [ $next, $longer ];
        }
    }
    return;
}

my $calls = read_calls( glob 'lib/*/*.c' );
ok( $calls->{'lib/runtime/run.c'}{'lib/runtime/admit.c'}, 'the objects show their calls' );

my %files_of;
push @{ $files_of{ folder_of($_) } }, $_ for sort keys %{$calls};
for my $folder ( grep { !$IS_EXEMPT{$_} } sort keys %files_of ) {
    my @cycles = map { cycle_through( $calls, $_ ) } @{ $files_of{$folder} };
    ok( !@cycles, "$folder has no call cycle" ) or diag( join "\n", @cycles );
}

my %ring = ( a => { b => 'f' }, b => { c => 'g', d => 'h' }, c => { a => 'i' }, d => {} );
is( scalar cycle_through( \%ring, 'a' ), 'a -> b (f) -> c (g) -> a (i)', 'a cycle is found and shown' );
is( scalar cycle_through( \%ring, 'd' ), undef, 'a file that a cycle only calls is in none' );
done_testing();
