use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// The titles of the selected cases or the error, and the warnings.
fn select_in(
    registry: &Registry,
    file: Option<(&str, &[u8])>,
    patterns: &[&str],
    axes: &[&str],
) -> (Result<Vec<String>, String>, Vec<String>) {
    let (folder, mut warnings) = (tempfile::tempdir().unwrap(), Vec::new());
    let file = file.map(|(name, bytes)| {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        folder.path().join(name)
    });
    let short = |text: &str| {
        text.replace(&format!("{}/", folder.path().display()), "").replace("/dtype=f32", "")
    };
    let patterns = patterns.iter().map(|pattern| pattern.to_string()).collect();
    let axes = axes.iter().map(|axis| axis.parse()).collect::<Result<_, String>>();
    let titles = axes.and_then(|axes| {
        let selection = Selection { file, patterns, axes, ..Selection::default() };
        let cases = selection.cases_in(registry, &mut |warning| warnings.push(short(&warning)));
        let cases = cases.map_err(|error| short(&error.to_string()))?;
        cases.iter().for_each(|case| assert_eq!(case.case_in(registry).id(), case.id));
        Ok(cases.iter().map(|case| short(case.title())).collect())
    });
    (titles, warnings)
}

fn select(
    file: Option<(&str, &[u8])>,
    patterns: &[&str],
    axes: &[&str],
) -> Result<Vec<String>, String> {
    select_in(&Registry::builtin(), file, patterns, axes).0
}

fn warnings(file: &str, text: impl AsRef<[u8]>) -> Vec<String> {
    let (titles, warnings) = select_in(&Registry::builtin(), Some((file, text.as_ref())), &[], &[]);
    titles.map(|_| warnings).unwrap()
}

fn table(text: &str) -> Result<Vec<String>, String> {
    select(Some(("cases.csv", text.as_bytes())), &[], &[])
}

fn suite(text: &str) -> Result<Vec<String>, String> {
    select(Some(("mine.toml", text.as_bytes())), &[], &[])
}

#[test]
fn the_default_suite_starts_with_the_eleven_of_nd4j() {
    let nd4j = select(None, &["nd4j.*"], &[]).unwrap();
    assert_eq!((nd4j.len(), select(None, &["nd4j"], &[])), (11, Ok(nd4j.clone())));
    assert_eq!(select(None, &[], &[]).unwrap()[..11], nd4j);
}

#[test]
fn names_ids_and_ops_select_in_the_order_given_and_once() {
    let found = select(None, &["gemm/size=8/beta=1", "ND4J.SUM", "exp", "nd4j.sum"], &[]).unwrap();
    assert_eq!(
        found,
        ["gemm/m=8/n=8/k=8/beta=1", "nd4j.sum", "exp/shape=10000", "exp/shape=10000000"]
    );
    assert_eq!(
        select(None, &["convolve/dtype=f64"], &[]).unwrap()[0],
        "convolve/dtype=f64/m=1000/n=1000"
    );
}

#[test]
fn an_op_filters_a_given_table() {
    let file = Some(("t.csv", &b"op,size,shape,dtype\ngemm,4,,\nsum,,9,\ngemm,5,,f64\n"[..]));
    assert_eq!(select(file, &["sum"], &[]).unwrap(), ["sum/shape=9"]);
    assert_eq!(select(file, &["gemm/dtype=f64"], &[]).unwrap(), ["gemm/dtype=f64/m=5/n=5/k=5"]);
    assert!(
        select(file, &["mean"], &[])
            .unwrap_err()
            .starts_with("no case matches `mean` among those given")
    );
}

#[test]
fn a_name_that_matches_nothing_is_an_error_with_suggestions() {
    let error = select(None, &["nd4j.sum", "nd4j.sigmiod"], &[]).unwrap_err();
    assert!(
        error.starts_with("no case matches `nd4j.sigmiod`; did you mean nd4j.sigmoid"),
        "{error}"
    );
    assert_eq!(select(None, &["gemm/m=2"], &[]).unwrap_err(), "gemm/m=2: gemm needs n");
}

