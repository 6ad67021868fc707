! Makes known calls of BLAS and one of LAPACK, and prints what they give.
program calls
    implicit none
    double precision :: a(8, 8), b(8, 8), c(8, 8)
    complex :: x(6)
    complex, external :: cdotc
    integer, external :: idamax
    integer :: i, pivots(8), info

    a = reshape([(dble(mod(i * i, 11)), i = 1, 64)], [8, 8])
    b = 0.5d0
    c = 1
    x = (1.5, -2)
    do i = 1, 2
        call dgemm('Transpose', 'n', 3, 4, 5, -1d0, a, 8, b, 8, 1d0, c, 8)
    end do
    call dsyrk('U', 'N', 8, 2, 1d0, a, 8, 0d0, c, 8)
    call dgetrf(8, 8, a, 8, pivots, info)
    print *, cdotc(3, x, 2, x, 1), idamax(64, c, 1), sum(c), sum(a), info
end program
