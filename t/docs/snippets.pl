#!/usr/bin/env perl
# Builds and runs the fenced blocks of the named pages, or of the whole manual.
# CONTRIBUTING.md says how a page marks them.
use 5.014;
use warnings;

use Carp    qw(croak);
use Cwd     qw(getcwd);
use FindBin qw($RealBin);
use Test::More;
use lib "$RealBin/lib", "$RealBin/../format/lib";

use Fragments qw(program_of);
use Page      qw(steps);
use Tool      qw(slurp spew has_device);

my ( $SOURCE, $BUILD ) = @ENV{qw(top_srcdir top_builddir)};
my $SCRATCH    = getcwd();
my $HAS_DEVICE = has_device();
my %CONFIGURED = map { ( lc, 1 ) } slurp("$BUILD/config.h") =~ /^[#]define[ ]HAVE_(\w+)[ ]1/gmx;
$CONFIGURED{python} &&= $ENV{CFLAGS} !~ /-fsanitize/x && python_has('numpy');
$CONFIGURED{torch} = $CONFIGURED{python} && python_has('torch');
my %SETTINGS   = (
    opencl => 'export OPTRACE_DEVICE=opencl',
    cuda   => "export OPTRACE_DEVICE=cuda LD_LIBRARY_PATH='$BUILD/t/cuda/lib'",
);

sub python_has {
    my ($module) = @_;
    return system( $ENV{PYTHON}, '-c', "import importlib.util as u; raise SystemExit(not u.find_spec('$module'))" ) == 0;
}

# Gives whether the script succeeded, and all that it printed.
sub shell {
    my ( $step, $script ) = @_;
    spew( "$SCRATCH/script", join "\n", ( map { $SETTINGS{$_} // () } @{ $step->{needs} } ), $script );
    my $status = system "sh -e '$SCRATCH/script' </dev/null >'$SCRATCH/printed' 2>&1";
    my $here   = getcwd();
    return ( $status == 0, slurp("$SCRATCH/printed") =~ s{\Q$here\E/}{}grx );
}

sub fault_of {
    my ( $step,      $script )  = @_;
    my ( $succeeded, $printed ) = shell( $step, $script );
    return $succeeded ? q{} : "this failed:\n$script\n$printed";
}

# A place is exact only in a file of the page's own, and only if the library can read line tables.
sub pattern_of {
    my ($part) = @_;
    return '(?:.*\n)*?' if $part =~ /\A[ ]*[.]{3}\n\z/x;
    return '.*'         if $part eq '...';
    my ($file) = $part =~ /\A([\w\/]+[.](?:c|f90|py)):\d+\z/x;
    return defined $file && !( -e $file && ( $CONFIGURED{libdw} || $file =~ /py\z/x ) ) ? '\S+' : quotemeta $part;
}

sub difference {
    my ( $shown, $printed ) = @_;
    my $pattern = join q{}, map { pattern_of($_) } split m{(^[ ]*[.]{3}\n|[.]{3}|[\w/]+[.](?:c|f90|py):\d+)}mx, $shown;
    return $printed =~ /\A$pattern\z/x ? q{} : "the page shows:\n${shown}but this was printed:\n$printed";
}

sub check_output {
    my ( $step, $command ) = @_;
    return q{} if !$HAS_DEVICE;
    my ( $succeeded, $printed ) = shell( $step, $command );
    return $succeeded ? difference( $step->{shown}, $printed ) : "the program failed:\n$printed";
}

sub check_c {
    my ( $step, $path ) = @_;
    my $first = $step->{line} + 1;
    spew( 'snippet.c',
        $step->{whole} ? qq{#line $first "$path"\n$step->{text}} : program_of( $path, @{ $step->{blocks} } ) );
    my @flags = ( ( map { $ENV{"flags_for_$_"} // () } @{ $step->{needs} } ), '$(pkg-config --cflags --libs optrace)' );
    my $fault = fault_of( $step, "cc -g -std=gnu11 -Wall -Wextra -Wno-unused -Werror -o snippet snippet.c @flags -lm" );
    return $fault || check_output( $step, './snippet' );
}

sub check_fortran {
    my ($step) = @_;
    spew( 'snippet.f90', $step->{text} );
    return fault_of( $step, 'gfortran -Wall -Werror -o snippet snippet.f90 $(pkg-config --cflags --libs optrace-fortran)' )
      || check_output( $step, './snippet' );
}

sub check_python {
    my ($step) = @_;
    spew( 'snippet.py', join q{}, map { $_->{text} } @{ $step->{blocks} } );
    return check_output( $step, 'python -u snippet.py' );
}

# A file with a name may have findings: the page's commands show them.
sub check_optrace {
    my ($step) = @_;
    spew( 'snippet.optrace', join q{}, map { $_->{text} } @{ $step->{blocks} } );
    return fault_of( $step, 'optrace check snippet.optrace' . ( $step->{file} ? ' || test $? = 1' : q{} ) );
}

sub check_sh {
    my ($step) = @_;
    return fault_of( $step, $step->{text} ) if $HAS_DEVICE && !$step->{skip};
    return fault_of( $step, 'sh -n ' . spew( 'snippet.sh', $step->{text} ) );
}

sub check_console {
    my ($step) = @_;
    my ( $before, @exchanges ) = split /^\$[ ]((?:.*\\\n)*.*)\n/mx, $step->{text}, -1;
    return 'a console block starts with "$ "' if $before ne q{};
    while ( my ( $command, $shown ) = splice @exchanges, 0, 2 ) {
        my $fault = difference( $shown, ( shell( $step, $command ) )[1] );
        return "\$ $command\n$fault" if $fault;
    }
    return q{};
}

my %CHECKS = (
    c       => \&check_c,
    fortran => \&check_fortran,
    python  => \&check_python,
    optrace => \&check_optrace,
    sh      => \&check_sh,
    console => \&check_console,
);

sub check_step {
    my ( $step, $path, $commands ) = @_;
    if ( $step->{file} ) {
        spew( $step->{file}, $step->{text} );
        return index( $commands, $step->{file} ) < 0 ? "no command uses $step->{file}" : q{}
          if $step->{language} ne 'optrace';
    }
    my $check = $CHECKS{ $step->{language} } or return 'mark the block c, fortran, python, output, optrace, sh, console or text';
    return $check->( $step, $path );
}

sub reason_to_skip {
    my ($step) = @_;
    my @missing = grep { !$CONFIGURED{$_} } @{ $step->{needs} };
    return "built without @missing" if @missing;
    return 'there is no device'     if $step->{language} eq 'console' && !$HAS_DEVICE;
    return q{};
}

sub check_page {
    my ($path) = @_;
    my $folder = "$SCRATCH/" . $path =~ tr{/}{-}r;
    mkdir $folder and chdir $folder or croak "$folder: $!";
    symlink "$SOURCE/$_", $_ or croak $! for qw(examples t);
    my @steps    = steps( slurp("$SOURCE/$path") );
    my $commands = join q{}, map { $_->{text} } grep { $_->{language} =~ /\A(?:sh|console)\z/x } @steps;
    for my $step (@steps) {
      SKIP: {
            my $name   = "$path:$step->{line}: $step->{language}";
            my $reason = reason_to_skip($step);
            skip( "$name: $reason", 1 ) if $reason;
            my $fault = check_step( $step, $path, $commands );
            ok( !$fault, $name ) or diag($fault);
        }
    }
    return;
}

# The pages' compilers, python and optrace are this build's, with a reader's settings.
delete $ENV{OPTRACE_VERIFY};
mkdir 'bin' or croak $!;
my %COMMANDS = (
    cc       => "$ENV{CC} $ENV{CFLAGS} -O0 $ENV{LDFLAGS}",
    gfortran => $ENV{FC},
    python   => "env PYTHONPATH='$BUILD/generated/python' '$ENV{PYTHON}'",
);
chmod 0755, spew( "bin/$_", qq{#!/bin/sh\nPATH='$ENV{PATH}'\nexec $COMMANDS{$_} "\$@"\n} ) for keys %COMMANDS;
local $ENV{PATH}            = "$SCRATCH/bin:$BUILD/tools:$ENV{PATH}";
local $ENV{PKG_CONFIG_PATH} = join q{:}, $BUILD, $ENV{PKG_CONFIG_PATH} // ();

check_page($_) for @ARGV ? @ARGV : ( 'README.md', map { s{.*/}{docs/}rx } glob "'$SOURCE/docs/*.md'" );
done_testing();
