package OpTable::Emit::Fortran;

# optrace.f90: the module, which is nearly all interfaces. procedures.c: the functions behind them.
# A program calls those directly, so that their return address is its own line.
use 5.014;
use warnings;

use Text::Wrap qw(wrap);

use OpTable::Files qw(banner slurp);
use OpTable::Types qw(description_of);

my $DESCRIPTOR = 'const CFI_cdesc_t *';
my $ANYTHING   = 'type(*), intent(in) :: NAME(..)';

# For each form: its declaration in Fortran, its type in C, and the C arguments that it becomes.
# What takes $ANYTHING takes any kind of number, and is checked when the call is made.
my %FORMS = (
    int        => [ 'integer(c_int), value :: NAME',                'int ',              'NAME' ],
    enum       => [ 'integer(c_int), value :: NAME',                'int ',              '(TYPE)NAME' ],
    axis       => [ 'integer(c_int), value :: NAME',                'int ',              'ot_fortran_axis(&call, NAME)' ],
    int_index  => [ 'integer(c_int), value :: NAME',                'int ',              '(int)ot_fortran_position(&call, NAME)' ],
    kind       => [ 'integer(c_int), intent(in), optional :: NAME', 'const int *',       '(NAME ? *NAME : 4)' ],
    dim        => [ 'integer(c_int), intent(in), optional :: NAME', 'const int *',       '(NAME ? ot_fortran_axis(&call, *NAME) : ALL_AXES)' ],
    handle     => [ 'type(TYPE), value, intent(in) :: NAME',        'TYPE ',             'NAME' ],
    optional   => [ 'type(TYPE), intent(in), optional :: NAME',     'const TYPE *',      '(NAME ? *NAME : (TYPE){0})' ],
    tensor_out => [ 'type(TYPE), intent(out) :: NAME',              'TYPE *',            'NAME' ],
    tensors    => [ 'type(TYPE), intent(in) :: NAME(:)',            $DESCRIPTOR,         'ot_fortran_count(NAME), ot_fortran_tensors(&call, NAME)' ],
    exprs      => [ 'type(TYPE), intent(in) :: NAME(:)',            $DESCRIPTOR,         'ot_fortran_count(NAME), ot_fortran_expr_indices(&call, NAME)' ],
    string     => [ 'character(*, c_char), intent(in) :: NAME',     $DESCRIPTOR,         'ot_fortran_string(&call, NAME)' ],
    strings    => [ 'character(*, c_char), intent(in) :: NAME(:)',  $DESCRIPTOR,         'ot_fortran_strings(&call, NAME, ot_fortran_count(PREVIOUS))' ],
    int64      => [ $ANYTHING, $DESCRIPTOR, '(TYPE)ot_fortran_whole(&call, NAME)' ],
    index      => [ $ANYTHING, $DESCRIPTOR, 'ot_fortran_position(&call, ot_fortran_whole(&call, NAME))' ],
    last_index => [ $ANYTHING, $DESCRIPTOR, 'ot_fortran_end(ot_fortran_whole(&call, NAME))' ],
    double     => [ $ANYTHING, $DESCRIPTOR, 'ot_fortran_real(&call, NAME)' ],
    bool       => [ $ANYTHING, $DESCRIPTOR, 'ot_fortran_logical(&call, NAME)' ],
    operand    => [ $ANYTHING, $DESCRIPTOR, 'ot_fortran_operand(&call, NAME)' ],
    indices    => [ $ANYTHING, $DESCRIPTOR, 'ot_fortran_indices(&call, NAME)' ],
    shape      => [ $ANYTHING, $DESCRIPTOR, 'ot_fortran_count(NAME), ot_fortran_sizes(&call, NAME, true)' ],
    grid       => [ $ANYTHING, $DESCRIPTOR, 'ot_fortran_count(NAME), ot_fortran_sizes(&call, NAME, false)' ],
    axes       => [ $ANYTHING, $DESCRIPTOR, 'ot_fortran_count(NAME), ot_fortran_axes(&call, NAME)' ],
    positions  => [ $ANYTHING, $DESCRIPTOR, 'ot_fortran_count(NAME), ot_fortran_positions(&call, NAME)' ],
    expr       => [ $ANYTHING, $DESCRIPTOR, 'ot_fortran_expr(&call, NAME)' ],
    partner    => [ $ANYTHING, $DESCRIPTOR, 'ot_fortran_partner(&call, NAME, OTHER)' ],
    paired     => [ 'type(TYPE), value, intent(in) :: NAME', 'TYPE ', 'ot_fortran_paired(&call, NAME, OTHER)' ],
    choice     => [ $ANYTHING, $DESCRIPTOR, 'ot_fortran_choice(&call, NAME, OTHER)' ],
);
my @NUMBER_TYPES = qw{real(c_float) real(c_double) integer(c_int32_t) integer(c_int64_t)};
my %RESULTS      = (
    ( map { $_ => 'integer(c_int)' } qw(int dtype enum) ),
    int64  => 'integer(c_int64_t)',
    double => 'real(c_double)',
    bool   => 'logical(c_bool)',
    string => 'type(c_ptr)',
);

