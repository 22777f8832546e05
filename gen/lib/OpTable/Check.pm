package OpTable::Check;

# Checks stanzas, and turns them into ops. The first fault dies with its file and line.
#
# The keys of a stanza; %CHOICES below lists the values that some of them take.
#
#   op, args, returns  The signature, in the types of Types.pm. A ? after a type lets it be null. An op
#                      with several results returns a status, and ends in a tensor_out for each.
#   class              How the passes and schedules treat the op.
#   kind               How its function is made. A composite is C that makes public calls, and the other
#                      kinds are C on checked objects: ot_op_NAME, in lib/api/. A view has such a function
#                      and no kind. An op with a kernel or a combine has neither.
#   rule               The dtype rule; see apply_rule in lib/api/apply.c.
#   kernel             A pointwise op's formula: "name = expression; ... expression", with C's operators and
#                      the functions of gen/primitives.def. kernel_int and kernel_bool serve those dtypes.
#   element, combine   A reduction's or scan's formulas, for each element and for two partial results. They
#                      stand apart because the schedule chooses the order of combining.
#   identity           What a reduction starts from.
#   extreme            Under the rule position, the reduction that gives the value at that position.
#   derivative         Each tensor argument's gradient; see Derivative.pm. The value is summed or expanded to
#                      the argument's shape. 0 is no gradient, and an argument that is left out is an error if
#                      one reaches it. none marks an op without a derivative, and composed a primitive that is
#                      made of public calls.
#   batching           The rule for optrace_vmap, in lib/transform/batch.c. Pointwise ops and classes with an
#                      axis have a default, and a composite without one is batched call by call.
#   bad_index          What a gather does with an index out of range.
#   writes, frees      The argument that is written or freed. Other tensors are read.
#   shape_only         A tensor argument whose elements are not read.
#   any_device         A tensor argument, or a list, that need not be on the device of the others.
#   order              What the op does to stream order.
#   result             unwritten if making the result is no access, and borrowed if it is no new handle.
#   when_failed        runs, if the op works while an error is set.
#   header             Declares the op in optrace_NAME.h, which has a template in include/.
#   in_function        For a body's script: ignored leaves the op out, repeated has an effect outside the plan
#                      and so allows no shortcut, and breaks makes the body run every time.
#   twin               "name(arguments) since version" adds an op that takes optrace_sym for those numbers.
#   text               no keeps the op out of .optrace files; only makes it a statement with no function.
#   export             no, for an op that only composites use.
#   since              The version of its symbol.
#   summary, doc       The header's comment, the docstring and the man page's description.
#   notes              Details for the man page alone. A line with only a dot starts a new paragraph.
#
# An op appears in Python and Fortran unless it takes a callback, a raw pointer or a list with no length.
# Fortran counts from 1, and Emit/Fortran.pm tells from their names which arguments are positions.
use 5.014;
use warnings;

use OpTable::Derivative;
use OpTable::Formula;
use OpTable::Reader qw(fault);
use OpTable::Types  qw(argument_type result_type parameter_names);

my %CHOICES = (
    class    => [qw(pointwise reduction gather product view scan scatter sort search segment attention)],
    kind     => [qw(primitive composite stream scope host size function formula)],
    rule     => [qw(promote number power float compare select logical bits integer accumulate position)],
    identity => [qw(zero one lowest highest)],
    order    => [
        qw(switch parallel record wait wait_stream synchronize_current synchronize_stream
          synchronize_event synchronize_device query_stream query_event)
    ],
    batching    => [qw(elementwise leading axis product indexed)],
    bad_index   => [qw(fails pads)],
    result      => [qw(unwritten borrowed)],
    header      => [qw(opencl cuda dlpack)],
    export      => ['no'],
    text        => [qw(no only)],
    when_failed => ['runs'],
    in_function => [qw(ignored repeated breaks)],
);

