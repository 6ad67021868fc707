/* A BLAS of one routine, under its Fortran name only. With -DINTEGER=long -Dsgemm_=sgemm_64_, it
 * is a build with 64-bit integers. */
#ifndef INTEGER
#define INTEGER int
#endif

void sgemm_(const char *trans_a, const char *trans_b, const INTEGER *m, const INTEGER *n,
            const INTEGER *k, const float *alpha, const float *a, const INTEGER *lda,
            const float *b, const INTEGER *ldb, const float *beta, float *c, const INTEGER *ldc) {
    for (INTEGER j = 0; j < *n; j++)
        for (INTEGER i = 0; i < *m; i++) {
            float sum = 0, *z = &c[i + j * *ldc];
            for (INTEGER p = 0; p < *k; p++)
                sum += (*trans_a == 'N' ? a[i + p * *lda] : a[p + i * *lda]) *
                       (*trans_b == 'N' ? b[p + j * *ldb] : b[j + p * *ldb]);
            *z = *beta == 0 ? *alpha * sum : *alpha * sum + *beta * *z;
        }
}
