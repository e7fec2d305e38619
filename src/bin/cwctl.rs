fn main() -> std::process::ExitCode {
    cwctl_client::cli::main()
}
