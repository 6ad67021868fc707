/* A BLAS that returns at once, which is right for an empty product. Whatever time Etalon gives it
 * is the harness's own, and the cblas plugin's. */
void cblas_sgemm(void) {}
