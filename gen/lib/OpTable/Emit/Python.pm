package OpTable::Emit::Python;

# table.c: how the extension calls each op. _core.pyi: its types.
# ops.py: a documented function for each op. _enums.py: the dtypes and the other enums.
# _exported.py: the ops that the package offers as they are, since no module of its own has the name.
use 5.014;
use warnings;

use List::Util qw(first);
use Text::Wrap qw(wrap);

use OpTable::Files qw(banner slurp);
use OpTable::Types qw(description_of);

my $BANNER = "# Generated from the op table. Do not edit.\n";

# Reference counts and exceptions do the work of these.
my %IS_NEEDLESS = map { $_ => 1 } qw(exit enter_arena clear_error);
my %IS_KEYWORD  = map { $_ => 1 } qw(and as assert class def del from global import in is lambda not or pass with yield);

my %CLASSES     = ( tensor => 'Array', stream => 'Stream', event => 'Event', expr => 'Expr' );
my %MEMBERS     = ( double => 'real', map { $_ => 'whole' } qw(int int64 bool dtype enum) );
my %ANNOTATIONS = (
    int        => 'int',
    int64      => 'int',
    double     => 'float',
    bool       => 'builtins.bool',
    string     => 'str',
    buffer     => 'Buffer',
    buffer_out => 'Buffer',
    none       => 'None',
);

sub inputs_of {
    my ($call) = @_;
    return grep { $_->{form} ne 'tensor_out' } @{ $call->{args} };
}

sub safe_name { my ($name) = @_; return $IS_KEYWORD{$name} ? "${name}_" : $name; }
sub class_name { my ($name) = @_; return join q{}, map { ucfirst } split /_/x, $name; }

sub c_argument {
    my ( $arg, $value ) = @_;
    my $form = $arg->{form};
    return "($arg->{c})$value.$MEMBERS{$form}" if $MEMBERS{$form};
    return "($arg->{c}){$value.id}"            if $form =~ /\A(?:tensor|handle|expr)\z/x;
    return "&$value.tensor"                    if $form eq 'tensor_out';
    return "$value.items, $value.count"        if $form =~ /\Abuffer/x;
    return "$value.items"                      if $form eq 'string' || $arg->{as_long_as_previous};
    return "(int)$value.count, $value.items";
}

sub thunk {
    my ($call) = @_;
    my ( $args, $form ) = ( $call->{args}, $call->{gives}{form} );
    my $text = "optrace_$call->{op}(" . join( ', ', map { c_argument( $args->[$_], "v[$_]" ) } keys @{$args} ) . ')';
    my $result = 'v[' . @{$args} . ']';
    $text =
        $form eq 'none'   ? "(void)v, $text"
      : $form eq 'string' ? "$result.text = $text"
      : $MEMBERS{$form}   ? "$result.$MEMBERS{$form} = $text"
      :                     "$result.id = $text.id";
    return "static void call_$call->{op}(struct value *v) { $text; }\n";
}

sub c_form {
    my ($type) = @_;
    return 'AS_INT' if $type->{form} =~ /\A(?:dtype|enum)\z/x;
    return uc( $type->{item} ? "AS_$type->{item}S" : "AS_$type->{form}" );
}

