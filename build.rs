//! Generates the gRPC servers and their JSON forms. `protox` parses the files, so no `protoc` is needed.

use prost::Message;

const PROTO_FOLDERS: &[&str] = &["src/sidecar/proto", "src/allocation/proto"];
const PROTO_FILES: &[&str] = &["sdk.proto", "beta.proto", "allocation.proto"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for folder in PROTO_FOLDERS {
        println!("cargo::rerun-if-changed={folder}");
    }
    let descriptors = protox::compile(PROTO_FILES, PROTO_FOLDERS)?;
    let mut json = pbjson_build::Builder::new();
    json.register_descriptors(&descriptors.encode_to_vec())?
        .btree_map(["."])
        .emit_fields()
        .preserve_proto_field_names();
    // A misspelt selector would match any server.
    json.build(&[".allocation"])?;
    json.ignore_unknown_fields().build(&[".agones"])?;
    tonic_prost_build::configure()
        .btree_map(".")
        .compile_well_known_types(true)
        .extern_path(".google.protobuf", "::pbjson_types")
        .compile_fds(descriptors)?;
    Ok(())
}
