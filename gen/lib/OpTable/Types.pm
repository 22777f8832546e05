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

# An argument's type is one of these, with a C type as its value:
#   value     passed as it is
#   pointer   the address of one object, which the call reads or keeps
#   out       the address of one object, which the call writes
#   string    text that ends in a zero
#   list      an array, whose length is the int parameter before it, named by `length`
#   buffer    memory, whose size is the parameter `bytes` after it
#   callback  a function; with `user`, a parameter of that name follows and is passed back to it
# `written` marks a list or a buffer that the call fills. `may_be_optional` lets a stanza say that it
# may be null. `handle` is the object that the wrapper resolves it to, and `check` a condition that
# sets the error when it fails. NAME stands for the argument's name.
my $NOT_NULL     = 'ot_check_pointer(NAME, "NAME")';
my $HAS_FUNCTION = '(NAME || ot_check_pointer(NULL, "NAME"))';
my $HAS_BYTES    = "(bytes == 0 || $NOT_NULL)";
my %ARGUMENTS    = (
    ( map { $_ => { value => $_ } } qw(int bool double), keys %NATIVE_STRUCTS ),
    ( map { $_ => { value => "optrace_$_" } } qw(scope expr formula_style) ),
    ( map { $_ => { value => "optrace_$_", check  => "ot_check_$_(NAME)" } } qw(dtype access race_policy) ),
    ( map { $_ => { value => "optrace_$_", handle => $_ } } qw(event function safetensors) ),
    ( map { $_ => { value => "optrace_$_", handle => $_, may_be_optional => 1 } } qw(tensor stream) ),
    user_kernel => { value => 'optrace_kernel', handle => 'kernel' },
    sym         => { value => 'optrace_sym',    check  => 'ot_check_sym(NAME, "NAME")' },
    int64       => { value => 'int64_t' },
    byte_count  => { value => 'size_t' },

    ( map { $_ => { pointer => 'const void' } } qw(pointer call_site) ),
    address          => { pointer => 'void' },
    expr_call        => { pointer => 'const optrace_expr_call' },
    dlpack           => { pointer => 'DLManagedTensor',                 check => $NOT_NULL },
    dlpack_versioned => { pointer => 'struct DLManagedTensorVersioned', check => $NOT_NULL },
    tensor_out       => { out     => 'optrace_tensor', check => $NOT_NULL },
    offset_out       => { out     => 'size_t' },
    string           => { string  => 'const char', check => $NOT_NULL, may_be_optional => 1 },

    shape   => { list => 'int64_t',      length => 'rank', check => 'ot_check_list(rank, NAME, "NAME")' },
    axes    => { list => 'int',          length => 'count', check => 'ot_check_list(count, NAME, "NAME")' },
    syms    => { list => 'optrace_sym',  length => 'rank', check => 'ot_check_syms(rank, NAME, "NAME")' },
    exprs   => { list => 'optrace_expr', length => 'rank' },
    tensors => {
        list            => 'optrace_tensor',
        length          => 'count',
        check           => 'ot_check_tensors(count, NAME, "NAME")',
        may_be_optional => 1,
    },
    names       => { list => 'char *const' },    # as long as the list before it
    tensors_in  => { list => 'optrace_tensor', length => 'inputs' },
    tensors_out => { list => 'optrace_tensor', length => 'outputs', written => 1 },
    ( map { $_ => { list => 'optrace_tensor', length => 'NAME_count' } } qw(views_in views_out) ),

    bytes_in  => { buffer => 'void', check   => $HAS_BYTES },
    bytes_out => { buffer => 'void', check   => $HAS_BYTES, written => 1 },
    text_out  => { buffer => 'char', written => 1 },

    body           => { callback => 'optrace_body',            check           => $HAS_FUNCTION },
    formula        => { callback => 'optrace_formula',         may_be_optional => 1 },
    callback       => { callback => 'optrace_launch_callback', user            => 1, check => $HAS_FUNCTION },
    expr_handler   => { callback => 'optrace_expr_handler',    user            => 1, check => $HAS_FUNCTION },
    state_callback => { callback => 'optrace_state_callback',  user            => 1 },
    race_handler   => { callback => 'optrace_race_handler',    user            => 1 },

    # The implementation checks these, since it has results to make null when one is bad. The lengths
    # of the lists are other arguments, or the function's own.
    branch     => { callback => 'optrace_body' },
    predicate  => { value    => 'optrace_tensor' },
    unchecked_tensor => { value => 'optrace_tensor' },
    gradients_out    => { list  => 'optrace_tensor', written => 1 },
    mapped_axes      => { list  => 'int' },
    positions        => { list  => 'int', length => 'count' },
    values_in  => { list     => 'optrace_value' },
    values_out => { list     => 'optrace_value', written => 1 },
);

# failed: what a call gives when an error stops it.
my %RESULTS = (
    ( map { $_ => { c => "optrace_$_ ", handle => 1, failed => "(optrace_$_){0}" } } qw(tensor stream event scope) ),
    ( map { $_ => { c => "optrace_$_ ", failed => "(optrace_$_){0}" } } qw(sym function expr safetensors) ),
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

# Gives the argument's parameters, in order, for any language to declare: { name, type, role }. The
# role is one of the forms above, or `length` or `user`.
sub parts {
    my ($arg)  = @_;
    my $type   = $ARGUMENTS{ $arg->{type} };
    my ($form) = grep { $type->{$_} } qw(value pointer out string list buffer callback);
    my @parts  = { name => $arg->{name}, type => $type->{$form}, role => $form, written => $type->{written} };
    unshift @parts, { name => $type->{length} =~ s/NAME/$arg->{name}/xr, type => 'int', role => 'length' } if $type->{length};
    push @parts, { name => 'bytes', type => 'size_t', role => 'length' } if $form eq 'buffer';
    push @parts, { name => 'user',  type => 'void',   role => 'user' }   if $type->{user};
    return @parts;
}

sub in_c {
    my ($part) = @_;
    my $is_read = $part->{role} =~ /\A(?:list|buffer)\z/x && !$part->{written};
    return ( $is_read ? 'const ' : q{} ) . "$part->{type} " . ( $part->{role} =~ /\A(?:value|length)\z/x ? q{} : q{*} ) . $part->{name};
}

sub parameters {
    my ($arg) = @_;
    return map { in_c($_) } parts($arg);
}

sub parameter_names {
    my ($arg) = @_;
    return map { $_->{name} } parts($arg);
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
