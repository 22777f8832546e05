#!/usr/bin/env perl
# The command destroys no file: outputs against inputs and each other, and runs that fail.
use 5.014;
use warnings;

use FindBin;
use lib "$FindBin::Bin/lib";
use Test::More;
use Tool qw(optrace slurp spew save_npy has_device);

my $COMMAND = "$ENV{top_builddir}/tools/optrace";
my $RACY    = <<'END';
optrace 1
input x: f32[2]
side = new_stream()
y = exp(x) @side
z = neg(y)
output y
output z
END

spew( 'p.optrace', $RACY );
save_npy( 'x.npy', [2], [ 1, 2 ] );
spew( 'known.txt', "race *\n" );
chmod 0755, spew( 'program', "#!/bin/sh\n" );
mkdir 'sub';
my %original = map { $_ => slurp($_) } qw(p.optrace x.npy known.txt program);
for my $file ( keys %original ) {
    symlink "../$file", "sub/soft-$file" and link $file, "hard-$file" or BAIL_OUT($!);
}

sub is_intact {
    return !grep { slurp($_) ne $original{$_} || slurp("hard-$_") ne $original{$_} } keys %original;
}

sub refuses {
    my ($line) = @_;
    my $result = optrace( split q{ }, $line );
    return $result->{status} == 2 && $result->{err} =~ /is[ ]the[ ]same[ ]file[ ]as/x && is_intact();
}

sub shell { my ($line) = @_; return system("'$COMMAND' $line") >> 8; }

my $RUN     = 'run p.optrace --in x=x.npy';
my @watched = map { "$_ --suppressions known.txt -- ./program x.npy --plan=p.optrace" } 'record -o %s',
  'record -o r --timeline %s', 'check --json %s';
my %inputs_of = (
    ( map { $_ => ['p.optrace'] } 'check p.optrace --json %s', 'fix p.optrace -o %s' ),
    ( map { ( "$RUN $_" => [qw(p.optrace x.npy)] ) } '--out y=%s', '--stats %s', '--timeline %s' ),
    ( map { $_ => [ keys %original ] } @watched )
);
for my $line ( sort keys %inputs_of ) {
    my @paths = map { ( $_, "sub/../$_", "sub/soft-$_", "hard-$_" ) } @{ $inputs_of{$line} };
    is_deeply( [ grep { !refuses( sprintf $line, $_ ) } @paths ], [], "'$line' names no input by any path" );
}
for my $setting (qw(OPTRACE_TIMELINE OPTRACE_RACE_LOG)) {
    local $ENV{$setting} = 'hard-x.npy';
    ok( refuses($RUN), "nor does $setting" );
}
{
    local $ENV{OPTRACE_DUMP} = 'known.txt';
    ok( refuses('check --suppressions known.txt -- ./program'), 'nor the OPTRACE_DUMP of a program' );
    local $ENV{PATH} = "/nowhere:.:$ENV{PATH}";
    ok( refuses('check --json program -- program'), 'a program is looked for in PATH' );
}
ok( shell('check - --json p.optrace <p.optrace 2>stderr') == 2 && is_intact(), 'standard input is an input' );
ok( shell('fix p.optrace >>p.optrace 2>stderr') == 2           && is_intact(), 'standard output is an output' );
like( slurp('stderr'), qr/--in-place/x, 'and fix says what to do instead' );

symlink 'new', 'dangling' or BAIL_OUT($!);
ok( refuses("$RUN --out y=new $_") && !-e 'new', "two outputs may not be one new file: $_" )
  for '--out z=./new', '--stats dangling', '--timeline sub/../new';
ok( refuses('record -o new --json new -- ./program'), 'nor those of a recording' );
{
    local @ENV{qw(OPTRACE_RACE_LOG OPTRACE_TIMELINE)} = qw(new dangling);
    like( optrace( split q{ }, $RUN )->{err}, qr/OPTRACE_TIMELINE.*no[ ]other/x, 'nor those of two settings' );
}
is( shell('check p.optrace --json /dev/stdout >both 2>&1'), 1, 'outputs that append may share a file' );

my $fixed = optrace(qw(fix p.optrace))->{out};
is_deeply( optrace(qw(fix p.optrace -o new)), { status => 0, out => q{}, err => q{} }, 'fix -o prints nothing' );
ok( slurp('new') eq $fixed && $fixed =~ /wait_event/x, 'and writes what fix prints' );
chmod 0640, spew( 'new', $RACY );
is( optrace(qw(fix dangling --in-place))->{status}, 0, 'fix --in-place succeeds' );
ok( slurp('new') eq $fixed && -l 'dangling' && ( ( stat 'new' )[2] & oct 777 ) == oct 640,
    'and keeps the link and the permissions' );
is( optrace( split q{ }, "fix $_ --in-place" )->{status}, 2, "fix $_ --in-place is refused" )
  for q{-}, 'new -o other', '/dev/null';

sub leaves_old_files {
    my ( $status, $line ) = @_;
    my @old = map { spew( "old$_", 'precious' ) } 1 .. 4;
    return optrace( split q{ }, $line )->{status} == $status && !grep { slurp($_) ne 'precious' } @old;
}

my $stale = "${RACY}free(x)\nw = neg(x)\n";
spew( 'stale.optrace', $stale );
ok( leaves_old_files( 1, 'fix stale.optrace -o old1' ), 'a fix that leaves errors writes nothing' );
ok( optrace(qw(fix stale.optrace --in-place))->{status} == 1 && slurp('stale.optrace') eq $stale, 'in place too' );
ok( leaves_old_files( 2, 'check x.npy --json old1' ),           'a file that does not parse leaves the findings' );
ok( leaves_old_files( 2, "$RUN --out y=old1 --out z=no/such" ), 'one bad output stops the others' );
SKIP: {
    skip 'no device', 2 if !has_device();
    spew( 'index.optrace', <<'END' );
optrace 1
y = ones(f32, [2])
far = full(i64, [2], 9)
z = gather(y, 0, far)
output y
output z
END
    ok( leaves_old_files( 1, 'run index.optrace --out y=old1 --out z=old2 --stats old3 --timeline old4' ),
        'a run that fails leaves every old file' );
    is( optrace( split q{ }, "$RUN --out y=/dev/null --out z=/dev/null" )->{status}, 0, 'a device may be named twice' );
}
done_testing;
