! Arrays of each kind and section, strings, errors, compiled functions and formulas. It is preprocessed.
module bodies
  use, intrinsic :: iso_c_binding
  use optrace
  implicit none
  integer :: faulty_line
contains
  subroutine scaled(inputs, outputs, config) bind(c)
    type(optrace_tensor), intent(in) :: inputs(*)
    type(optrace_tensor), intent(inout) :: outputs(*)
    type(c_ptr), value :: config
    real, pointer :: factor
    call c_f_pointer(config, factor)
    outputs(1) = factor * inputs(1) + inputs(2)
  end subroutine

  subroutine is_large(inputs, outputs, config) bind(c)
    type(optrace_tensor), intent(in) :: inputs(*)
    type(optrace_tensor), intent(inout) :: outputs(*)
    type(c_ptr), value :: config
    outputs(1) = inputs(1) > 1.0
  end subroutine

  subroutine halved(inputs, outputs, config) bind(c)
    type(optrace_tensor), intent(in) :: inputs(*)
    type(optrace_tensor), intent(inout) :: outputs(*)
    type(c_ptr), value :: config
    outputs(1) = 0.5 * inputs(1)
  end subroutine

  subroutine doubled(inputs, outputs, config) bind(c)
    type(optrace_tensor), intent(in) :: inputs(*)
    type(optrace_tensor), intent(inout) :: outputs(*)
    type(c_ptr), value :: config
    outputs(1) = 2.0 * inputs(1)
  end subroutine

  subroutine stencil(inputs, outputs, config) bind(c)
    type(optrace_expr), intent(in) :: inputs(*)
    type(optrace_expr), intent(inout) :: outputs(*)
    type(c_ptr), value :: config
    type(optrace_expr) :: i, j
    i = optrace_expr_index(1)
    j = optrace_expr_index(2)
    outputs(1) = 2.0 * sqrt(inputs(1)) + optrace_expr_load_shifted(inputs(1), [1, 0], -1) + merge(i / 2, sign(j, -1), i > j) &
                 + optrace_expr_load(inputs(1), [size(inputs(1), 1) + 1 - i, j]) + nint(inputs(1) / 2)
  end subroutine

  subroutine larger(inputs, outputs, config) bind(c)
    type(optrace_expr), intent(in) :: inputs(*)
    type(optrace_expr), intent(inout) :: outputs(*)
    type(c_ptr), value :: config
    outputs(1) = max(inputs(1), inputs(2))
  end subroutine

  subroutine faulty(inputs, outputs, config) bind(c)
    type(optrace_expr), intent(in) :: inputs(*)
    type(optrace_expr), intent(inout) :: outputs(*)
    type(c_ptr), value :: config
    faulty_line = __LINE__ + 1
    outputs(1) = not(inputs(1))
  end subroutine
end module

program calls
  use optrace
  use support
  use bodies
  implicit none
  real :: a(4, 5, 6), back(4, 5, 6), scalar
  integer :: k
  type(optrace_scope) :: arena
  type(optrace_tensor) :: x, y

  a = reshape([(real(k), k=1, size(a))], shape(a))
  arena = optrace_enter_arena()
  call test_sections()
  call test_kinds()
  call test_errors()
  call test_races()
  call test_functions()
  call test_transforms()
  call test_control()
  call test_formulas()
  call optrace_exit(arena)
  call optrace_device_synchronize()
  call optrace_empty_cache()
  call ok(optrace_counter('held_bytes   ') == 0, 'no memory is left, and a string may be padded')
  call done()

contains

  function place(line) result(text)
    integer, intent(in) :: line
    character(:), allocatable :: text
    character(20) :: digits
    write (digits, '(i0)') line
#ifdef HAVE_LIBDW
    text = 'calls.f90:' // trim(digits)
#else
    text = 'calls+0x'
