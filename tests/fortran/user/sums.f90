module sums
  use checks
  implicit none
  private
  public :: test_sums

contains

  recursive subroutine test_sums(comm)
    type(comm_t), intent(in) :: comm
    call across_ranks(comm, comm_size(comm))
    call sections()
  end subroutine

  recursive subroutine across_ranks(comm, n)
    type(comm_t), intent(in) :: comm
    integer, intent(in) :: n
    type(comm_exact_t), target, asynchronous :: total(4)
    type(comm_request_t) :: request
    integer :: ierr
    call comm_exact_add(total(1), [1e300_dp, 1.0_dp, -1e300_dp])
    call comm_exact_add(total(2), 0.5)
    call comm_exact_add(total(2), 0.25_dp)
    call comm_exact_merge(total(2), total(1))
    call comm_exact_allreduce(comm, total)
    call check(comm_exact_double(total(1)) == n, 'a sum that cancels')
    call check(comm_exact_float(total(2)) == 1.75*n, 'scalars and a merge')
    call comm_declare_exact_allreduce(comm, total(1), request)
    call comm_exact_clear(total)
    call comm_exact_add_norm2(total(1), (3.0, 4.0))
    call run(request)
    call check(comm_exact_double(total(1)) == 25*n, 'a declared sum')
    call comm_request_free(request)
    call comm_declare_exact_allreduce(comm, total(::merge(2, 1, is_last(comm))), request, ierr)
    call refused_by_last(comm, ierr, "sums is a section that isn't contiguous")
    call check(len(comm_exact_path()) >= 4, 'the path')
  end subroutine

  recursive subroutine is(total, expected, what)
    type(comm_exact_t), intent(inout) :: total
    real(dp), intent(in) :: expected
    character(*), intent(in) :: what
    call check(comm_exact_double(total) == expected, what)
    call comm_exact_clear(total)
  end subroutine

  ! The terms are small integers, so Fortran's own sums are exact too.
  recursive subroutine sections()
    type(comm_exact_t) :: total
    real(dp) :: a(5, 4, 3)
    complex :: x(4, 3), y(4, 3)
    integer :: i, ierr
    a = reshape([(i*i, i = 1, size(a))], shape(a))
    x = reshape([(cmplx(i, 2*i - 7), i = 1, size(x))], shape(x))
    y = reshape([(cmplx(i*i, 3), i = 1, size(y))], shape(y))
    call comm_exact_add(total, a(2:4, 2:3, 3:1:-2))
    call is(total, sum(a(2:4, 2:3, 3:1:-2)), 'a box')
    call comm_exact_add(total, a(2:2, :, :))
    call is(total, sum(a(2, :, :)), 'a slice')
    call comm_exact_add(total, a(:, 3:2, :))
    call is(total, 0.0_dp, 'an empty section')
    call comm_exact_add_norm2(total, a)
    call is(total, sum(a**2), 'a norm')
    call comm_exact_add_dot(total, a(:, 1:3, 1), a(:, 2, :))
    call is(total, sum(a(:, 1:3, 1)*a(:, 2, :)), 'a dot product of sections with different strides')
    call comm_exact_add_dot(total, x(2:, :), y(:3, :))
    call is(total, real(sum(conjg(x(2:, :))*y(:3, :)), dp), 'a complex dot product')
    call comm_exact_add_dot_imag(total, x(::2, :), y(3:, :))
    call is(total, real(aimag(sum(conjg(x(::2, :))*y(3:, :))), dp), 'its imaginary part')

    call comm_exact_add(total, x, ierr)
    call refused(ierr, 'x must be real')
    call comm_exact_add_dot(total, x, a, ierr)
    call refused(ierr, 'differ in type')
    call comm_exact_add_dot(total, x, y(2:, :), ierr)
    call refused(ierr, 'differ in shape')
  end subroutine
end module