# A matrix here is the transpose of the one that C sees, and a position counts from 1.
my %REWRITTEN = (
    expr_index => 'optrace_expr_add(optrace_expr_index($1), optrace_expr_const_int(1))',
    matmul     => 'optrace_matmul($2, $1)',
    tril       => 'optrace_triu($1, -$2)',
    triu       => 'optrace_tril($1, -$2)',
    nonzero    => 'optrace_flip(ot_fortran_hold(&call, optrace_nonzero($1)), -1)',
);

# An argument's name says whether it counts from 1.
my %BY_NAME = (
    int    => [ qr/\Aaxis/x => 'axis', qr/\Aindex\z/x => 'int_index' ],
    int64  => [ qr/\A(?:start|index|first_\w+)\z/x => 'index', qr/\Astop\z/x => 'last_index' ],
    tensor => [ qr/\A(?:index|indices|offsets|targets?)\z/x => 'indices' ],
);
my $GIVES_INDICES = qr/\A(?:arg\w+|categorical|searchsorted|bucketize|nonzero)\z/x;

sub list_form {
    my ($arg) = @_;
    return "$arg->{item}s" if $arg->{item} =~ /\A(?:tensor|expr|string)\z/x;
    return $arg->{name} eq 'grid' ? 'grid' : 'shape' if $arg->{item} eq 'int64';
    return 'positions' if $arg->{type} eq 'positions';
    return $arg->{type} eq 'axes' ? 'axes' : ();
}