#endif
  end function

  subroutine test_sections()
    type point
      integer :: tag
      real :: height
    end type
    type(point), target :: points(3)
    real, pointer :: heights(:)
    real :: deep(2, 1, 2, 1, 2, 1, 2, 3), deep_back(2, 1, 2, 1, 2, 1, 2, 3), nothing(3, 0)
    integer(8) :: launches

    launches = optrace_counter('kernel_launches')
    x = optrace_from_array(a)
    call optrace_to_array(x, back)
    call ok(all(back == a) .and. all(shape(x) == shape(a)), 'an array goes in and out')
    call ok(optrace_stride(x, 1) == 1 .and. optrace_stride(x, 3) == 20, 'it is column-major')

    back = 0
    call optrace_to_array(optrace_from_array(a(4:1:-2, 2:4, ::2)), back(2:3, 5:3:-1, 4:))
    call ok(all(back(2:3, 5:3:-1, 4:) == a(4:1:-2, 2:4, ::2)) .and. count(back /= 0) == 18, 'so does a section')
    call ok(optrace_counter('kernel_launches') == launches, 'neither takes a kernel')

    deep = reshape(a, shape(deep))
    call optrace_to_array(optrace_from_array(deep), deep_back)
    call optrace_to_array(optrace_from_array(a(2, 1, 1)), scalar)
    call optrace_to_array(optrace_from_array(nothing), nothing)
    call ok(all(deep_back == deep) .and. scalar == 2, 'the ranks go from 0 to 8')

    points = [point(1, 1.5), point(2, 2.5), point(3, 3.5)]
    heights => points%height
    call optrace_to_array(optrace_from_array(heights), back(1:3, 1, 1))
    call ok(all(back(1:3, 1, 1) == [1.5, 2.5, 3.5]), 'a component of an array of structures')
  end subroutine

  subroutine test_kinds()
    integer, parameter :: values(3) = [-100, 0, 7], widest = selected_real_kind(30)
    integer(1) :: bytes(3)
    integer(2) :: shorts(3)
    integer(8) :: longs(3)
    integer(16) :: huge_ones(3)
    real(8) :: doubles(3)
    real(widest) :: quads(3)
    logical :: truths(3)

    call optrace_to_array(optrace_from_array(int(values, 1)), bytes)
    call optrace_to_array(optrace_from_array(int(values, 2)), shorts)
    call optrace_to_array(optrace_from_array(values * 2_8**50 + 1), longs)
    call optrace_to_array(optrace_from_array(int(values, 16)), huge_ones)
    call ok(all(bytes == values .and. shorts == values .and. longs == values * 2_8**50 + 1 .and. huge_ones == values), &
            'each kind of integer')
    call optrace_to_array(optrace_from_array(values / 3d0), doubles)
    call optrace_to_array(optrace_from_array(real(values, widest)), quads)
    call ok(all(doubles == values / 3d0 .and. quads == values), 'each kind of real')
    call optrace_to_array(optrace_from_array(values < 0), truths)
    call ok(all(truths .eqv. values < 0), 'logicals')
    call optrace_to_array(optrace_from_array(values), doubles)
    call ok(all(doubles == values), 'a tensor is converted to the type of the array')
    y = optrace_from_array([2_16**70])
    call fails('bad_argument', '64 bits', 'an integer that does not fit is refused')
    y = optrace_from_array([(1.0, 2.0)])
    call fails('bad_dtype', 'optrace_from_array', 'and so is a complex array')
  end subroutine

  subroutine test_errors()
    y = x + optrace_from_array(a(:, :2, 1))
    call fails('shape_mismatch', place(__LINE__ - 1), 'an error names its line')
    y = optrace_add(x, a(:, :2, 1))
    call fails('shape_mismatch', '(4, 5, 6) and (4, 2)', 'and gives shapes in our order')
    y = optrace_sum(x, 4)
    call fails('bad_axis', 'axis 4 is not between 1 and 3', 'and the axis that we gave')
    y = optrace_select(x, 3, 7)
    call fails('bad_range', 'index 7 is outside axis 3 of the shape (4, 5, 6)', 'and the index')
    y = sum(x, 0)
    call fails('bad_axis', place(__LINE__ - 1), 'there is no axis 0')
    y = optrace_select(x, 1, 0)
    call fails('bad_range', 'from 1', 'and no index 0')
    back = 0
    call optrace_to_array(optrace_from_array(a(:, :, 1)), back(1, :4, :5))
    call optrace_to_array(optrace_from_array(a(:, :, 1)), back(2, :5, :4))
    call fails('shape_mismatch', '(4, 5), but the array (5, 4)', 'an array of another shape is refused')
    call ok(all(back(2, :, :) == 0), 'and left alone')
    y = optrace_exp('text')
    call fails('bad_argument', 'optrace_exp', 'an operand of another type is refused')
    y = optrace_exp(optrace_current_stream())
    call fails('wrong_handle_kind', 'optrace_exp', 'and so is another handle')
    call ok(optrace_message() == '' .and. index(optrace_device_of(x), ':') > 0, 'strings come back')
  end subroutine

  subroutine test_races()
    type(optrace_scope) :: policy, on_side
    call optrace_device_synchronize()
    on_side = optrace_enter_stream(optrace_new_stream())
    y = 2.0 * x
    call optrace_exit(on_side)
    policy = optrace_enter_race_policy(OPTRACE_RACES_ERROR)
    call optrace_to_array(y, back)
    call optrace_exit(policy)
    call fails('race', place(__LINE__ - 5), 'a race names the line of the earlier call')
    call optrace_wait_stream(waited_on=optrace_current_stream())
  end subroutine

  subroutine test_functions()
    type(optrace_function) :: f
    type(optrace_tensor) :: results(2)
    f = optrace_compile('scaled', scaled, 2, 1)
    call optrace_set_skip_body(f, .true.)
    do k = 1, 3
      call optrace_call(f, [x, x], results(:1), config=real(k))
    end do
    call optrace_to_array(results(1), back)
    call ok(all(back == 4 * a), 'a compiled function, whose config is guarded')
    call optrace_call(f, [x, x], results)
    call fails('bad_argument', '2 inputs and 1 outputs', 'its lists must be of its lengths')
    call optrace_free_function(f)
  end subroutine

  subroutine test_transforms()
    type(optrace_function) :: f, mapped
    type(optrace_tensor) :: results(1)
    type(optrace_scope) :: trace, tape
    trace = optrace_enter_trace()
    tape = optrace_enter_grad([x])
    call optrace_backward(sum(x * x), results)
    call optrace_exit(tape)
    call expect('a gradient', results(1), 2 * a)
    f = optrace_compile('scaled', scaled, 2, 1)
    mapped = optrace_vmap(f, [2, OPTRACE_NOT_MAPPED])
    call optrace_call(mapped, [optrace_select(x, 3, 1), optrace_from_array(a(:, 1, 2))], results, 3.0)
    call expect('a batch', results(1), 3 * a(:, :, 1) + spread(a(:, 1, 2), 2, 5))
    call compare(trace)
    call optrace_free_function(mapped)
    call optrace_free_function(f)
  end subroutine

  subroutine test_control()
    type(optrace_tensor) :: values(1), results(1)
    values = optrace_from_array([12.0])
    call optrace_while(is_large, halved, values)
    call optrace_cond(values(1) > 1.0, halved, doubled, values, results)
    call optrace_to_array(results(1), scalar)
    call ok(scalar == 1.5, 'a loop and a branch')
    call optrace_cond(x, halved, doubled, values, results)
    call fails('shape_mismatch', place(__LINE__ - 1), 'a predicate has one element')
  end subroutine

  subroutine test_formulas()
    type(optrace_tensor) :: plane(1), results(1)
    type(optrace_scope) :: trace
    real :: b(4, 5)
    integer :: i, j
    b = a(:, :, 1)
    plane = optrace_from_array(b)
    trace = optrace_enter_trace()
    call optrace_pointwise(stencil, plane, results)
    call expect('a formula', results(1), 2 * sqrt(b) + eoshift(b, 1, -1.0) + b(4:1:-1, :) + nint(b / 2) &
                + reshape([((merge(i / 2, -j, i > j), i=1, 4), j=1, 5)], [4, 5]))
    call optrace_reduce(larger, 2, plane, results)
    call expect('a reduction', results(1), b(:, 5:))
    call optrace_scan(larger, 1, [-plane(1)], results)
    call expect('a scan', results(1), spread(-b(1, :), 1, 4))
    call compare(trace)
    call optrace_pointwise(faulty, plane, results)
    call fails('bad_dtype', place(faulty_line), 'an error names its line in the formula')
  end subroutine
end program
