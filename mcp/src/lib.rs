//! `cwctl mcp`: an MCP server on stdio. It passes each call on to the daemon, over a connection that
//! is confined to its folder. It is a program of its own so that `cwctl` stays small.

mod relay;
mod tools;

use cwctl_protocol::{Error, VERSION, endpoint};
use relay::Relay;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
};
use serde_json::json;
use std::{process::ExitCode, time::Duration};

const INSTRUCTIONS: &str = "\
cwctl forks workers from one turn of this conversation, and reports truthfully how they end. Write the plan, call \
`checkpoint` with entry \"this-turn\", start work with `plan`, `implement` or `run`, and then END YOUR TURN: workers \
start only once it is complete. In a later turn use `wait`, `show` and `review`. finished-unreviewed is not acceptance: \
read the diff. Where a reply names a command such as `cwctl diff RUN`, use the tool with that action.";

impl ServerHandler for Relay {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("cwctl", VERSION))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::ALL.iter().map(tools::Tool::describe).collect()))
    }

    /// A refusal is a result and not a protocol error, so that the model reads its hint.
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let answer =
            self.answer(&request.name, request.arguments.unwrap_or_default(), json!(context.meta));
        let text = |value: serde_json::Value| vec![ContentBlock::text(value.to_string())];
        Ok(match context.ct.run_until_cancelled(answer).await {
            Some(Ok(reply)) => CallToolResult::success(text(reply)),
            Some(Err(error)) => CallToolResult::error(text(json!({"error": error}))),
            None => return Err(ErrorData::internal_error("the call was cancelled", None)),
        }
        .into())
    }
}

/// The entry point of `cwctl-mcp`. Its one argument is how many seconds a call may take.
pub fn main() -> ExitCode {
    let Err(Error { kind, message, hint, .. }) = serve() else { return ExitCode::SUCCESS };
    eprintln!("error: {message}\nhint: {hint}");
    kind.exit_code().into()
}

fn serve() -> cwctl_protocol::Result<()> {
    let patience =
        std::env::args().nth(1).and_then(|it| Duration::try_from_secs_f64(it.parse().ok()?).ok());
    let patience =
        patience.ok_or_else(|| Error::invalid("this is not run by itself", "Run `cwctl mcp`."))?;
    let failed = |cause| Error::io("start", "cwctl mcp".as_ref(), &cause);
    let relay = Relay {
        root: endpoint::control_root()?,
        here: std::env::current_dir().map_err(failed)?,
        patience,
    };
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(failed)?;
    let served = runtime.block_on(async {
        let running = relay.serve(rmcp::transport::stdio()).await.map_err(|cause| {
            Error::invalid(
                format!("no MCP session began: {cause}"),
                "An agent runs this; see `cwctl integrations --help`.",
            )
        })?;
        let _ = running.waiting().await;
        Ok(())
    });
    // A read of stdin may still be blocked.
    runtime.shutdown_background();
    served
}
