fn main() -> std::process::ExitCode {
    scarve::cli::main()
}
