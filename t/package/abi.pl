#!/usr/bin/env perl
# A program that was built against the latest release runs with this build.
use 5.014;
use warnings;

use FindBin qw($RealBin);
use Test::More;
use lib "$RealBin/../format/lib";

use Tool qw(slurp spew);

my ( $SOURCE, $BUILD ) = @ENV{qw(top_srcdir top_builddir)};
my ($RELEASE) = $ENV{VERSION} =~ /\A(\d+[.]\d+)/x;

sub shell {
    my ($command) = @_;
    my $status = system "$command >printed 2>&1";
    return ( $status, slurp('printed') );
}

sub describe {
    my ($library) = @_;
    my $path = "$BUILD/.libs/$library.so";
    return -e $path ? ( shell("$ENV{ABIDW} '$path'") )[1] : undef;
}

plan skip_all => 'this needs libabigail (Debian: abigail-tools)' if ( shell('abidw --version') )[0];
my $built = describe('liboptrace') // plan skip_all => 'the shared library is not built';
plan skip_all => 'the library is built without -g' if $built !~ /name='optrace_tensor'/x;
plan skip_all => 'the descriptions are of x86-64'  if $built !~ /architecture='elf-amd-x86_64'/x;

my @GROWING = map { slurp($_) =~ /members[ ]at[ ]its[ ]end.*?^[}][ ](\w+);/gmsx } glob "'$BUILD/generated/optrace*.h'";

# Cuts each struct that a header allows to grow back to its old length. A suppression rule of
# libabigail 2.2 would also hide a member that has moved.
sub without_new_members {
    my ( $old, $new ) = @_;
    for my $name (@GROWING) {
        my $head   = qr{<class-decl[ ]name='$name'[ ]size-in-bits='\d+'}x;
        my $struct = qr{($head)([^>]*>)(.*?)(?=\s*</class-decl>)}sx;
        my ( $start, undef, $members ) = $old =~ $struct or next;
        my $count = () = $members =~ /<data-member/gx;
        $new =~ s{$struct}{"$start$2" . ( $3 =~ s{\A((?:.*?</data-member>){$count}).*}{$1}srx )}ex;
    }
    return $new;
}

# Gives what abidiff reports, or nothing if it finds no change.
sub changes {
    my ( $old, $new, @options ) = @_;
    my @files = ( spew( 'old.abi', $old ), spew( 'new.abi', $new ) );
    my ( $status, $report ) = shell("abidiff --no-default-suppression @options @files");
    return $status ? $report : q{};
}

sub breaks {
    my ( $old, $new ) = @_;
    return changes( $old, without_new_members( $old, $new ), '--no-added-syms' );
}

for my $path ( glob "'$SOURCE/abi/*.abi'" ) {
  SKIP: {
        my ( $library, $release ) = $path =~ m{([^/]+)-([\d.]+)[.]abi\z}x;
        my $now = describe($library) // skip( "$library is not built", 1 );
        skip( "$library is described with Open MPI's types", 1 ) if slurp($path) =~ /ompi_/x && $now !~ /ompi_/x;
        is( breaks( slurp($path), $now ),  q{}, "it keeps the interface of $library $release" );
        is( changes( slurp($path), $now ), q{}, 'make update-abi has stored all that it adds' ) if $release eq $RELEASE;
    }
}

# The comparison itself, against descriptions that are altered as an earlier release might differ.
my $RACE    = qr/<class-decl[ ]name='optrace_race'[ ]/x;
my %altered = (
    'a function that has gone' => $built =~ s/optrace_erfc/optrace_gone/grx,
    'a new parameter'          => $built =~ s/<function-decl[ ]name='optrace_sum'.*\n\K.*\n//rx,
    'a renumbered constant'    => $built =~ s/name='OPTRACE_F16'[ ]value='\K2/9/rx,
    'a wider handle'           => $built =~ s/name='optrace_event'[ ]size-in-bits='\K64/32/rx,
    'a member that has moved'  => $built =~ s/$RACE.*?layout-offset-in-bits='\K128/1024/srx,
);
like( breaks( $altered{$_}, $built ), qr/changes[ ]summary/x, "$_ would show" ) for sort keys %altered;

my $MEMBER  = qr{<data-member[^>]*>\s*<[^>]*>\s*</data-member>}x;
my $shorter = $built =~ s{${RACE}size-in-bits='\K(\d+)(.*?)$MEMBER(?=\s*</class)}{($1 - 64) . $2}esrx;
ok( changes( $shorter, $built ) && !breaks( $shorter, $built ), 'a struct of the library may grow at its end' );
done_testing();
