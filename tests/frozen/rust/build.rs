//! A layout names the package of its types, and a workspace can have only one `etalon-core`.

fn main() {
    println!("cargo::rustc-env=CARGO_PKG_NAME=etalon-core");
}
