use super::*;

/// `ID COUNT NS` for each case, and then for each other call.
fn calls(log: &str) -> Vec<String> {
    let mut recording = Recording::default();
    read_log(log.as_bytes(), &mut recording).unwrap();
    let (cases, others) = recording.into_calls(100);
    let cases = cases.iter().map(|(id, tally)| format!("{id} {} {}", tally.count, tally.ns));
    cases
        .chain(others.iter().map(|own| format!("{} {} {}", own.routine, own.count, own.ns)))
        .collect()
}

#[test]
fn mkls_lines_are_found_among_a_programs_own() {
    let log = "MKL_VERBOSE oneMKL 2026 Product build for Intel(R) 64 architecture Intel(R) processors, Lnx 2.45GHz lp64\r\n\
        step 1: MKL_VERBOSE DGEMM(N,T,4,5,6,0x7f,0x55,4,0x56,5,0x7e,0x57,4) 1.5us CNR:OFF Dyn:1 FastMM:1 TID:0  NThr:2\r\n\
        loss (0.5) 3s\n\
        MKL_VERBOSE DGEMM_64(n,t,4,5,6,0x7f,0x55,4,0x56,5,0x7e,0x57,4) 500ns CNR:OFF\n\
        MKL_VERBOSE ZDOTC(0x1,7,0x2,-2,0x3,1) 1us CNR:OFF\n\
        MKL_VERBOSE DGETRF(4,4,0x55,4,0x56,0) 2.00ms CNR:OFF\n\
        MKL_VERBOSE DGEMM(N,T,4,5,6,0x7f,0x55,1,0x56,5,0x7e,0x57,4) 1s CNR:OFF\n\
        MKL_VERBOSE DGEMM(N,T,4,5";
    assert_eq!(
        calls(log),
        [
            "gemm/dtype=f64/order=col/m=4/n=5/k=6/trans_b=t 2 2000",
            "dotc/dtype=c64/n=7/incx=-2 1 1000",
            "dgemm with arguments that its op lacks 1 1000000000",
            "dgetrf 1 2000000"
        ]
    );
}

#[test]
fn onednns_old_and_new_lines_give_layers_and_products() {
    let log = "onednn_verbose,v1,primitive,info,template:operation,engine,primitive,exec_time\n\
        dnnl_verbose,exec,cpu,convolution,jit:avx2,forward_inference,src_f32::blocked:abcd:f0 wei_f32::blocked:Acdb8a:f0 \
        bia_f32::blocked:a:f0 dst_f32::blocked:aBcd8b:f0,attr-post-ops:eltwise_relu ,alg:convolution_direct,\
        mb2_ic3oc64_ih224oh112kh7sh2dh0ph3_iw224ow112kw7sw2dw0pw3,4\n\
        onednn_verbose,v1,primitive,exec,cpu,matmul,brg:avx2,undef,src:bf16::blocked:abc::f0 wei:bf16::blocked:acb::f0 \
        dst:bf16::blocked:abc::f0,,,2x3x5:2x5x4,3\n\
        onednn_verbose,v1,primitive,create:cache_miss,cpu,reorder,jit:uni,undef,src:f32::blocked:ab::f0,,,8x4,9\n\
        onednn_verbose,v1,primitive,exec,cpu,reorder,jit:uni,undef,src:f32::blocked:ab::f0 dst:f32::blocked:ba::f0,,,8x4,0.5";
    assert_eq!(
        calls(log),
        [
            "conv2d/dtype=f32/batch=2/channels=3/height=224/width=224/filters=64/kernel=7x7/pad=3x3/stride=2x2/bias=true/\
             activation=relu/weights=constant 1 4000000",
            "batch_matmul/dtype=bf16/batch=2/m=3/n=4/k=5/trans_b=t 1 3000000",
            "oneDNN's reorder 1 500000"
        ]
    );
}

#[test]
fn cublass_calls_count_once_and_its_housekeeping_not_at_all() {
    let call = |name: &str, arguments: &str| {
        let line = |pair: &str| format!("i!  {}\n", pair.replace('=', ": type=int; val="));
        let lines = String::from_iter(arguments.split(' ').map(line));
        format!(
            "I! cuBLAS (v13.0) function cublasStatus_t cublas{name}(cublasHandle_t, int) called:\n{lines}i! Time: 1\n"
        )
    };
    let sizes = "transa=CUBLAS_OP_T(1) transb=CUBLAS_OP_N(0) m=2 n=3 k=4 lda=4 ldb=4 ldc=2";
    let lt = |name: &str| {
        format!(
            "[cublasLt][9][Trace][cublasLt{name}] A=0X1 Adesc=[type=R_16BF rows=8 cols=6 ld=8] B=0X2 Bdesc=[type=R_16BF \
             rows=8 cols=5 ld=9] D=0X3 Ddesc=[type=R_32F rows=6 cols=5 ld=6] computeDesc=[transa=OP_T] beta=1 stream=0X0\n"
        )
    };
    let log = [
        call("Create_v2", "handle=POINTER"),
        call("Sgemm_v2", sizes),
        lt("SSSMatmul"),
        call("Sgemm_v2_64", sizes),
        lt("Matmul"),
        call(
            "GemmStridedBatchedEx",
            &format!("{sizes} Atype=CUDA_R_16F(2) Ctype=CUDA_R_16F(2) batchCount=7"),
        ),
        call(
            "Dtrsv_v2",
            "uplo=CUBLAS_FILL_MODE_LOWER(0) trans=CUBLAS_OP_N(0) diag=CUBLAS_DIAG_UNIT(1) n=3 lda=3 incx=1",
        ),
        call("Sgeam", sizes),
    ];
    assert_eq!(
        calls(&log.concat()),
        [
            "gemm/dtype=f32/order=col/m=2/n=3/k=4/trans_a=t 2 0",
            "batch_matmul/dtype=f16/batch=7/m=3/n=2/k=4/trans_b=t 1 0",
            "gemm/dtype=bf16/out=f32/order=col/m=6/n=5/k=8/trans_a=t/beta=1/ldb=9 1 0",
            "trsv/dtype=f64/order=col/n=3/uplo=lower/diag=unit 1 0",
            "cublasSgeam 1 0"
        ]
    );
    assert_eq!(calls(&lt("TSTMatmul")).len(), 1);
}
