program consumer
  use optrace
  implicit none
  type(optrace_tensor) :: x
  integer :: total

  x = optrace_from_array([1.0, 2.0, 3.0, 4.0])
  call optrace_to_array(sum(x * x), total)
  if (optrace_error_kind() == 'no_device') stop 77
  if (optrace_failed()) error stop optrace_message()
  print '(i0)', total
end program