sub form_of {
    my ( $call, $arg ) = @_;
    my ( $form, @rules ) = ( $arg->{form}, @{ $BY_NAME{ $arg->{form} } // [] } );
    while ( my ( $pattern, $named ) = splice @rules, 0, 2 ) {
        return $named if $arg->{name} =~ $pattern;
    }
    return list_form($arg) if $form eq 'list';
    return 'enum'          if $form eq 'dtype';
    return 'operand'       if $form eq 'tensor' && $call->{kind} =~ /\A(?:pointwise|reduction|primitive|composite)\z/x && $arg->{name} ne ( $call->{writes} // 'dst' );
    return $arg->{optional} ? 'optional' : 'handle' if $form =~ /\A(?:tensor|handle|scope)\z/x;
    return $FORMS{$form} ? $form : ();
}

# Gives a procedure: { name, args, gives, c, comment }. In `c`, $1 is the first argument.
sub procedure_of {
    my ($call) = @_;
    my @args = map { +{ %{$_}, form => scalar form_of( $call, $_ ) } } @{ $call->{args} };
    return if grep { !$_->{form} } @args;
    my $c = $REWRITTEN{ $call->{op} } // "optrace_$call->{op}(" . join( ', ', map { "\$$_" } 1 .. @args ) . ')';
    $c = "ot_fortran_from_one($c)" if $call->{gives}{form} eq 'tensor' && ( $call->{op} =~ $GIVES_INDICES || ( $call->{rule} // q{} ) eq 'position' );
    $c .= ', *indices_ = ot_fortran_from_one(*indices_)' if grep { $_->{form} eq 'tensor_out' && $_->{name} eq 'indices' } @args;
    return { name => "optrace_$call->{op}", args => \@args, gives => $call->{gives}, c => $c, comment => description_of($call) };
}

sub declared {
    my ( $form, $name ) = @_;
    my %c = ( int64 => 'int64_t', value => 'optrace_expr' );
    return { form => $form =~ /\A(?:tensor|value)\z/x ? 'handle' : $form =~ s/[?]//xr, name => $name, c => $c{$form} // 'optrace_tensor', optional => scalar $form =~ /[?]/x };
}

# Gives a line's twin for the values of a formula, if each function that it calls has one.
sub in_formula {
    my ( $line, $is_defined ) = @_;
    my ( $generic, $list, $c ) = split /\s*[|]\s*/x, $line;
    $c =~ s/\b(optrace|ot_fortran)_/$1_expr_/gx or return;
    return if grep { !$is_defined->{$_} } $c =~ /(\w+)[(]/gx;
    my %forms = ( tensor => 'value', operand => 'expr', choice => 'expr', operands => 'values' );
    $list =~ s/\b(tensor|operands?|choice)\b/$forms{$1}/gx;
    return "$generic | $list | $c";
}

# A pair needs a handle on one side, or it would hide the intrinsic itself.
sub specifics_of {
    my ( $line, $number ) = @_;
    my ( $generic, $list, $c ) = split /\s*[|]\s*/x, $line;
    my $is_pair = $list =~ s/\Aoperands[ ](\w+),[ ]shift\z/tensor $1, partner shift/x
      || $list =~ s/\Aoperands[ ](\w+),[ ](\w+)\z/paired $1, partner $2/x
      || $list =~ s/\Avalues[ ](\w+),[ ](\w+)\z/value $1, expr $2/x;
    my @args    = map { declared( split q{ } ) } split /,/x, $list;
    my $form    = $c =~ s/\A[(]int[)]//x ? 'int' : $list =~ /\bvalue\b/x ? 'expr' : 'tensor';
    my $gives   = { form => $form, c => $form eq 'int' ? 'int' : "optrace_$form" };
    $c =~ s/\b$args[$_]{name}\b(?![(])/\$${\( $_ + 1 )}/gx for keys @args;
    my $first = { generic => $generic, name => "intrinsic_$number", args => \@args, gives => $gives, c => $c, has_arena => $form eq 'tensor' };
    return $first if !$is_pair;
    my @specifics = $first;

    for my $kind ( keys @NUMBER_TYPES ) {
        my @swapped = ( { %{ $args[1] }, name => $args[0]{name}, number => $NUMBER_TYPES[$kind] }, { %{ $args[0] }, name => $args[1]{name} } );
        $swapped[1]{form} = 'paired' if $swapped[0]{form} eq 'partner';
        push @specifics, { %{$first}, name => "intrinsic_${number}_$kind", args => \@swapped };
        $specifics[-1]{same_as} = $specifics[1]{name} if $kind;
    }
    return @specifics;
}

# A name in C ends in an underscore, so that it hides none of the function's own.
sub spelled {
    my ( $arg, $column ) = @_;
    my $name = $column ? "$arg->{name}_" : $arg->{name};
    return $FORMS{ $arg->{form} }[$column] =~ s/NAME/$name/gxr =~ s/TYPE/$arg->{c}/gxr;
}

sub symbol_of { my ($name) = @_; return 'optrace_fortran_' . $name =~ s/\Aoptrace_//xr; }

sub c_function {
    my ($procedure) = @_;
    my ( $args, $form ) = ( $procedure->{args}, $procedure->{gives}{form} );
    my $type = $form eq 'none' ? 'void' : $form eq 'string' ? 'const char *' : $procedure->{gives}{c};
    my $head = "EXPORTED $type " . symbol_of( $procedure->{name} ) . '(' . ( join( ', ', map { spelled( $_, 1 ) . "$_->{name}_" } @{$args} ) || 'void' ) . ')';
    return qq{$head __attribute__((alias("${\symbol_of( $procedure->{same_as} )}")));\n\n} if $procedure->{same_as};
    my @values = map { spelled( $args->[$_], 2 ) =~ s/PREVIOUS|OTHER/$args->[$_ - 1]{name}_/xr } keys @{$args};
    my $c      = $procedure->{c} =~ s/\$(\d+)/$values[$1 - 1]/gxr;
    my @lines  = 'BEGIN_CALL("' . ( $procedure->{generic} // $procedure->{name} ) . '");';
    push @lines, $procedure->{has_arena} ? ( 'optrace_scope arena = optrace_enter_arena();', "$type given = optrace_keep($c);", 'ot_fortran_end_call(&call, arena);' )
      : ( $form eq 'none' ? "$c;" : "$type given = $c;", 'END_CALL();' );
    push @lines, 'return given;' if $form ne 'none';
    return "$head\n{\n" . join( q{}, map { "    $_\n" } @lines ) . "}\n\n";
}

sub declaration {
    my ($arg) = @_;
    my $text = $arg->{number} ? "$arg->{number}, intent(in) :: $arg->{name}(..)" : spelled( $arg, 0 );
    return $arg->{optional} && $text !~ /optional/x ? $text =~ s/[ ]::/, optional ::/xr : $text;
}

sub names_of {
    my ($procedure) = @_;
    return '(' . join( ", &\n        ", map { $_->{name} } @{ $procedure->{args} } ) . ')';
}

sub comment {
    my ($text) = @_;
    local $Text::Wrap::columns  = 100;    ## no critic (ProhibitPackageVars)
    local $Text::Wrap::unexpand = 0;      ## no critic (ProhibitPackageVars)
    return $text ? wrap( '    ! ', '    ! ', $text ) . "\n" : q{};
}

# A function that gives a string is a wrapper around an interface of another name.
sub interface {
    my ($procedure) = @_;
    my $form        = $procedure->{gives}{form};
    my $name        = $form eq 'string' ? "c_$procedure->{name}" : $procedure->{name};
    my $sort        = $form eq 'none'   ? 'subroutine'           : 'function';
    my $purity      = $form eq 'int' && $procedure->{generic} ? 'pure ' : q{};    # so that size can give bounds
    my @lines       = ( 'import', map { declaration($_) } @{ $procedure->{args} } );
    push @lines, ( $RESULTS{$form} // "type($procedure->{gives}{c})" ) . " :: $name" if $form ne 'none';
    return comment( $procedure->{comment} )
      . "    $purity$sort $name" . names_of($procedure) . " &\n        bind(c, name='" . symbol_of( $procedure->{name} ) . "')\n"
      . join( q{}, map { "      $_\n" } @lines ) . "    end $sort\n";
}

sub string_wrapper {
    my ($procedure) = @_;
    my ( $name, $list ) = ( $procedure->{name}, names_of($procedure) );
    return "  function $name$list result(text)\n" . join( q{}, map { '    ' . declaration($_) . "\n" } @{ $procedure->{args} } )
      . "    character(:), allocatable :: text\n    call copy_string(c_$name$list, text)\n  end function\n\n";
}

sub generics {
    my (@specifics) = @_;
    my ( %text, @names );
    for my $specific (@specifics) {
        push @names, $specific->{generic} if !$text{ $specific->{generic} };
        $text{ $specific->{generic} } .= interface($specific);
    }
    return join q{}, map { "  public :: $_\n  interface $_\n$text{$_}  end interface\n\n" } @names;
}

sub handle_type {
    my ($name) = @_;
    return "  type, bind(c), public :: optrace_$name\n    integer(c_int64_t) :: id = 0\n  end type\n";
}

sub files {
    my ( $table, $folder ) = @_;
    my $template   = slurp("$folder/optrace.f90.in");
    my @procedures = map  { procedure_of($_) } grep { $template !~ /public[ ]::.*\boptrace_$_->{op}\b/x } @{ $table->{calls} };
    my @lines      = grep { /\A[^#]/x } split /\n/x, slurp("$folder/intrinsics.table");
    my %is_defined = map  { $_ => 1 } ( map { "optrace_$_->{op}" } @{ $table->{calls} } ), slurp("$folder/binding.h") =~ /(\w+)[(]/gx;
    push @lines, map { in_formula( $_, \%is_defined ) } @lines;
    my @specifics  = map  { specifics_of( $lines[$_], $_ ) } keys @lines;
    my @constants  = map  { @{ $table->{enums}{$_} } } sort keys %{ $table->{enums} };
    my %parts      = (
        TYPES      => join( q{}, map { handle_type($_) } 'scope', sort keys %{ $table->{handles} } ),
        CONSTANTS  => join( q{}, map { "  integer(c_int), parameter, public :: $_->{constant} = $_->{value}\n" } @constants ),
        PUBLIC     => join( q{}, map { "  public :: $_->{name}\n" } @procedures ),
        INTERFACES => join( q{}, map { interface($_) } @procedures ),
        GENERICS   => generics(@specifics),
        WRAPPERS   => join( q{}, map { string_wrapper($_) } grep { $_->{gives}{form} eq 'string' } @procedures ),
    );
    return (
        'optrace.f90'  => "! Generated from the op table. Do not edit.\n" . $template =~ s/^\@([A-Z]+)\@\n/$parts{$1}/gmxr,
        'procedures.c' => join( q{}, banner(), qq{#include "binding.h"\n\n}, map { c_function($_) } @procedures, @specifics ),
    );
}

1;
