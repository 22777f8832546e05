#!/usr/bin/env perl
# The folders are those of the table in docs/architecture.md, and includes point only down it.
use 5.014;
use warnings;

use Carp           qw(croak);
use Cwd            qw(realpath);
use File::Basename qw(dirname);
use File::Find     qw(find);
use File::Spec;
use FindBin qw($RealBin);
use Test::More;
use lib "$RealBin/../../gen/lib";

use OpTable::Files qw(slurp);

chdir "$RealBin/../.." or croak $!;

my $VENDOR_HEADER = qr{\A(?:CL/|cuda|cublas|nvrtc)}x;

# A row may name only rows above it, so the table has no cycle. It may use what those may.
my %may_use;
my ($table) = slurp('docs/architecture.md') =~ /^[|][ ]Folder[ ][|][ ]Its[ ]job[ ][|](.*?)\n\n/msx;
while ( $table =~ m{^[|][ ]`(\S+)/`[ ][|].*[|](.*)[|]$}gmx ) {
    my ( $folder, $cell ) = ( $1, $2 );
    my @used =
        $cell =~ /the[ ]library/x    ? grep { m{\Alib/}x } keys %may_use
      : $cell =~ /public[ ]headers/x ? ()
      :                                map { "lib/$_" } $cell =~ /(\w+)/gx;
    is_deeply( [ grep { !$may_use{$_} } @used ], [], "the row of $folder names only rows above it" );
    $may_use{$folder} = { $folder => 1, map { %{ $may_use{$_} // {} } } @used };
}
is_deeply( [ grep { !-d } sort keys %may_use ],          [], 'each row is a folder' );
is_deeply( [ grep { -d && !$may_use{$_} } glob 'lib/*' ], [], 'each folder of lib has a row' );

sub row_of {
    my ($path) = @_;
    my ($row)  = grep { index( $path, "$_/" ) == 0 } keys %may_use;
    return $row // 'examples';
}

# Gives the header's path from the top, or nothing for a system's or a generated header.
sub resolve {
    my ( $file, $name ) = @_;
    return 'lib/api/op_impl.h' if $name eq 'op_impl.h';    # it declares that folder's functions
    my ($path) = grep { -f } map { "$_/$name" } dirname($file), 'lib', 'backends', 't';
    return $path ? File::Spec->abs2rel( realpath($path) ) : ();
}

sub back_end_of { my ($path) = @_; return $path =~ m{\Abackends/(\w+)/}x ? $1 : q{}; }

sub is_allowed {
    my ( $file, $name ) = @_;
    return $file !~ m{\Alib/}x if $name =~ $VENDOR_HEADER && !resolve( $file, $name );
    my $header = resolve( $file, $name ) or return 1;
    return 0 if back_end_of($file) && back_end_of($header) && back_end_of($file) ne back_end_of($header);
    return $header =~ m{\Aexamples/}x if $file =~ m{\Aexamples/}x;
    return $may_use{ row_of($file) }{ row_of($header) };
}

for my $folder ( 'examples', grep { $_ ne 'gen' } sort keys %may_use ) {
    my ( @files, @faults );
    find( { no_chdir => 1, wanted => sub { push @files, $_ if /[.](?:[ch]|h[.]in)\z/x } }, $folder );
    for my $file ( sort @files ) {
        my @names = slurp($file) =~ /^\s*[#]\s*include\s*["<]([^">]+)/gmx;
        push @faults, map { "$file includes $_" } grep { !is_allowed( $file, $_ ) } @names;
    }
    ok( @files && !@faults, "$folder includes only what it may" ) or diag( join "\n", @faults );
}

ok( !is_allowed( @{$_} ), "$_->[0] may not include $_->[1]" )
  for [qw(lib/core/x.c trace/context.h)], [qw(lib/order/x.c ../graph/graph.h)], [qw(lib/runtime/x.c CL/cl.h)],
  [qw(backends/opencl/x.c ../cuda/libraries.h)], [qw(examples/x.c core/memory.h)];
done_testing();