# The interpreter's lock stays held only where a call has no reason to wait.
sub row {
    my ( $call, $kinds, $rows ) = @_;
    my @args   = map { sprintf '{"%s", %s, %d}', $_->{name}, c_form($_), $_->{optional} ? 1 : 0 } @{ $call->{args} };
    my $asks   = $call->{kind} eq 'host' && $call->{gives}{form} =~ /\A(?:int|int64|bool|dtype)\z/x && $call->{op} ne 'device_count';
    my $kind   = first { $kinds->[$_] eq ( $call->{gives}{kind} // q{} ) } keys @{$kinds};
    my @fields = ( qq{OP_METHOD("$call->{op}")}, ".call = call_$call->{op}", '.gives = ' . c_form( $call->{gives} ) );
    push @fields, ".kind = &ot_py_kinds[$kind]" if defined $kind;
    push @fields, '.is_borrowed = true'         if ( $call->{result} // q{} ) eq 'borrowed' || $call->{kind} eq 'formula';
    push @fields, '.never_blocks = true'        if $asks || $call->{kind} eq 'formula';
    push @fields, ".in_formula = &ot_py_ops[$_]" for $call->{kind} eq 'pointwise' ? $rows->{"expr_$call->{op}"} : ();
    push @fields, '.input_count = ' . inputs_of($call), '.count = ' . @args;
    push @fields, '.parameters = (const struct parameter[]){' . join( ', ', @args ) . '}' if @args;
    return '    {' . join( ', ', @fields ) . "},\n";
}

sub c_table {
    my ( $calls, $handles ) = @_;
    my @kinds = ( qw(tensor expr), grep { !/\A(?:tensor|expr)\z/x } sort keys %{$handles} );
    my %rows  = map { $calls->[$_]{op} => $_ } keys @{$calls};
    my ( $functions, $rows ) = ( q{}, q{} );
    for my $kind (@kinds) {
        my @jobs = grep { $handles->{$kind}{$_} } qw(free keep);
        $functions .= "static void ${_}_$kind(uint64_t id) { optrace_$handles->{$kind}{$_}((optrace_$kind){id}); }\n" for @jobs;
        $rows      .= qq[    {.name = "$kind", ] . join( ', ', map { ".$_ = ${_}_$kind" } @jobs ) . "},\n";
    }
    return join q{}, banner(), qq{#include "binding.h"\n\n}, $functions, "struct kind ot_py_kinds[] = {\n$rows    {0},\n};\n\n",
      ( map { thunk($_) } @{$calls} ), "\nstruct op ot_py_ops[] = {\n", ( map { row( $_, \@kinds, \%rows ) } @{$calls} ), "    {.call = NULL},\n};\n";
}

# `$is_raw` asks for what the extension takes, and not for what ops.py does.
sub annotation {
    my ( $arg, $is_raw ) = @_;
    my ( $form, $item ) = @{$arg}{qw(form item)};
    my $type =
        $form =~ /\A(?:dtype|enum)\z/x ? ( $is_raw ? 'int' : $form eq 'dtype' ? 'DTypeLike' : class_name( $arg->{kind} ) )
      : $form eq 'tensor'              ? 'ArrayLike'
      : $form eq 'expr'                ? 'Array | float'
      : $form eq 'handle'              ? $CLASSES{ $arg->{kind} } // 'Handle'
      : $arg->{name} =~ /path|program|weights/x && $form eq 'string' ? 'str | PathLike[str]'
      : !$item                         ? $ANNOTATIONS{$form}
      : $item eq 'tensor'              ? 'Sequence[ArrayLike]'
      : $item eq 'expr'                ? 'Sequence[Array | int]'
      : $item eq 'string'              ? 'Sequence[str]'
      :                                  "$ANNOTATIONS{$item} | Sequence[$ANNOTATIONS{$item}]";
    return $arg->{optional} ? "$type | None" : $type;
}

sub result_annotation {
    my ( $call, $is_raw ) = @_;
    my ( $form, $kind )   = @{ $call->{gives} }{qw(form kind)};
    my $outs = @{ $call->{args} } - inputs_of($call);
    return $outs == 1 ? 'Array' : 'tuple[' . join( ', ', ('Array') x $outs ) . ']' if $outs;
    return $is_raw    ? 'OpenScope' : 'Scope'                                      if $form eq 'scope';
    return $is_raw || $form eq 'enum' ? 'int' : 'DType' if $form =~ /\A(?:dtype|enum)\z/x;
    return $kind ? $CLASSES{$kind} // 'Handle' : $ANNOTATIONS{$form};
}

sub stub {
    my ($call) = @_;
    my @parameters = map { safe_name( $_->{name} ) . ': ' . annotation( $_, 1 ) } inputs_of($call);
    return "def $call->{op}(" . join( ', ', @parameters, @parameters ? q{/} : () ) . ') -> ' . result_annotation( $call, 1 ) . ": ...\n";
}

sub docstring {
    my ( $text, $names ) = @_;
    local $Text::Wrap::columns  = 86;    ## no critic (ProhibitPackageVars)
    local $Text::Wrap::unexpand = 0;     ## no critic (ProhibitPackageVars)
    $text =~ s/\boptrace_(\w+)/$names->{$1} \/\/ $1/gex;
    $text =~ s/\b(?:NULL|null)\b/None/gx;
    $text =~ s/,[ ]or(?:[ ]give)?[ ]\S+[ ]after[ ]an[ ]error//gx;
    $text =~ s/[ ]The[ ]answer[ ]is[ ]\S+[ ]after[ ]an[ ]error[.]//gx;
    $text =~ s/(["\\])/\\$1/gx;
    return wrap( q{    """}, q{    }, $text ) . qq{\n    """\n};
}

sub default_of {
    my ($arg) = @_;
    return 'None' if $arg->{optional};
    return $arg->{name} eq 'enabled' ? 'True' : 'False' if $arg->{form} eq 'bool';
    return;
}

sub passed {
    my ($arg) = @_;
    my $name = safe_name( $arg->{name} );
    return "_to_dtype($name).value" if $arg->{form} eq 'dtype';
    return "_enums.value_of($name, _enums.\U$arg->{kind}\E)" if $arg->{form} eq 'enum';
    return $name;
}

sub function {
    my ( $call, $names ) = @_;
    my ( $has_defaults, @parameters ) = 1;
    for my $arg ( reverse inputs_of($call) ) {
        my $default = default_of($arg);
        $has_defaults &&= defined $default;
        unshift @parameters, safe_name( $arg->{name} ) . ': ' . annotation($arg) . ( $has_defaults ? " = $default" : q{} );
    }
    my @values = map { passed($_) } inputs_of($call);
    my $form   = $call->{gives}{form};
    my $body   = $form eq 'scope' ? 'Scope(' . join( ', ', "_core.$call->{op}", @values ) . ')' : "_core.$call->{op}(" . join( ', ', @values ) . ')';
    $body = "DType($body)" if $form eq 'dtype';
    my $result = result_annotation($call);
    return "\n\ndef $names->{$call->{op}}(" . join( ', ', @parameters ) . ") -> $result:\n"
      . docstring( description_of($call), $names )
      . ( $result eq 'None' ? "    $body\n" : "    return $body\n" );
}

# At the top of the package, a reduction follows the array API standard.
sub reduction {
    my ( $call, $names ) = @_;
    my $text = description_of($call) . ' axis may be a tuple, or None for all. The axes go, unless keepdims is set.';
    return "\n\ndef $call->{op}(x: ArrayLike, /, axis: Axes = None, *, keepdims: builtins.bool = False) -> Array:\n"
      . docstring( $text, $names )
      . "    return reduce(_core.$call->{op}, x, axis, keepdims)\n";
}

sub enums {
    my ($table) = @_;
    my %names   = map { $_->{dtype} => $_->{dlpack} . ( $_->{kind} eq 'bool' ? q{} : 8 * $_->{bytes} ) } @{ $table->{dtypes} };
    my $members = join q{}, map { "    $names{$table->{dtypes}[$_]{dtype}} = $_\n" } keys @{ $table->{dtypes} };
    my $rows    = join q{}, map { sprintf qq{    ("%s", "%s", %d, %s, %d),\n}, @{$_}{qw(dtype kind bytes)}, @{ $_->{npy} } ? 'True' : 'False', $_->{exponent_bits} // 0 } @{ $table->{dtypes} };
    my $others  = q{};
    for my $name ( grep { !/\A(?:dtype|status)\z/x } sort keys %{ $table->{enums} } ) {
        my $enum = $table->{enums}{$name};
        $others .= class_name($name) . ' = Literal[' . join( ', ', map { qq{"$_->{word}"} } @{$enum} ) . "]\n";
        $others .= uc($name) . ' = {' . join( ', ', map { qq{"$_->{word}": $_->{value}} } @{$enum} ) . "}\n";
    }
    return { DTYPES => $members, ROWS => $rows, ENUMS => $others, names => [ sort values %names ] };
}

sub filled {
    my ( $path, $parts ) = @_;
    return $BANNER . slurp($path) =~ s/^[ ]*\@([A-Z]+)\@\n/$parts->{$1}/gmxr;
}

sub all_of { my (@names) = @_; return "__all__ = [\n" . join( q{}, map { qq{    "$_",\n} } sort @names ) . "]\n"; }

sub files {
    my ( $table, $folder ) = @_;
    my @calls = grep { !$IS_NEEDLESS{ $_->{op} } && !$_->{frees} && $_->{op} !~ /\Akeep/x } @{ $table->{calls} };
    @calls = grep { !grep { $_->{form} eq 'scope' } @{ $_->{args} } } @calls;
    my @public = grep { $_->{op} ne 'set_error' && $_->{kind} ne 'formula' } @calls;
    my %is_op  = map  { $_->{op} => 1 } @public;
    my %names  = map  { $_       => ( /\Aenter_(\w+)/x && !$is_op{$1} ? safe_name($1) : safe_name($_) ) } keys %is_op;

    opendir my $modules, "$folder/optrace" or die "$folder/optrace: error: $!\n";
    my @lists    = map { slurp("$folder/optrace/$_") =~ /^__all__[ ]=[ ]\[(.*?)\]/msx } grep { /\A_\w+[.]py\z/x } readdir $modules;
    my %is_taken = map { $_ => 1 } map { /(\w+)/gx } @lists;
    my @free     = grep { !$is_taken{ $names{ $_->{op} } } } @public;
    my %is_used  = map { $_->{kind} => 1 } grep { $_->{form} eq 'enum' } map { @{ $_->{args} } } @public;
    my $enums    = enums($table);
    my %parts    = (
        %{$enums},
        STUBS     => join( q{}, map { stub($_) } grep { !$_->{of} } @calls ),
        FUNCTIONS => all_of( values %names ) . join( q{}, map { function( $_, \%names ) } @public ),
        ALIASES   => join( q{}, map { '    ' . class_name($_) . ",\n" } sort keys %is_used ),
        IMPORTS   => join( q{}, map { "    $names{$_->{op}},\n" } grep { $_->{kind} ne 'reduction' } @free ),
        EXPORTS   => join( q{},
            all_of( @{ $enums->{names} }, map { $names{ $_->{op} } } @free ),
            ( map { "$_ = DType.$_\n" } @{ $enums->{names} } ),
            map { reduction( $_, \%names ) } grep { $_->{kind} eq 'reduction' } @free ),
    );
    return 'table.c' => c_table( \@calls, $table->{handles} ),
      map { ( "optrace/$_" => filled( "$folder/templates/$_.in", \%parts ) ) } qw(_core.pyi _enums.py _exported.py ops.py);
}

1;
