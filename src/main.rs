fn main() -> std::process::ExitCode {
    stadion::cli::main()
}
