! Operators, intrinsics and ops on tensors give what Fortran gives for the same arrays.
program intrinsics
  use optrace
  use support
  implicit none
  ! The module's generic names leave the intrinsics usable in constants.
  real, parameter :: pi = 4 * atan(1.0)
  real, parameter :: a(3, 4) = reshape([real :: 0.5, -1.5, 2.5, 0.25, 3, -0.75, 1, 2, -2.25, 4, 0.1, pi], [3, 4])
  integer, parameter :: i(3, 4) = reshape([7, -7, 5, -9, 2, 8, -1, 3, 6, -4, 11, 1], [3, 4])
  real :: b(size(a, 1), size(a, 2)), c(4, 2), cube(2, 3, 2)
  integer :: j(3, 4), row, column
  type(optrace_tensor) :: x, y, z, m, n, block, largest, places
  type(optrace_scope) :: trace

  b = 0.1 + abs(a(3:1:-1, :)) / 5
  c = reshape(a, shape(c))
  cube = reshape(a, shape(cube))
  j = i(:, 4:1:-1)
  x = optrace_from_array(a)
  y = optrace_from_array(b)
  z = optrace_from_array(c)
  m = optrace_from_array(i)
  n = optrace_from_array(j)
  block = optrace_from_array(cube)

  trace = optrace_enter_trace('elemental')
  call expect('arithmetic', -x + (+y) * x / y - y**x, -a + (+b) * a / b - b**a)
  call expect('numbers on either side', 2.0 * x + 1d0 / y - 3 + x**2 + 2_8**y, 2.0 * a + 1 / b - 3 + a**2 + 2**b)
  call expect('arrays on either side', a - y + x * b, a - b + a * b)
  call expect('comparisons', (x < y .or. x >= 3) .neqv. (x == 1 .or. 2 <= x), (a < b .or. a >= 3) .neqv. (a == 1 .or. 2 <= a))
  call expect('logic', (.not. x > y .and. m /= 5) .eqv. m > 0, (.not. a > b .and. i /= 5) .eqv. i > 0)
  call expect('roots and logarithms', sqrt(y) + 2 * exp(x) + 3 * log(y) + log10(y), sqrt(b) + 2 * exp(a) + 3 * log(b) + log10(b))
  call expect('angles', sin(x) + 2 * cos(x) + 3 * tan(y) + atan2(x, y), sin(a) + 2 * cos(a) + 3 * tan(b) + atan2(a, b))
  call expect('inverse angles', asin(y) + 2 * acos(y) + 3 * atan(x), asin(b) + 2 * acos(b) + 3 * atan(a))
  call expect('hyperbolas', sinh(y) + 2 * cosh(y) + 3 * tanh(x), sinh(b) + 2 * cosh(b) + 3 * tanh(a))
  call expect('their inverses', asinh(x) + 2 * acosh(y + 1) + 3 * atanh(y), asinh(a) + 2 * acosh(b + 1) + 3 * atanh(b))
  call expect('erf and hypot', erf(x) + 2 * erfc(x) + hypot(x, y), erf(a) + 2 * erfc(a) + hypot(a, b))
  call expect('rounding', aint(x) + 10 * anint(x) + real(m), aint(a) + 10 * anint(a) + real(i))
  call expect('to integers', nint(x) + 10 * floor(x) + 100 * ceiling(x) + 1000 * int(dble(x)), &
              nint(a) + 10 * floor(a) + 100 * ceiling(a) + 1000 * int(a))
  call expect('extremes', max(x, y) + min(1.0, abs(x)) + sign(y, x), max(a, b) + min(1.0, abs(a)) + sign(b, a))
  call expect('integer division', m / n + 100 * sign(m, n), i / j + 100 * sign(i, j))
  call expect('remainders', mod(m, n) + 100 * modulo(m, n), mod(i, j) + 100 * modulo(i, j))
  call expect('bits', iand(m, n) + 3 * ior(m, 6) + 5 * ieor(m, not(n)) + shiftl(m, 2) + shifta(m, 1), &
              iand(i, j) + 3 * ior(i, 6) + 5 * ieor(i, not(j)) + shiftl(i, 2) + shifta(i, 1))
  call expect('merge', merge(x, 0.5, m > 0), merge(a, 0.5, i > 0))
  call compare(trace)

  trace = optrace_enter_trace('transformational')
  call expect('sum', sum(x), sum(a))
  call expect('sum along an axis', sum(block, 3), sum(cube, 3))
  call expect('product', product(x, dim=2), product(a, dim=2))
  call expect('maxval and minval', maxval(x, 1) * minval(x), maxval(a, 1) * minval(a))
  call expect('any and all', any(block > 2, 2) .neqv. all(block > 0, 2), any(cube > 2, 2) .neqv. all(cube > 0, 2))
  call expect('norm2', norm2(x * 1e30, 1) / 1e30, norm2(a, 1))
  call expect('maxloc', maxloc(x), maxloc(a))
  call expect('minloc', minloc(x, 2), minloc(a, 2))
  call expect('matmul', matmul(x, z), matmul(a, c))
  call expect('a matrix by a vector', matmul(x, c(:, 1)), matmul(a, c(:, 1)))
  call expect('dot_product', dot_product(a(1, :), optrace_select(z, 2, 2)), dot_product(a(1, :), c(:, 2)))
  call expect('transpose', +transpose(x), transpose(a))
  call expect('reshape', reshape(x, [2, 6]), reshape(a, [2, 6]))
  call expect('spread', +spread(y, 2, 2), spread(b, 2, 2))
  call expect('cshift', cshift(x, 1) + 2 * cshift(x, -1, 2), cshift(a, 1) + 2 * cshift(a, -1, 2))
  call compare(trace)

  trace = optrace_enter_trace('ops')
  call expect('a reduction keeps its axis', optrace_sum(x, 1), reshape(sum(a, 1), [1, 4]))
  call expect('several axes', optrace_sum_axes(block, [1, 2]), reshape(sum(sum(cube, 1), 1), [1, 1, 2]))
  call expect('slice', +optrace_slice(x, 2, 2, 4, 2), a(:, 2:4:2))
  call expect('narrow', +optrace_narrow(x, 1, 2, 2), a(2:3, :))
  call expect('permute', +optrace_permute(block, [2, 3, 1]), reshape(cube, [3, 2, 2], order=[3, 1, 2]))
  call expect('index_select', optrace_index_select(x, 2, [4, 1]), a(:, [4, 1]))
  call expect('argmax', optrace_argmax(x, 1), reshape(maxloc(a, 1), [1, 4]))
  call expect('argsort', optrace_argsort(optrace_select(x, 2, 1), 1, .false.), [2, 1, 3])
  call optrace_topk(x, 1, 2, largest, places)
  call expect('topk', places, reshape(maxloc(a, 2), [3, 1]))
  call expect('cat', optrace_cat([x, y], 2), reshape([a, b], [3, 8]))
  call expect('stack', optrace_stack([x, y], 3), reshape([a, b], [3, 4, 2]))
  call expect('matmul by its op', optrace_matmul(x, z), matmul(a, c))
  call expect('tril', optrace_tril(x, 1), merge(a, 0.0, reshape([((column - row <= 1, row=1, 3), column=1, 4)], [3, 4])))
  call expect('full', optrace_full(OPTRACE_F32, [3_8, 4_8], 2) * optrace_clamp(x, 0, 1.5), 2 * min(max(a, 0.0), 1.5))
  call compare(trace)
  trace = optrace_enter_trace('nonzero')
  call expect('nonzero', optrace_nonzero(x == 4), reshape(findloc(a, 4.0), [2, 1]))
  call compare(trace)
  call ok(size(x) == 12 .and. size(x, 1) == 3 .and. optrace_size(x, 2) == 4, 'size')
  call done()
end program
