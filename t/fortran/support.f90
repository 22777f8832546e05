! TAP, and comparisons of tensors with Fortran's own arrays.
module support
  use optrace
  implicit none

  integer, private :: test_count = 0, case_count = 0

  ! Each new kernel takes long to build, so a trace collects many cases and `compare` checks them.
  type, private :: test_case
    character(40) :: name
    type(optrace_tensor) :: got
    integer, allocatable :: sizes(:)
    real(8), allocatable :: wanted(:)
  end type
  type(test_case), private :: cases(200)

  interface expect
    module procedure expect_reals, expect_integers, expect_logicals
  end interface

contains

  subroutine ok(passed, name)
    logical, intent(in) :: passed
    character(*), intent(in) :: name
    test_count = test_count + 1
    if (passed .and. .not. optrace_failed()) then
      print '(a, i0, 2a)', 'ok ', test_count, ' - ', trim(name)
    else
      print '(a, i0, 2a, /, 2a)', 'not ok ', test_count, ' - ', trim(name), '# ', optrace_message()
    end if
    call optrace_clear_error()
  end subroutine

  subroutine fails(kind, text, name)
    character(*), intent(in) :: kind, text, name
    logical :: passed
    passed = optrace_error_kind() == kind .and. index(optrace_message(), text) > 0
    if (passed) call optrace_clear_error()
    call ok(passed, name)
  end subroutine

  subroutine done()
    print '(a, i0)', '1..', test_count
  end subroutine

  subroutine add_case(name, got, sizes, wanted)
    character(*), intent(in) :: name
    type(optrace_tensor), intent(in) :: got
    integer, intent(in) :: sizes(:)
    real(8), intent(in) :: wanted(:)
    case_count = case_count + 1
    cases(case_count)%name = name
    cases(case_count)%got = optrace_keep(got)
    cases(case_count)%sizes = sizes
    cases(case_count)%wanted = wanted
  end subroutine

  subroutine expect_reals(name, got, wanted)
    character(*), intent(in) :: name
    type(optrace_tensor), intent(in) :: got
    real, intent(in) :: wanted(..)
    select rank (wanted)
    rank (0)
      call add_case(name, got, shape(wanted), [dble(wanted)])
    rank (1)
      call add_case(name, got, shape(wanted), dble(wanted))
    rank (2)
      call add_case(name, got, shape(wanted), [dble(wanted)])
    rank (3)
      call add_case(name, got, shape(wanted), [dble(wanted)])
    end select
  end subroutine

  subroutine expect_integers(name, got, wanted)
    character(*), intent(in) :: name
    type(optrace_tensor), intent(in) :: got
    integer, intent(in) :: wanted(..)
    if (optrace_dtype_of(got) == OPTRACE_F32) call ok(.false., name // ' gives integers')
    select rank (wanted)
    rank (1)
      call add_case(name, got, shape(wanted), dble(wanted))
    rank (2)
      call add_case(name, got, shape(wanted), [dble(wanted)])
    end select
  end subroutine

  subroutine expect_logicals(name, got, wanted)
    character(*), intent(in) :: name
    type(optrace_tensor), intent(in) :: got
    logical, intent(in) :: wanted(:, :)
    call add_case(name, got, shape(wanted), [merge(1d0, 0d0, wanted)])
  end subroutine

  ! It reads each tensor in its own dtype, so that it needs no kernel.
  function values_of(t) result(values)
    type(optrace_tensor), intent(in) :: t
    real(8), allocatable :: values(:)
    real :: floats(size(t))
    integer :: integers(size(t))
    integer(8) :: longs(size(t))
    logical :: truths(size(t))
    select case (optrace_dtype_of(t))
    case (OPTRACE_F32)
      call optrace_to_array(optrace_flatten(t), floats)
      values = floats
    case (OPTRACE_I32)
      call optrace_to_array(optrace_flatten(t), integers)
      values = integers
    case (OPTRACE_I64)
      call optrace_to_array(optrace_flatten(t), longs)
      values = dble(longs)
    case default
      call optrace_to_array(optrace_flatten(t), truths)
      values = merge(1, 0, truths)
    end select
  end function

  subroutine compare(trace)
    type(optrace_scope), intent(in) :: trace
    logical :: passed
    integer :: i
    call optrace_exit(trace)
    do i = 1, case_count
      associate (got => cases(i)%got, wanted => cases(i)%wanted)
        passed = optrace_rank(got) == size(cases(i)%sizes)
        if (passed) passed = all(shape(got) == cases(i)%sizes)
        if (passed) passed = all(abs(values_of(got) - wanted) <= 1d-5 * (1 + abs(wanted)))
      end associate
      call ok(passed, cases(i)%name)
    end do
    case_count = 0
  end subroutine
end module
