#!/usr/bin/env perl
# examples/generate as a command: its tokenizers, what it prints, and what it refuses.
use 5.014;
use warnings;

use FindBin qw($RealBin);
use lib "$RealBin/../format/lib";
use JSON::PP qw(decode_json encode_json);
use Test::More;

use Tool qw(command slurp spew has_device);

sub generate { my (@words) = @_; return command( 'examples/generate', @words ); }

sub refuses {
    my ( $words, $text ) = @_;
    my $result = generate( @{$words} );
    return like( "$result->{status} $result->{out}$result->{err}", qr/\A2[ ].*\Q$text\E/sx, "it refuses: $text" );
}

sub write_config {
    my (%settings) = @_;
    return spew( 'm/config.json', encode_json( { model_type => 'llama', %settings } ) );
}

sub write_tokenizer {
    my ( $folder, $tokens, $merges, %parts ) = @_;
    my %model = ( type => 'BPE', vocab => { map { $tokens->[$_] => $_ } keys @{$tokens} }, merges => $merges );
    return spew( "$folder/tokenizer.json", encode_json( { %parts, model => { %model, %{ $parts{model} // {} } } } ) );
}

sub tokenizes {
    my ( $text, $ids, $name ) = @_;
    return is( generate( qw(m --tokenize --prompt), $text )->{out}, "$ids\n", $name );
}

my ( $TRUE, $FALSE ) = ( JSON::PP::true, JSON::PP::false );
my ( $SPACE, $MARK ) = ( "\x{120}", "\x{2581}" );
my $BYTE_LEVEL = { type => 'ByteLevel', add_prefix_space => $FALSE };
my $has_text   = slurp("$ENV{top_builddir}/config.h") =~ /define[ ]HAVE_PCRE2/x;

mkdir 'm';
refuses( [qw(m)],                         'usage: generate' );
refuses( [qw(m --tokens 1 --prompt a)],   'usage: generate' );
refuses( [ qw(m --tokens), '1,x' ],       q{not 'x'} );
refuses( [qw(m --tokens 1 --weights q5)], q{not 'q5'} );
refuses( [qw(m --tokens 1 -n -1)],        q{-n takes whole numbers} );
refuses( [qw(m --tokens 1)],              'm/config.json: No such file' );
for (
    [ model_type          => 'bert' ],
    [ hidden_act          => 'mish' ],
    [ rope_scaling        => { rope_type => 'yarn' } ],
    [ rope_interleaved    => $TRUE ],
    [ sliding_window      => 16 ],
    [ quantization_config => { bits => 4 } ],
    [ hidden_size         => '64' ],
    [ num_key_value_heads => 5 ],
  )
{
    write_config( @{$_} );
    refuses( [qw(m --tokens 1)], "'$_->[0]'" );
}
write_config();
refuses( [qw(m --tokens 32000)],                      q{the model's vocabulary has 32000} );
refuses( [qw(m --tokens 1 -n 2049)],                  q{do not fit the model's 2048 positions} );
refuses( [qw(m --tokens 1 --stats m/../m/config.json)], q{is the model's own config.json} );
refuses( [qw(m --tokens 1)],                          'the folder has no model.safetensors' );

SKIP: {
    skip( 'this build has no PCRE2', 1 ) if !$has_text;
    my @tokens = ( qw(a b c 1 ' s ab bc aa 11 's), $SPACE, "${SPACE}a", "\xc3", "\xa9", "\xc3\xa9" );
    my @merges = ( 'b c', 'a b', "$SPACE a", 'a a', '1 1', q{' s}, [ "\xc3", "\xa9" ] );
    my @added  = ( { id => 20, content => '<e>' }, { id => 21, content => '<e>>' } );
    write_tokenizer( 'm', \@tokens, \@merges, pre_tokenizer => $BYTE_LEVEL, added_tokens => \@added );
    tokenizes( 'abc',        '0 7',        'the earlier merge wins' );
    tokenizes( 'aaa',        '8 0',        'and of equal ones the leftmost' );
    tokenizes( "a's  a111",  '0 10 11 12 9 3', 'the pattern cuts words' );
    tokenizes( "\xc3\xa9",   '15',         'a character is spelled by its bytes' );
    tokenizes( 'a<e>>b<e>',  '0 21 1 20',  'the longest added token is found first' );
    refuses( [ qw(m --prompt), "ab\xff" ], 'not UTF-8, at its byte 2' );
    my $digits = { type => 'Sequence', pretokenizers => [ { type => 'Digits', individual_digits => $TRUE }, $BYTE_LEVEL ] };
    write_tokenizer( 'm', \@tokens, \@merges, pre_tokenizer => $digits );
    tokenizes( 'ab11', '6 3 3', 'digits may stand alone' );

    my @marking = ( { type => 'Prepend', prepend => $MARK }, { type => 'Replace', pattern => { String => q{ } }, content => $MARK } );
    write_tokenizer(
        'm', [ qw(<unk> <s> a <0xC3> <0xA9>), $MARK, "${MARK}a" ], ["$MARK a"],
        model          => { unk_token => '<unk>', byte_fallback => $TRUE, fuse_unk => $TRUE },
        normalizer     => { type => 'Sequence', normalizers => \@marking },
        post_processor => {
            type           => 'TemplateProcessing',
            single         => [ { SpecialToken => { id => '<s>' } }, { Sequence => { id => 'A' } } ],
            special_tokens => { '<s>' => { ids => [1] } }
        }
    );
    tokenizes( "a a\xc3\xa9xy", '1 6 6 3 4 0', 'SentencePiece marks spaces, and falls back on bytes' );
    write_tokenizer( 'm', \@tokens, [], normalizer => { type => 'NFC' } );
    refuses( [qw(m --prompt a)], q{the normalizer 'NFC' is not implemented} );
    write_tokenizer( 'm', \@tokens, ['a c'] );
    refuses( [qw(m --prompt a)], 'merge 1 does not join' );
}

SKIP: {
    skip( 'there is no device', 1 ) if !has_device();
    mkdir 'tiny';
    my ( $prompt, $new ) = split /\n/x, command(qw(t/models/tiny.test tiny llama))->{out};
    my @run = ( 'tiny', '--tokens', $prompt =~ tr/ /,/r );
    is( generate( @run, qw(-n 7 --stats s.json --logits l.safetensors) )->{out}, "$new\n", q{it prints the reference's tokens} );
    my $stats = decode_json( slurp('s.json') );
    cmp_ok( $stats->{$_}, '>', 0, "the stats have $_" ) for qw(prompt_tokens_per_second decode_tokens_per_second);
    like( slurp('l.safetensors'), qr/"logits":[{]"dtype":"F32","shape":\[7,300\]/x, 'and it saves the logits' );

    my $config = decode_json( slurp('tiny/config.json') );
    spew( 'tiny/config.json', encode_json( { %{$config}, intermediate_size => 128 } ) );
    refuses( \@run, q{'model.layers.0.mlp.gate_proj.weight' does not have the shape that config.json implies, [128, 64]} );
    spew( 'tiny/config.json', encode_json( { %{$config}, tie_word_embeddings => $TRUE } ) );
    is( generate( @run, qw(-n 7) )->{out}, "$new\n", 'an output matrix in the file is used, although the config ties it' );
    my $index = slurp('tiny/model.safetensors.index.json');
    my $map   = decode_json($index)->{weight_map};
    delete $map->{'model.embed_tokens.weight'};
    spew( 'tiny/model.safetensors.index.json', encode_json( { weight_map => $map } ) );
    is( generate( @run, qw(-n 1) )->{status}, 0, 'and it may stand for the tied embedding' );
    spew( 'tiny/model.safetensors.index.json', $index );
    spew( 'tiny/config.json', encode_json($config) );
    skip( 'this build has no PCRE2', 1 ) if !$has_text;

    # The new tokens are given texts here: a character in two halves, a stray byte, and the end.
    my @new = split q{ }, $new;
    my @tokens = map { "<$_>" } 0 .. 299;
    @tokens[ @new[ 0 .. 2 ] ] = ( "${SPACE}x\xc3", "\xa9", "\xffy" );
    my @added = map { { id => 0 + $_, content => "[$_]" } } split q{ }, $prompt;
    write_tokenizer( 'tiny', \@tokens, [], added_tokens => \@added, decoder => $BYTE_LEVEL );
    spew( 'tiny/generation_config.json', encode_json( { eos_token_id => [ 0 + $new[3] ] } ) );
    my $text = join q{}, map { $_->{content} } @added;
    is( generate( qw(tiny --logits l.safetensors -n 7 --prompt), $text )->{out}, " x\xc3\xa9\xef\xbf\xbdy\n", 'text is whole UTF-8, and stops at the end token' );
}
done_testing();
