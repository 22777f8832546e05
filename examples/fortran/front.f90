! A reaction front spreads over a periodic grid: du/dt = laplacian(u) + reaction(u). The reaction
! is a PyTorch model, which runs on one stream while another takes the Laplacian.
!
!   python export_reaction.py reaction
!   gfortran front.f90 $(pkg-config --cflags --libs optrace-fortran) -o front
!   ./front reaction
program front
  use optrace
  implicit none
  integer, parameter :: n = 64, steps = 200
  real, parameter :: dt = 0.2
  real :: field(n, n), exact(n, n)
  character(4096) :: model
  type(optrace_function) :: reaction
  type(optrace_stream) :: main, side
  type(optrace_tensor) :: u
  integer :: step

  if (command_argument_count() /= 1) stop 'usage: front MODEL'
  call get_command_argument(1, model)
  reaction = optrace_load_function(trim(model) // '.optrace', trim(model) // '.safetensors')
  main = optrace_current_stream()
  side = optrace_new_stream()

  exact = 0
  exact(25:40, 21:44) = 1
  u = optrace_from_array(exact)
  do step = 1, steps
    call advance()
  end do
  call optrace_to_array(u, field)
  if (optrace_failed()) error stop optrace_message()

  ! The model has learnt u (1 - u) (u - 1/4), so plain Fortran can check the result.
  do step = 1, steps
    exact = exact + dt * (cshift(exact, 1, 1) + cshift(exact, -1, 1) + cshift(exact, 1, 2) &
                          + cshift(exact, -1, 2) - 4 * exact + exact * (1 - exact) * (exact - 0.25))
  end do
  print '(a, f5.1, a)', 'The front covers', 100 * sum(field) / size(field), '% of the grid.'
  print '(a, f7.4, a)', 'It is within', maxval(abs(field - exact)), ' of the exact reaction.'

  call optrace_free(u)
  call optrace_free_stream(side)
  call optrace_free_function(reaction)

contains

  ! The trace fuses the ops of each stream, proves their order, and frees the tensors made in it.
  subroutine advance()
    type(optrace_scope) :: trace, on_side
    type(optrace_tensor) :: rates(1), laplacian

    trace = optrace_enter_trace('step')
    call optrace_wait_stream(side, main)
    on_side = optrace_enter_stream(side)
    ! PyTorch's shape [cells, 1] is (1, cells) here.
    call optrace_call(reaction, [reshape(u, [1, n * n])], rates)
    call optrace_exit(on_side)

    laplacian = cshift(u, 1, 1) + cshift(u, -1, 1) + cshift(u, 1, 2) + cshift(u, -1, 2) - 4 * u
    call optrace_wait_stream(main, side)
    call optrace_copy(u, u + dt * (laplacian + reshape(rates(1), [n, n])))
    call optrace_exit(trace)
  end subroutine
end program
