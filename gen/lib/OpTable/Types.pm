package OpTable::Types;

# The argument and result types that a stanza may name, and their C spelling.
use 5.014;
use warnings;

use Exporter       qw(import);
use File::Basename qw(basename);
our @EXPORT_OK = qw(argument_type result_type parameters parameter_names function_name prototype_of folded_declaration description_of header_of section_of);

# Other libraries' handles. Each points to a struct, so the library needs no header of theirs.
my %NATIVE_STRUCTS = (
    ( map { $_ => "_$_" } qw(cl_command_queue cl_context cl_device_id cl_event cl_mem) ),
    CUcontext => 'CUctx_st',
    CUevent   => 'CUevent_st',
    CUstream  => 'CUstream_st',
);

sub native_typedefs {
    return "typedef struct DLManagedTensor DLManagedTensor;\n", "struct DLManagedTensorVersioned;\n",
      map { "typedef struct $NATIVE_STRUCTS{$_} *$_;\n" } sort keys %NATIVE_STRUCTS;
}

# c: its parameters, with NAME for the argument's name. handle: the object that it resolves to.
# check: a condition that sets the error when it fails.
my %ARGUMENTS = (
    tensor => { c => ['optrace_tensor NAME'], handle => 'tensor' },
    stream => { c => ['optrace_stream NAME'], handle => 'stream', may_be_optional => 1 },
    event  => { c => ['optrace_event NAME'],  handle => 'event' },
    scope  => { c => ['optrace_scope NAME'] },
    int    => { c => ['int NAME'] },
    bool   => { c => ['bool NAME'] },
    int64  => { c => ['int64_t NAME'] },
    double => { c => ['double NAME'] },
    dtype  => { c => ['optrace_dtype NAME'], check => 'ot_check_dtype(NAME)' },
    shape  => { c => [ 'int rank', 'const int64_t *NAME' ], check => 'ot_check_list(rank, NAME, "NAME")' },
    axes   => { c => [ 'int rank', 'const int *NAME' ],     check => 'ot_check_list(rank, NAME, "NAME")' },
    tensors => {
        c               => [ 'int count', 'const optrace_tensor *NAME' ],
        check           => 'ot_check_tensors(count, NAME, "NAME")',
        may_be_optional => 1,
    },
    string => {
        c               => ['const char *NAME'],
        check           => 'ot_check_pointer(NAME, "NAME")',
        may_be_optional => 1,
    },
    bytes_in => {
        c     => [ 'const void *NAME', 'size_t bytes' ],
        check => '(bytes == 0 || ot_check_pointer(NAME, "NAME"))',
    },
    bytes_out => {
        c     => [ 'void *NAME', 'size_t bytes' ],
        check => '(bytes == 0 || ot_check_pointer(NAME, "NAME"))',
    },
    sym      => { c => ['optrace_sym NAME'], check => 'ot_check_sym(NAME, "NAME")' },
    syms     => { c => [ 'int rank', 'const optrace_sym *NAME' ], check => 'ot_check_syms(rank, NAME, "NAME")' },
    function => { c => ['optrace_function NAME'], handle => 'function' },
    body     => { c => ['optrace_body *NAME'],    check  => '(NAME || ot_check_pointer(NULL, "NAME"))' },

    # The implementation checks these, since it has results to make null when one is bad.
    branch     => { c => ['optrace_body *NAME'] },
    predicate  => { c => ['optrace_tensor NAME'] },
    values_in  => { c => ['const optrace_value *NAME'] },
    values_out => { c => ['optrace_value *NAME'] },
    pointer    => { c => ['const void *NAME'] },
    byte_count => { c => ['size_t NAME'] },

    ( map { $_ => { c => ["$_ NAME"] } } keys %NATIVE_STRUCTS ),
    dlpack     => { c => ['DLManagedTensor *NAME'], check => 'ot_check_pointer(NAME, "NAME")' },
    address    => { c => ['void *NAME'] },
    offset_out => { c => ['size_t *NAME'] },
    access     => { c => ['optrace_access NAME'], check => 'ot_check_access(NAME)' },

    dlpack_versioned => { c => ['struct DLManagedTensorVersioned *NAME'], check => 'ot_check_pointer(NAME, "NAME")' },

    expr          => { c => ['optrace_expr NAME'] },
    exprs         => { c => [ 'int rank', 'const optrace_expr *NAME' ] },
    expr_call     => { c => ['const optrace_expr_call *NAME'] },
    expr_handler  => { c => [ 'optrace_expr_handler *NAME', 'void *user' ], check => '(NAME || ot_check_pointer(NULL, "NAME"))' },
    formula       => { c => ['optrace_formula *NAME'], may_be_optional => 1 },
    formula_style => { c => ['optrace_formula_style NAME'] },
    tensors_in    => { c => [ 'int inputs', 'const optrace_tensor *NAME' ] },
    tensors_out   => { c => [ 'int outputs', 'optrace_tensor *NAME' ] },
    text_out      => { c => [ 'char *NAME', 'size_t bytes' ] },

    user_kernel => { c => ['optrace_kernel NAME'], handle => 'kernel' },
    callback    => { c => [ 'optrace_launch_callback *NAME', 'void *user' ], check => '(NAME || ot_check_pointer(NULL, "NAME"))' },
    call_site   => { c => ['const void *NAME'] },
    ( map { $_ => { c => [ 'int NAME_count', 'const optrace_tensor *NAME' ] } } qw(views_in views_out) ),

    state_callback => { c => [ 'optrace_state_callback *NAME', 'void *user' ] },
    race_policy  => { c => ['optrace_race_policy NAME'], check => 'ot_check_race_policy(NAME)' },
    race_handler => { c => [ 'optrace_race_handler *NAME', 'void *user' ] },
);

