fn main() -> std::process::ExitCode {
    cwctl_mcp::main()
}