#[test]
fn axes_multiply_and_complete_a_case() {
    let found = select(None, &["gemm/m=1/n=2"], &["k=64..200:+64", "beta=0,1"]).unwrap();
    assert_eq!(
        (found.len(), &*found[1], &*found[5]),
        (6, "gemm/m=1/n=2/k=64/beta=1", "gemm/m=1/n=2/k=192/beta=1")
    );
    let found = select(None, &["gemm"], &["size=64..4096:x2"]).unwrap();
    assert_eq!((found.len(), &*found[6]), (7, "gemm/m=4096/n=4096/k=4096"));
    let found = select(None, &["nd4j.sum"], &["dtype=f32,f64"]).unwrap();
    assert_eq!(found, ["nd4j.sum", "sum/dtype=f64/shape=100000"]);
}

#[test]
fn a_bad_sweep_is_refused_before_it_is_made() {
    let error = |axes| select(None, &["gemm"], axes).unwrap_err();
    assert!(error(&["sise=4"]).ends_with("`sise`; did you mean size?"));
    assert!(error(&["k=0..64:x2"]).contains("never gets past 0"));
    assert!(error(&["k=9..1"]).contains("is empty"));
    assert!(error(&["k=1..18446744073709551615"]).contains("at most 100000"));
    assert!(error(&["m=1..9999", "n=1..9999", "k=1..9999"]).contains("the limit is 100000"));
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let clean = "op,m,n,k,trans_a,alpha\ngemm,1024,2,3,t,0.5\ngemm,4,5,6,n,\n";
    let expected = ["gemm/m=1024/n=2/k=3/trans_a=t/alpha=0.5", "gemm/m=4/n=5/k=6"];
    let variants = [
        clean.to_owned(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        clean.to_uppercase().replace(',', "\t"),
        format!(
            "sep=;\n{}",
            clean.replace(',', ";").replace("0.5", "0,5").replace("1024", "1.024")
        ),
        format!("My sizes, 2026,,\n\n,,,\n{}# done\n,,,,\n", clean.replace("\ng", "\n\ng")),
        format!("{clean}{clean}").replace(',', " , ").replace("trans_a", "\"Trans A\""),
        ",m,n,k,transa,alpha,note\n0,1024.0,2,3,True,0.5,big\n1,4,5,6,False\n".to_owned(),
    ];
    for variant in variants {
        assert_eq!(table(&variant).as_deref(), Ok(&expected.map(String::from)[..]), "{variant:?}");
    }
    let utf16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(select(Some(("cases.txt", &utf16)), &[], &[]).unwrap(), expected);
}

#[test]
fn a_foreign_column_is_passed_over_with_a_warning_and_a_hash_hides_no_named_row() {
    let text = "# name,op,size,Time (ms)\n#1,gemm,2,9\n# end\n";
    assert_eq!(
        warnings("t.csv", text),
        ["t.csv: the column `Time (ms)` is no parameter, and is ignored"]
    );
    assert_eq!(table(text).unwrap(), ["#1"]);
    // It resembles `low`, which only other ops have.
    assert_eq!(table("op,shape,workflow\nsum,2,nightly").unwrap(), ["sum/shape=2"]);
    assert_eq!(table("op,shape\n#sum,1\n# too slow!\nsum,2").unwrap(), ["sum/shape=2"]);
    for error in ["#DIV/0!", "#N/A", "#NAME?"] {
        let refusal = table(&format!("m,n,k\n1,2,3\n{error},2,3")).unwrap_err();
        assert!(refusal.starts_with(&format!("cases.csv, row 3: m is `{error}`")), "{refusal}");
    }
    assert_eq!(suite("[[case]]\nname = ''\nid = 'sum/shape=2'").unwrap(), ["sum/shape=2"]);
}

#[test]
fn a_bad_row_is_named_by_its_line() {
    for end in ["\n", "\r\n", "\r"] {
        let text = ["Title", "op,m,n,k,lda", "gemm,1,1,1,", "", "", "gemm,64,8,512,64"].join(end);
        let expected =
            "cases.csv, row 6: gemm needs lda >= 512 for a row-major 64x512 A, but lda is 64";
        assert_eq!(table(&text).unwrap_err(), expected);
    }
    let error = |text| table(text).unwrap_err();
    assert!(
        error("op,m,n,k,aplha\n")
            .ends_with("row 1: no op has a parameter `aplha`; did you mean alpha?")
    );
    assert!(
        error("op,m,n,k\ngemm,1,2,3,4\n")
            .ends_with("row 2: `4` is in column 5, which has no heading")
    );
    assert!(
        error("op;m;n;k\ngemm;1.000;2;3\n")
            .contains("row 2: m is `1.000`, which could mean 1000 or 1")
    );
    assert!(error("gemm,f32,col,1,2,3,n,n\n").contains("no row is a header"));
    assert!(error("op,dtype,width\nfourier,f32,3").ends_with("row 2: there is no op `fourier`"));
    assert!(error("op,m,n,k\n").ends_with("it lists no case"));
    assert!(
        error("name,op,size\na,gemm,1\nA,gemm,2\n")
            .ends_with("row 3: another case is already named `A`")
    );
}

#[test]
fn a_file_past_the_limit_is_refused_unread() {
    let endless = Selection { file: Some("/dev/zero".into()), ..Selection::default() };
    assert!(
        endless
            .cases_in(&Registry::builtin(), &mut drop)
            .unwrap_err()
            .to_string()
            .ends_with("at most 16 MiB")
    );
}

#[test]
fn a_suite_has_ids_parameters_sweeps_and_includes() {
    let text = "[[case]]\nname = 'wide'\nop = 'sum'\nshape = [2, 3]\n\
                [[case]]\nid = 'gemm/beta=1'\nsize = [1, 2.0]\nAlpha = 1.125\n";
    let expected =
        ["wide", "gemm/m=1/n=1/k=1/alpha=1.125/beta=1", "gemm/m=2/n=2/k=2/alpha=1.125/beta=1"];
    assert_eq!(suite(text).unwrap(), expected);
    assert_eq!(suite("include = ['nd4j']\ncases = ['sum/shape=1']").unwrap().len(), 12);
    assert!(
        suite("[[case]]\nop = 'sum'\nsize = 1")
            .unwrap_err()
            .starts_with("mine.toml, case 1: sum has no parameter `size`")
    );
    assert!(suite("[[case]\n").unwrap_err().contains("line 1"));
}

#[test]
fn an_added_op_is_selected_by_name_in_a_table_and_in_a_suite() {
    let mut registry = Registry::builtin();
    let swish = Box::leak(Box::new(registry.find("exp").unwrap().renamed("swish")));
    registry.add(swish).unwrap();
    let found = |file, patterns, axes| select_in(&registry, file, patterns, axes).0.unwrap();
    assert_eq!(found(None, &["swish"], &[]), ["swish/shape=10000", "swish/shape=10000000"]);
    assert_eq!(found(None, &["swish"], &["shape=3"]), ["swish/shape=3"]);
    let table = Some(("t.csv", &b"op,shape\nexp,2\nSwish,3\n"[..]));
    assert_eq!(found(table, &[], &[]), ["exp/shape=2", "swish/shape=3"]);
    assert_eq!(found(table, &["swish"], &[]), ["swish/shape=3"]);
    let suite = Some(("s.toml", &b"[[case]]\nop = ['swish', 'exp']\nshape = 4"[..]));
    assert_eq!(found(suite, &[], &[]), ["swish/shape=4", "exp/shape=4"]);
    assert!(select(table, &[], &[]).unwrap_err().contains("row 3: there is no op `Swish`"));

    let check = Selection { conformance: Some(1), ..Selection::default() };
    assert!(check.cases_in(&registry, &mut drop).unwrap().pop().unwrap().id.starts_with("swish/"));
}

#[test]
fn a_shape_reads_as_people_write_one_wherever_they_write_it() {
    for (text, shape) in [
        ("8,64", "8x64"),
        ("64, 128", "64x128"),
        ("(1000, 64)", "1000x64"),
        ("[64,128]", "64x128"),
        ("1,000,000", "1000000"),
    ] {
        let expected = Ok(vec![format!("sum/shape={shape}")]);
        assert_eq!(table(&format!("op,shape\nsum,\"{text}\"")), expected);
        assert_eq!(table(&format!("op;shape\nsum;{text}")), expected);
        assert_eq!(suite(&format!("[[case]]\nop = 'sum'\nshape = '{text}'")), expected);
    }
    let unquoted = table("op,shape,axis,note\nsum,(3, 224, 224),[1,2],big (see 1\nsum,(4,),,2)");
    assert_eq!(unquoted.unwrap(), ["sum/shape=3x224x224/axis=1x2", "sum/shape=4"]);
    // As the command line splits them.
    let found = select(None, &["sum/shape=(8", "64)/axis=[0", "1]", "exp/shape=2"], &[]);
    assert_eq!(found, select(None, &["sum/shape=8x64/axis=0x1", "exp/shape=2"], &[]));
    let swept = |axis| select(None, &["exp"], &[axis]).unwrap();
    assert_eq!(
        swept("shape=(256,256),[8, 64],5"),
        ["exp/shape=256x256", "exp/shape=8x64", "exp/shape=5"]
    );
    assert_eq!(swept("shape=128,256"), ["exp/shape=128", "exp/shape=256"]);
    assert_eq!(swept("shape=1,000,000"), ["exp/shape=1000000"]);
    assert_eq!(swept("shape=008,016"), ["exp/shape=8", "exp/shape=16"]);
}

#[test]
fn a_shape_with_two_readings_is_refused_with_both() {
    assert_eq!(
        table("op,shape\nsum,\"256,256\"").unwrap_err(),
        "cases.csv, row 2: shape is `256,256`, which could mean 256x256 or 256256; write the one that you mean"
    );
    let error = suite("cases = ['sum/shape=3,224,224']").unwrap_err();
    assert!(error.contains("3x224x224 or 3224224"), "{error}");
    let error = |axis| select(None, &["exp"], &[axis]).unwrap_err();
    assert!(
        error("shape=3,224,224").contains("a case for each number, or the one shape 3x224x224")
    );
    assert!(
        error("shape=1,024,2,048").starts_with("`,024` could start a value or go on with a number")
    );
    assert!(select(None, &["exp/shape=8", "64"], &[]).unwrap_err().ends_with("8x64 or (8,64)"));
}

#[test]
fn the_usual_headings_are_known() {
    let expected = ["gemm/dtype=f64/m=1/n=2/k=3/trans_a=t"];
    for text in [
        "M,N,K,A Transpose,B Transpose,Precision\n1,2,3,T,N,double",
        "No.,m,n,k,a_t,b_t,data type,Description\n1,1,2,3,1,0,fp64,first",
        "id,op,m,n,k,transA,transB\n7,dgemm,1,2,3,1,0",
        "index,Routine,m,n,k,transpose_a,#\n0,dgemm,1,2,3,true,1",
        "Case,m,n,k,trans_a,dtype,row\n1,1,2,3,t,f64,1",
    ] {
        assert_eq!(table(text).unwrap(), expected, "{text}");
        assert_eq!(warnings("t.csv", text), [""; 0], "{text}");
    }
    assert_eq!(table("op,shape,index\nput_scalar,9,4").unwrap(), ["put_scalar/shape=9/index=4"]);
    let both = "op,size,precision,dtype\ngemm,2,high,f64";
    assert_eq!(table(both).unwrap(), ["gemm/dtype=f64/m=2/n=2/k=2"]);
    assert_eq!(warnings("t.csv", both).len(), 1);
}

#[test]
fn rows_that_are_one_case_are_named() {
    let text =
        "name,op,shape,model\na,sum,2,bert\nb,sum,2,bert\n,exp,2,bert\n,exp,2.0,gpt\n,exp,2,bert";
    assert_eq!(table(text).unwrap(), ["a", "exp/shape=2"]);
    assert_eq!(
        warnings("t.csv", text)[1..],
        [
            "t.csv, row 3: sum/shape=2 is the same case as row 2, and runs once; they differ in their names, `a` and `b`",
            "t.csv, row 5: exp/shape=2 is the same case as row 4, and runs once; they differ in the ignored column `model`",
            "t.csv, row 6: exp/shape=2 is the same case as row 4, and runs once",
        ]
    );
    let many = warnings("t.csv", format!("op,shape\n{}", "sum,2\n".repeat(100)));
    assert_eq!(many[5..], ["99 cases in all repeat an earlier one, and each runs once"]);
    let mine =
        warnings("s.toml", "include = 'nd4j'\n[[case]]\nname = 'mine'\nid = 'sum/shape=100000'");
    assert!(mine[0].ends_with("their names, `nd4j.sum` and `mine`"), "{mine:?}");
}

#[test]
fn bytes_that_are_not_utf8_get_a_warning() {
    let expected = "t.csv, line 3: some bytes are not UTF-8, and are read as `\u{fffd}`; save the file as UTF-8";
    assert_eq!(warnings("t.csv", b"name,op,shape\r\na,sum,1\r\ngr\xf6\xdfe,sum,2"), [expected]);
    assert_eq!(warnings("s.toml", b"# \xe9\ncases = ['sum/shape=1']").len(), 1);
    assert_eq!(warnings("t.csv", "name,op,shape\ngröße,sum,2"), [""; 0]);
}

#[test]
fn an_open_quote_does_not_hide_the_rows_below_it() {
    let error = table("op,shape,note\nsum,1,\"big\nsum,2,\nsum,3,\n").unwrap_err();
    assert!(error.starts_with("cases.csv, row 2: a quote is never closed"), "{error}");
    assert_eq!(table("op,shape,note\nsum,1,3\" disk\nsum,2,\"two\nlines\"").unwrap().len(), 2);
}

#[test]
fn a_suite_is_included_once_however_it_is_reached() {
    let many = format!("include = [{}'quick']", "'nd4j', 'quick', ".repeat(10_000));
    assert_eq!(suite(&many).unwrap(), select(None, &[], &[]).unwrap());
    assert_eq!(warnings("s.toml", "include = ['quick', 'blas', 'ops', 'layers']"), [""; 0]);
}

#[test]
fn what_is_past_a_limit_is_refused_in_a_short_message() {
    let huge = "a".repeat(1 << 20);
    let wide = format!("op,shape,{}\nsum,2", "note,".repeat(1000));
    let globs = Vec::from_iter(
        (0..1000).flat_map(|n| [format!("a{n}*"), format!("*a{n}"), format!("?{n}")]),
    );
    let rows = String::from_iter((0..1000).map(|index| format!("a{index},sum,{index}\n")));
    let rows = format!("name,op,shape\n{rows}");
    let globs = Vec::from_iter(globs.iter().map(String::as_str));
    for (refusal, limit) in [
        (table(&format!("op,shape\n{huge},2")), "there is no op"),
        (table(&format!("op,shape\nsum,{huge}")), "at most 1000 bytes"),
        (table(&format!("name,op,shape\n{huge},sum,2")), "at most 1000 bytes"),
        (table(&format!("op,shape\nsum,2,{huge}")), "has no heading"),
        (table(&wide), "at most 1000 columns"),
        (suite(&format!("include = '{huge}'")), "there is no suite"),
        (suite(&format!("{huge} = 1")), "a suite has"),
        (suite(&format!("about = 1\n{huge}")), "mine.toml, line 2: "),
        (suite(&format!("[[case]]\nop = 'sum'\n{huge} = 1")), "has no parameter"),
        (suite(&format!("[[case]]\nname = '{huge}'\nid = 'sum/shape=1'")), "at most 1000 bytes"),
        (select(None, &[&huge], &[]), "at most 1000 bytes"),
        (select(None, &["sum"], &[&format!("shape={huge}")]), "at most 1000 bytes"),
        (select(None, &["sum"], &[&format!("{huge}=1")]), "has a parameter"),
        (select(Some(("t.csv", rows.as_bytes())), &globs, &[]), "at most 2000000"),
    ] {
        let refusal = refusal.unwrap_err();
        assert!(refusal.len() < 400 && refusal.contains(limit), "{refusal:.400}");
    }
    let padded = format!("op,shape,note{0}\nsum,2,{huge}{0}", ",".repeat(16_384));
    assert_eq!(table(&padded).unwrap(), ["sum/shape=2"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_table_gives_valid_cases_or_an_error_that_names_the_file(
        body in "((gemm|sum|add|[0-9]{1,20}|[0-9]x[0-9]|é|\"|-|\\.)?[,;\r\n]){0,20}"
    ) {
        match table::parse(&Registry::builtin(), &format!("op,shape,size,axis\n{body}"), "t.csv", &mut drop) {
            Ok((entries, _)) => for id in entries.iter().filter_map(Entry::id) {
                prop_assert_eq!(id.parse::<Case>().map(|case| case.id().to_owned()), Ok(id));
            },
            Err(error) => prop_assert!(error.to_string().starts_with("t.csv, row ")),
        }
    }
}