# failed: what a call gives when an error stops it.
my %RESULTS = (
    ( map { $_ => { c => "optrace_$_ ", handle => 1, failed => "(optrace_$_){0}" } } qw(tensor stream event scope) ),
    ( map { $_ => { c => "optrace_$_ ", failed => "(optrace_$_){0}" } } qw(sym function expr) ),
    ( map { $_ => { c => "$_ ", failed => 'NULL' } } keys %NATIVE_STRUCTS ),
    dlpack_versioned => { c => 'struct DLManagedTensorVersioned *', failed => 'NULL' },

    user_kernel => { c => 'optrace_kernel ',             failed => '(optrace_kernel){0}' },
    dlpack      => { c => 'DLManagedTensor *',           failed => 'NULL' },
    address     => { c => 'void *',                      failed => 'NULL' },
    explanation => { c => 'const optrace_explanation *', failed => 'NULL' },
    status     => { c => 'optrace_status ',            failed => 'ot_call.status' },
    void       => { c => 'void ',                      failed => q{} },
    bool       => { c => 'bool ',                      failed => 'false' },
    done       => { c => 'bool ',                      failed => 'true' },
    int        => { c => 'int ',                       failed => '-1' },
    int64      => { c => 'int64_t ',                   failed => '-1' },
    double     => { c => 'double ',                    failed => 'NAN' },
    dtype      => { c => 'optrace_dtype ',             failed => 'OPTRACE_F32' },
    string     => { c => 'const char *',               failed => 'NULL' },
    diagnostic => { c => 'const optrace_diagnostic *', failed => 'NULL' },
);

sub argument_type { my ($name) = @_; return $ARGUMENTS{$name}; }
sub result_type   { my ($name) = @_; return $RESULTS{$name}; }

sub all_names {
    my %names = ( %ARGUMENTS, %RESULTS );
    my @names = sort keys %names;
    return @names;
}

sub parameters {
    my ($arg) = @_;
    return map { s/NAME/$arg->{name}/xr } @{ $ARGUMENTS{ $arg->{type} }{c} };
}

sub parameter_names {
    my ($arg) = @_;
    return map { /(\w+)\z/x } parameters($arg);
}

sub function_name {
    my ($op) = @_;
    return ( $op->{exported} ? 'optrace_' : 'ot_' ) . $op->{op};
}

sub description_of {
    my ($op) = @_;
    my $takes_null = grep { $_->{type} eq 'stream' && $_->{optional} } @{ $op->{args} };
    return join q{ }, ucfirst "$op->{summary}.", $op->{doc} // (), $takes_null ? 'A null stream is the current one.' : ();
}

sub header_of {
    my ($op) = @_;
    return $op->{header} ? "optrace_$op->{header}.h" : 'optrace.h';
}

sub section_of {
    my ($op) = @_;
    return ucfirst( basename( $op->{file}, '.ops' ) =~ tr/_/ /r ) . ' ops';
}

sub prototype_of {
    my ($op) = @_;
    my $list = join ', ', map { parameters($_) } @{ $op->{args} };
    return $RESULTS{ $op->{returns} }{c} . function_name($op) . '(' . ( $list || 'void' ) . ')';
}

# A line that would pass the width breaks before a parameter. It goes on under the first one, if
# there is room for the longest.
sub folded_declaration {
    my ( $declaration, $width ) = @_;
    my ( $head, @parameters ) = split /(?<=[(])|(?<=,)[ ]/x, $declaration;
    my $indent = ( grep { length("$head$_") > $width } @parameters ) ? 4 : length $head;
    my @lines  = $head;
    for my $parameter (@parameters) {
        my $longer = $lines[-1] eq $head ? "$head$parameter" : "$lines[-1] $parameter";
        if ( length $longer > $width ) { push @lines, q{ } x $indent . $parameter }
        else                           { $lines[-1] = $longer }
    }
    return join "\n", @lines;
}

1;
