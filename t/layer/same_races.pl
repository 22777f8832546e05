#!/usr/bin/perl
# usage: same_races.pl LIVE.json RECORDING FILE.json [counts]
# Fails unless a recording's races are those of the live check: by kind and both calls.
# A recording has no races with the host, and names a buffer on a host array after that array.
use 5.014;
use warnings;

use JSON::PP qw(decode_json);

sub lines_of {
    my ($path) = @_;
    open my $file, '<', $path or die "$path: $!\n";
    my @lines = <$file>;
    close $file or die "$path: $!\n";
    return @lines;
}

sub races_in {
    my ($path) = @_;
    my $findings = decode_json( join q{}, lines_of($path) )->{findings};
    return grep { $_->{kind} =~ /race/x && ( $_->{cause} // 'no_wait' ) eq 'no_wait' } @{$findings};
}

sub live_call {
    my ( $race, $side ) = @_;
    my ( $function, $file, $line ) = @{$race}{ map { "$side$_" } qw(function file line) };
    return $line ? "$function $file:$line" : "$function $file";
}

my ( $live_path, $recording, $file_path, $compares_counts ) = @ARGV;
my @calls = ( q{}, map { join q{ }, /[#][ ](\w+).*[ ]at[ ](.*)/x } lines_of($recording) );
my ( %live, %recorded );
for my $race ( races_in($live_path) ) {
    $live{ join ' | ', $race->{kind}, live_call( $race, q{} ), live_call( $race, 'other_' ) } +=
      $race->{count};
}
for my $race ( races_in($file_path) ) {
    my $key = join ' | ', $race->{kind}, @calls[ @{$race}{qw(line other_line)} ];
    $recorded{$key}{ $race->{line} } = 1;
}
my $in_live = join "\n", map { $compares_counts ? "$_ $live{$_}"                 : $_ } sort keys %live;
my $in_file = join "\n", map { $compares_counts ? "$_ " . keys %{ $recorded{$_} } : $_ } sort keys %recorded;
$in_live eq $in_file or die "live:\n$in_live\nrecorded:\n$in_file\n";
