#!/usr/bin/env perl
# The command with safetensors files, whole and damaged.
use 5.014;
use warnings;

use FindBin qw($RealBin);
use lib "$RealBin/lib";
use JSON::PP qw(decode_json encode_json);
use POSIX    qw(mkfifo);
use Test::More;

use Tool qw(optrace slurp spew save_npy printed_values has_device);

sub entry {
    my ( $start, $end, $shape, $dtype ) = @_;
    return { dtype => $dtype // 'F32', shape => $shape // [2], data_offsets => [ $start, $end ] };
}

sub bytes_of {
    my ( $header, @values ) = @_;
    return pack 'Q</a* f<*', ref $header ? encode_json($header) : $header, @values;
}

sub tensors_in {
    my ($path) = @_;
    my ( $header, $data ) = unpack 'Q</a* a*', slurp($path);
    $header = decode_json($header);
    delete $header->{__metadata__};
    my %places = map { $_ => $header->{$_}{data_offsets} } keys %{$header};
    return { map { $_ => [ unpack 'f<*', substr $data, $places{$_}[0], $places{$_}[1] - $places{$_}[0] ] } keys %places };
}

sub refuses {
    my ( $words, $text ) = @_;
    my $result = optrace( qw(run p.optrace), split q{ }, $words );
    return like( "$result->{status} $result->{err}", qr/\A2[ ].*\Q$text\E/sx, $text );
}

spew( 'p.optrace', "optrace 1\ninput a: f32[n]\ninput b: f32[n]\nc = add(a, b)\noutput c\noutput a\n" );
my $good = bytes_of( { a => entry( 0, 8 ), b => entry( 8, 16 ) }, 1 .. 4 );
spew( 'good.safetensors', $good );

my @damaged = (
    [ q{},                                                           'the file is empty' ],
    [ 'abc',                                                         'cut short in its start' ],
    [ substr( $good, 0, 30 ),                                        'cut short: its header should have' ],
    [ substr( $good, 0, -1 ),                                        q{'b' ends at byte 16 of the data, which has 15} ],
    [ "$good\n",                                                     'goes on for 1 bytes' ],
    [ pack( 'Q<', 100_000_001 ) . '{}',                              'the header claims 100000001 bytes' ],
    [ "\xff" x 16,                                                   'claims 18446744073709551615 bytes' ],
    [ "version 1\noid sha256:0\n",                                   'a Git LFS pointer' ],
    [ "PK\3\4 and so on",                                            'a zip archive' ],
    [ bytes_of('{"a":'),                                             'the header is damaged at its byte 5' ],
    [ bytes_of( '[' x 9999 ),                                        'maximum parsing depth' ],
    [ bytes_of('[]'),                                                'no JSON object' ],
    [ bytes_of('{"a":{},"a":{}}'),                                   'duplicate object key' ],
    [ bytes_of( { a => 1 } ),                                        q{'a' has no dtype} ],
    [ bytes_of( { a => entry( 0, 8 ), b => entry( 4, 12 ) }, 1 .. 3 ),  q{'b' overlap those of 'a'} ],
    [ bytes_of( { a => entry( 0, 8 ), b => entry( 12, 20 ) }, 1 .. 5 ), q{4 bytes before 'b' belong to no tensor} ],
    [ bytes_of( { a => entry( 8, 0 ) } ),                            'are no start and end' ],
    [ bytes_of( { a => entry( 0, 4 ) }, 1 ),                         'need 8 bytes, but its data_offsets give it 4' ],
    [ bytes_of( { a => entry( 0, 0, [-1] ) } ),                      'on axis 0 is no count' ],
    [ bytes_of( { a => entry( 0, 0, [ 1 << 32, 1 << 32 ] ) } ),      'passes the limit of 2^56' ],
    [ bytes_of( { a => entry( 0, 4, [ (1) x 9 ] ) }, 1 ),            'has 9 axes' ],
    [ bytes_of( { a => entry( 0, 4, [4], 'F8_E4M3' ) }, 1 ),         'F8_E4M3, which is not supported' ],
    [ bytes_of( { a => entry( 0, 8, [2], 'I32' ) }, 1, 2 ),          'holds i32[2], which does not fit' ],
    [ bytes_of( { b => entry( 0, 8 ) }, 1, 2 ),                      q{the input 'a' has no value} ],
);
refuses( '--in ' . spew( 'bad.safetensors', $_->[0] ), $_->[1] ) for @damaged;

mkdir 'model';
spew( "model/$_.safetensors", bytes_of( { $_ => entry( 0, 8 ) }, ord, 1 ) ) for qw(a b);
my $index = 'model/model.safetensors.index.json';
refuses( '--in model', 'the folder has no model.safetensors' );
for (
    [ '{"weight_map"',                                       'the index is damaged' ],
    [ '{}',                                                  'has no weight_map' ],
    [ '{"weight_map":{"a":"../good.safetensors"}}',          q{gives 'a' no file in its own folder} ],
    [ '{"weight_map":{"a":"b.safetensors"}}',                'which does not have it' ],
    [ '{"weight_map":{"a":"c.safetensors"}}',                'model/c.safetensors: cannot open it' ],
  )
{
    refuses( '--in ' . spew( $index, $_->[0] ), $_->[1] );
}
spew( $index, '{"weight_map":{"a":"a.safetensors","b":"b.safetensors"}}' );
mkfifo( 'pipe.safetensors', oct 600 );
refuses( '--in pipe.safetensors',                        'no regular file' );
refuses( '--in model --in good.safetensors',             'is given two files' );
refuses( '--in model --out model/b.safetensors',         'is the same file as a part of --in' );
refuses( '--in good.safetensors --out good.safetensors', 'is the same file as --in' );
refuses( '--in model --out o.index.json',                'writes no shards' );

SKIP: {
    skip( 'there is no device', 1 ) if !has_device();
    my $sum = sub { return [ map { $_ + 0 } @{ printed_values( optrace( qw(run p.optrace), @_ )->{out} )->{c} // [] } ] };
    is_deeply( $sum->(qw(--in good.safetensors)), [ 4,   6 ], 'a file fills the inputs of its names' );
    is_deeply( $sum->(qw(--in model)),            [ 195, 2 ], 'so do shards' );
    save_npy( 'b.npy', [2], [ 10, 20 ] );
    is_deeply( $sum->(qw(--in model --in b=b.npy)), [ 107, 21 ], 'an option with a name comes first' );
    is_deeply( $sum->(qw(--in a=model/b.safetensors --in b=good.safetensors)), [ 101, 5 ], 'a lone tensor serves any name' );
    for my $outputs ( 'all.safetensors', 'c=all.safetensors --out a=all.safetensors' ) {
        unlink 'all.safetensors';
        optrace( qw(run p.optrace --in good.safetensors --out), split q{ }, $outputs );
        is_deeply( tensors_in('all.safetensors'), { a => [ 1, 2 ], c => [ 4, 6 ] }, "--out $outputs" );
    }
}
done_testing();
