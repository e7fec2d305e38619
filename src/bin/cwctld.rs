fn main() -> std::process::ExitCode {
    cwctl_daemon::main()
}