# An op of one of these classes needs no kind, and then has that of its class.
my @KIND_CLASSES = qw(pointwise reduction scan view);
my @REQUIRED     = qw(op returns kind since summary);
my %REQUIRED_FOR = (
    pointwise => [qw(args rule kernel)],
    reduction => [qw(args rule combine identity)],
    scan      => [qw(args rule combine)],
);
my %OPTIONAL_FOR = (
    pointwise => [ 'class', variants('kernel') ],
    reduction => [ qw(class extreme), variants('element'), variants('combine') ],
    scan      => [ 'class', variants('element'), variants('combine') ],
    view      => ['class'],
    primitive => [qw(class bad_index writes any_device order result)],
    composite => [qw(shape_only order result)],
    formula   => ['class'],
    stream    => [qw(order frees result when_failed)],
    scope     => [qw(order when_failed)],
    host      => [qw(frees result when_failed)],
    function  => [qw(frees when_failed)],
);
my $COMPUTES       = qr/\A(?:pointwise|reduction|scan|primitive|composite)\z/x;
my $MAX_OPERANDS   = 3;
my $MAX_PARAMETERS = 12;
my $MAX_RESULTS    = 4;

sub choices  { my ($key) = @_; return @{ $CHOICES{$key} }, $key eq 'kind' ? @KIND_CLASSES : (); }
sub variants { my ($key) = @_; return $key, "${key}_int", "${key}_bool"; }

