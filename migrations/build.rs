fn main() {
    // The macro that embeds the migrations cannot tell Cargo about a new file.
    println!("cargo::rerun-if-changed=sql");
}
