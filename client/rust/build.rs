//! Tells the linker where librdma-rendezvous is, if that is not on its own path.

fn main() {
    println!("cargo:rerun-if-env-changed=RDMA_RENDEZVOUS_LIB_DIR");
    if let Ok(folder) = std::env::var("RDMA_RENDEZVOUS_LIB_DIR") {
        println!("cargo:rustc-link-search=native={folder}");
    }
    println!("cargo:rustc-link-lib=rdma-rendezvous");
}