sub check_keys {
    my ($stanza) = @_;
    my $values   = $stanza->{values};
    my @keys     = sort { $stanza->{lines}{$a} <=> $stanza->{lines}{$b} } keys %{$values};
    my %known    = map { $_ => 1 } @REQUIRED, qw(args doc notes twin derivative), keys %CHOICES, map { @{$_} } values %OPTIONAL_FOR;
    for my $key (@keys) {
        $known{$key} or fault( $stanza, $key, "unknown key '$key'" );
        my $choices = $CHOICES{$key} or next;
        next if grep { $_ eq $values->{$key} } @{$choices};
        fault( $stanza, $key, "'$values->{$key}' is no $key; use one of: @{$choices}" );
    }
    $values->{kind} //= $_ for grep { $_ eq ( $values->{class} // q{} ) } @KIND_CLASSES;
    my $kind     = $values->{kind} // q{};
    my @required = ( @REQUIRED, @{ $REQUIRED_FOR{$kind} // [] } );
    exists $values->{$_} or fault( $stanza, $_, "the key '$_' is missing" ) for @required;
    my %allowed = map { $_ => 1 } @required, qw(args doc notes export header text in_function twin), @{ $OPTIONAL_FOR{$kind} // [] };
    @allowed{qw(derivative batching)} = ( 1, 1 ) if $kind =~ $COMPUTES;
    $allowed{$_} or fault( $stanza, $_, "a $kind op takes no '$_'" ) for @keys;
    return;
}

sub parse_arguments {
    my ($stanza) = @_;
    my ( @args, %taken );
    for my $text ( split /\s*,\s*/x, $stanza->{values}{args} // q{} ) {
        my ( $type, $optional, $name ) = $text =~ /\A(\w+)([?]?)\s+([a-z][a-z0-9_]*)\z/x
          or fault( $stanza, 'args', "expected 'type name', not '$text'" );
        argument_type($type) or fault( $stanza, 'args', "unknown type '$type'" );
        fault( $stanza, 'args', "a $type cannot be optional" )
          if $optional && !argument_type($type)->{may_be_optional};
        push @args, { type => $type, name => $name, optional => $optional ne q{} };
        $taken{$_}++ and fault( $stanza, 'args', "two parameters are named '$_'" )
          for parameter_names( $args[-1] );
    }
    fault( $stanza, 'args', "an op takes at most $MAX_PARAMETERS arguments" ) if @args > $MAX_PARAMETERS;
    return \@args;
}

sub check_signature {
    my ( $stanza, $op ) = @_;
    $op->{op}    =~ /\A[a-z][a-z0-9_]*\z/x or fault( $stanza, 'op',    "'$op->{op}' is no lower-case C name" );
    $op->{since} =~ /\A\d+[.]\d+\z/x       or fault( $stanza, 'since', 'expected a version such as 0.1' );
    result_type( $op->{returns} ) or fault( $stanza, 'returns', "unknown type '$op->{returns}'" );
    for my $key ( grep { $op->{$_} } qw(writes any_device frees shape_only) ) {
        next if grep { $_->{name} eq $op->{$key} && argument_type( $_->{type} )->{handle} } @{ $op->{args} };
        next if $key eq 'any_device' && grep { $_->{name} eq $op->{$key} && $_->{type} eq 'tensors' } @{ $op->{args} };
        fault( $stanza, $key, "no handle argument is named '$op->{$key}'" );
    }
    my $outs = join q{}, map { $_->{type} eq 'tensor_out' ? 'o' : q{-} } @{ $op->{args} };
    fault( $stanza, 'args', "a primitive that returns a status may end in 2 to $MAX_RESULTS of tensor_out" )
      if $outs =~ /o/x && ( $outs !~ /\A-*o{2,$MAX_RESULTS}\z/x || "$op->{kind} $op->{returns}" ne 'primitive status' );
    fault( $stanza, 'returns', "a $op->{kind} op returns a tensor" )
      if $op->{kind} =~ /\A(?:pointwise|reduction|scan|composite|view)\z/x && $op->{returns} ne 'tensor';
    return;
}

sub formula_operands {
    my ( $stanza, $op ) = @_;
    my $types = join q{ }, map { $_->{type} . ( $_->{optional} ? q{?} : q{} ) } @{ $op->{args} };
    if ( $op->{kind} ne 'pointwise' ) {
        $types eq 'tensor int' or fault( $stanza, 'args', "a $op->{kind} takes a tensor and an int" );
        fault( $stanza, 'rule', q{the rule 'position' is for reductions} )
          if $op->{kind} eq 'scan' && $op->{rule} eq 'position';
        return qw(a b);
    }
    fault( $stanza, 'args', "a pointwise op takes 1 to $MAX_OPERANDS tensors and nothing else" )
      if $types !~ /\A(?:tensor\s?){1,$MAX_OPERANDS}\z/x;
    fault( $stanza, 'rule', "the rule '$op->{rule}' is for reductions" )
      if $op->{rule} =~ /\A(?:accumulate|position)\z/x;
    return map { $_->{name} } @{ $op->{args} };
}

# Gives the code for each of a key's variants that the stanza has: { any, int, bool }.
sub compile_formulas {
    my ( $stanza, $base, $primitives, @operands ) = @_;
    my ( $values, %code ) = $stanza->{values};
    for my $key ( grep { defined $values->{$_} } variants($base) ) {
        defined $values->{$base} or fault( $stanza, $key, "the key '$base' is missing" );
        my $variant = $key =~ /_(\w+)/x ? $1 : 'any';
        $code{$variant} = eval { OpTable::Formula::compile( $values->{$key}, \@operands, $primitives ) }
          or fault( $stanza, $key, $@ =~ s/\n\z//xr );
    }
    return %code ? \%code : ();
}

# The `element` of a reduction or a scan becomes a pointwise op of the library's own, which is recorded before it.
sub element_of {
    my ( $stanza, $op, $primitives ) = @_;
    my $code = compile_formulas( $stanza, 'element', $primitives, 'a' ) or return;
    return {
        ( map { $_ => $op->{$_} } qw(returns since file) ),
        op    => "$op->{op}_element",
        args  => [ $op->{args}[0] ],
        class => 'pointwise',
        kind  => 'pointwise',
        rule  => 'promote',
        code  => $code,
    };
}

sub check_extreme {
    my ( $stanza, $stanzas ) = @_;
    my $values = $stanza->{values};
    return if $values->{kind} ne 'reduction' || ( $values->{rule} ne 'position' && !$values->{extreme} );
    my $other = $stanzas->{ $values->{extreme} // q{} };
    return if $other && $other->{values}{combine} && $other->{values}{identity} eq $values->{identity};
    return fault( $stanza, 'extreme', q{'extreme' must name an earlier reduction with the same identity} );
}

# The twin takes an optrace_sym wherever the op takes one of the numbers named.
sub twin_of {
    my ( $stanza, $op ) = @_;
    my ( $name, $list, $since ) = $op->{twin} =~ /\A([a-z][a-z0-9_]*)[(]([^)]+)[)][ ]since[ ](\d+[.]\d+)\z/x
      or fault( $stanza, 'twin', q{expected 'name(argument, ...) since version'} );
    my %symbolic = ( int64 => 'sym', double => 'sym', shape => 'syms' );
    my @args     = map { +{ %{$_} } } @{ $op->{args} };
    for my $wanted ( split /\s*,\s*/x, $list ) {
        my ($arg) = grep { $_->{name} eq $wanted && $symbolic{ $_->{type} } } @args;
        $arg or fault( $stanza, 'twin', "no number or shape is named '$wanted'" );
        $arg->{type} = $symbolic{ $arg->{type} };
    }
    my $summary = "do what optrace_$op->{op} does, with sizes that may be symbolic";
    return { %{$op}, op => $name, args => \@args, since => $since, summary => $summary, doc => undef, notes => undef, base => $op };
}

# A composite op has that of its parts unless it says otherwise, and some rules give no floats.
sub check_derivative {
    my ( $stanza, $op, $ops ) = @_;
    my $text = $op->{derivative};
    if ( defined $text && $text !~ /\A(?:none|composed)\z/x ) {
        fault( $stanza, 'derivative', 'only an op that gives or writes one tensor can have formulas' )
          if $op->{returns} ne 'tensor' && !$op->{writes};
        $op->{pull_back} = eval { OpTable::Derivative::compile( $op, $ops ) }
          or fault( $stanza, 'derivative', $@ =~ s/\n\z//xr );
    }
    fault( $stanza, 'derivative', q{a composite op has the derivative of its parts, unless it gives formulas} )
      if $op->{kind} eq 'composite' && defined $text && !$op->{pull_back};
    return if defined $text || $op->{kind} !~ $COMPUTES || $op->{kind} eq 'composite';
    return if ( $op->{rule} // q{} ) =~ /\A(?:compare|logical|bits|integer|position)\z/x;
    my %takes = map { $_->{type} => 1 } @{ $op->{args} };
    return if !$takes{tensor} && !$takes{tensors};
    return if $op->{returns} ne 'tensor' && !$op->{writes} && !$takes{tensor_out};
    return fault( $stanza, 'derivative', q{the key 'derivative' is missing; 'none' marks an op that has none} );
}

sub batching_of_class {
    my ($op) = @_;
    return if !$op->{class} || $op->{kind} !~ $COMPUTES;
    return 'elementwise' if $op->{class} eq 'pointwise';
    return ( grep { $_->{name} eq 'axis' } @{ $op->{args} } ) ? 'axis' : undef;
}

sub check_table {
    my ( $stanzas, $primitives ) = @_;
    my ( @ops, %first, %by_name );
    for my $stanza ( @{$stanzas} ) {
        check_keys($stanza);
        my %op = ( %{ $stanza->{values} }, args => parse_arguments($stanza) );
        $op{exported} = !$op{export};
        check_signature( $stanza, \%op );
        check_extreme( $stanza, \%first );
        $op{file} = $stanza->{file};
        $op{batching} //= batching_of_class( \%op );
        $by_name{ $op{op} } = \%op;
        for my $key ( grep { defined $op{$_} } qw(kernel combine) ) {
            $op{code} = compile_formulas( $stanza, $key, $primitives, formula_operands( $stanza, \%op ) );
        }
        $op{element} = element_of( $stanza, \%op, $primitives );
        for my $new ( \%op, $op{element} // (), $op{twin} ? twin_of( $stanza, \%op ) : () ) {
            my $earlier = $first{ $new->{op} };
            fault( $stanza, 'op', "'$new->{op}' is already defined at $earlier->{file}:$earlier->{line}" ) if $earlier;
            $first{ $new->{op} } = $stanza;
            push @ops, $new;
        }
    }
    check_derivative( $_, $by_name{ $_->{values}{op} }, \%by_name ) for @{$stanzas};
    return @ops;
}

1;
