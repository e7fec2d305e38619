//! The kinds of warning.

open_words! {
    /// What a warning is about.
    WarningKind {
        /// An amendment changed a task that was accepted already. The task stays as it was
        /// accepted.
        AcceptedTaskChanged = "accepted-task-changed",
        /// A prune left a file in the agent's own store, such as a Codex thread that a fork of
        /// yours goes on from.
        AgentFileKept = "agent-file-kept",
        /// An installed agent could not be asked for its models.
        AgentUnusable = "agent-unusable",
        /// The agent printed a warning, as it does for a model id that it does not know.
        AgentWarning = "agent-warning",
        /// Claude Code lets no single hook be turned off under your plan or managed settings, so
        /// all of your hooks ran.
        AllHooksRun = "all-hooks-run",
        /// The finish also brings commits from below the board's base onto the branch.
        BaseMerged = "base-merged",
        /// A board's branch was not deleted, as when it alone has accepted work.
        BranchKept = "branch-kept",
        /// The worker's last reply took it over its budget. The run finished, since that reply was
        /// its answer.
        BudgetExceeded = "budget-exceeded",
        /// The model has no price, so a budget in dollars does not count its runs.
        BudgetUnpriced = "budget-unpriced",
        /// The run has spent 80% of its budget.
        BudgetWarning = "budget-warning",
        /// A candidate was named, and there is no pool.
        CandidateIgnored = "candidate-ignored",
        /// The worker edited lines or new files that were uncommitted at its start. Integrating its
        /// work commits whatever it has kept of them.
        CarriedIncluded = "carried-included",
        /// Another board or handoff has begun on the same checkpoint, and none of its work counts
        /// here.
        CarriedOutTwice = "carried-out-twice",
        /// The diff or the verdict includes edits that were made after the run.
        ChangedSinceRun = "changed-since-run",
        /// The worker changed a script or the test settings that its check runs, and its task does
        /// not list that file.
        CheckChanged = "check-changed",
        /// The check changed files that are not ignored, which now count as the run's work.
        CheckChangedFiles = "check-changed-files",
        /// Someone else changed a read-only run's checkout while it ran.
        CheckoutChanged = "checkout-changed",
        /// The state of the checkout could not be recorded.
        CheckoutUnknown = "checkout-unknown",
        /// You dropped commits that the board built on, so the tasks' commits were made again on
        /// top of your branch.
        CommitsReplayed = "commits-replayed",
        /// The work lands as one commit in spite of `keepCommits`. An earlier attempt was rejected
        /// or corrected, a commit conflicts, or the commits rewrite the base or hold files that are
        /// not the run's work.
        CommitsSquashed = "commits-squashed",
        /// The agent replaced part of the history with a summary. Codex does so when the family of
        /// models changes.
        Compacted = "compacted",
        /// The worker added conflict markers, or did not touch a file that it was to resolve.
        ConflictUnresolved = "conflict-unresolved",
        /// The worker changed the copy of a file that Git neither tracks nor ignores, such as an
        /// agent's settings. The change will not land.
        CopyChanged = "copy-changed",
        /// Files were edited after the run, and only `accept --current` takes those edits in.
        EditsNotCovered = "edits-not-covered",
        /// The inbox is further behind than the journal reaches.
        EventsExpired = "events-expired",
        /// The run's folder is inside the checkout, where it could be committed or cleaned away.
        FolderInCheckout = "folder-in-checkout",
        /// A pruned run's folder stays, since it holds other files too.
        FolderKept = "folder-kept",
        /// One of your agent's `PreToolUse` hooks failed, and the agent let the tool call through.
        GuardHookFailed = "guard-hook-failed",
        /// Claude Code never wrote an entry's parent, so the pinned history begins at that entry.
        HistoryBroken = "history-broken",
        /// The worker changed a file that your Git hooks run, and its task does not list that file.
        HooksChanged = "hooks-changed",
        /// The worker staged, or stopped ignoring, a file that was ignored at its start. The file
        /// is left out.
        IgnoredLeftOut = "ignored-left-out",
        /// The process that supervised the run died.
        KeeperLost = "keeper-lost",
        /// The process that supervised the run was told to stop, as at a shutdown.
        KeeperSignalled = "keeper-signalled",
        /// An earlier board has landed these tasks from the same file, so they count as done.
        LandedBefore = "landed-before",
        /// Part of a log could not be written.
        LogIncomplete = "log-incomplete",
        /// An MCP server was granted that the worker's agent does not have.
        McpServerUnknown = "mcp-server-unknown",
        /// The worker ended just before an answer reached it.
        AnswerUnread = "answer-unread",
        /// The agent does not list the fallback model.
        FallbackUnknown = "fallback-unknown",
        /// The agent does not list the reviewer's model, but one with a similar name.
        ReviewerUnknown = "reviewer-unknown",
        /// The agent does not list the workers' model, but one with a similar name.
        ModelUnknown = "model-unknown",
        /// The fallback model did part of the work.
        ModelSwitched = "model-switched",
        /// The agent cannot prove which model answered.
        ModelUnverified = "model-unverified",
        /// The worker made files that Git ignores, outside generated folders such as
        /// `node_modules`. They will not land, though the check may have passed only because of
        /// them.
        NewIgnoredFiles = "new-ignored-files",
        /// Another machine did not answer.
        MachineUnreachable = "machine-unreachable",
        /// A worker that could write finished, and changed nothing.
        NoChanges = "no-changes",
        /// The folder has no conversation, so the workers start fresh and know only the task list.
        NoConversation = "no-conversation",
        /// Git does not know who you are, so the commit is by `cwctl`.
        NoIdentity = "no-identity",
        /// The work's `.gitignore` does not ignore a file that your checkout ignores, such as
        /// `.env`.
        NoLongerIgnored = "no-longer-ignored",
        /// Uncommitted changes of yours are not in the worktree.
        NotCarried = "not-carried",
        /// The merged tree was not checked, since the board has no check.
        NotChecked = "not-checked",
        /// The run changed a nested repository, the inside of a submodule, or a file over 100 MiB.
        /// No verdict or integration covers those. In place, the same holds for files that were
        /// uncommitted at the start, beyond 8 MiB for one file, 32 MiB in all or 5,000 files.
        NotInDiff = "not-in-diff",
        /// Files that `.worktreeinclude` lists were not copied.
        NotIncluded = "not-included",
        /// A handoff's worktree lacks some of the conversation's edits.
        NotRestored = "not-restored",
        /// A landed task could not be ticked in the task list.
        NotTicked = "not-ticked",
        /// Another board is open in the same checkout, so commands need a board's or a run's id.
        OtherBoard = "other-board",
        /// The named agent's CLI is not installed, so its sibling ran: Pi for Selesai, or the
        /// reverse.
        OtherCli = "other-cli",
        /// Another reply or file has a task list too.
        OtherPlan = "other-plan",
        /// The worker changed files that its task does not list.
        OutsideOwnedFiles = "outside-owned-files",
        /// With no guard, the checkout that the worktree was made from changed during the run.
        /// cwctl cannot tell whether you or the worker changed it.
        ParentChanged = "parent-changed",
        /// `go` passed over a later plan or reply, for the reason given.
        PassedOver = "passed-over",
        /// The plan or a task changed while the worker ran.
        PlanChanged = "plan-changed",
        /// The plan's file is newer than the pinned turn, so the two may not belong together.
        PlanModifiedAfterTurn = "plan-modified-after-turn",
        /// A run wrote the task list from the plan. The board's budget does not count that run.
        PlanSplit = "plan-split",
        /// Your agent does not trust the project, so the worker lacks the project's settings.
        ProjectUntrusted = "project-untrusted",
        /// You left the plan-mode proposal without approving it.
        ProposalDismissed = "proposal-dismissed",
        /// The plan's file was edited after it was proposed, and the edited text was pinned.
        ProposalEdited = "proposal-edited",
        /// You turned the plan-mode proposal down.
        ProposalTurnedDown = "proposal-turned-down",
        /// Something about the pull request is not as usual, such as its base or the commits that
        /// it publishes.
        PullRequest = "pull-request",
        /// A read-only run's checkout changed.
        ReadOnlyViolation = "read-only-violation",
        /// The run's record was damaged, and was rebuilt from its other files.
        RecordDamaged = "record-damaged",
        /// The plan was handed off before, and the reply is that handoff.
        Repeated = "repeated",
        /// The worker's report could not be saved.
        ReportNotSaved = "report-not-saved",
        /// The provider answered under another name of the same model.
        ResponseModel = "response-model",
        /// A role's file cannot be read.
        RoleMalformed = "role-malformed",
        /// An earlier board has landed this plan already.
        RunBefore = "run-before",
        /// The conversation's folder is gone, so workers run in another.
        SessionFolderMissing = "session-folder-missing",
        /// The session's last line is only partly written.
        SessionIncomplete = "session-incomplete",
        /// The worker's session could not be saved.
        SessionNotSaved = "session-not-saved",
        /// A tool call was silent for longer than the idle limit.
        SlowTool = "slow-tool",
        /// Processes outlived the worker, and were ended.
        StrayProcesses = "stray-processes",
        /// A submodule points to another commit, which may exist only in the worktree.
        SubmoduleMoved = "submodule-moved",
        /// An amendment changed or removed a task, so its earlier run no longer counts.
        TaskReset = "task-reset",
        /// The worker changed the failing tests that it was to make pass.
        TestChanged = "test-changed",
        /// The worker deleted or emptied a test file.
        TestDeleted = "test-deleted",
        /// The worker only wrote tests, and its check fails.
        TestLeftFailing = "test-left-failing",
        /// The agent records no thinking level on its replies, so only the session's setting was
        /// checked.
        ThinkingUnverified = "thinking-unverified",
        /// A box of the task list is read as context, and not as a task.
        TodoBox = "todo-box",
        /// A field of a task is read as text, or is left out.
        TodoField = "todo-field",
        /// The text around the tasks has changed since the task list was pinned.
        TodoNotesChanged = "todo-notes-changed",
        /// The order of the tasks may not be the one that was meant.
        TodoOrder = "todo-order",
        /// Only one tag of a Task Master file is read.
        TodoTag = "todo-tag",
        /// The model answered before one of its tool calls had ended, so the work may be
        /// incomplete.
        ToolUnfinished = "tool-unfinished",
        /// The agent refused tool calls, so the work may be incomplete.
        ToolsDenied = "tools-denied",
        /// The agent cannot be held to the role's list of tools.
        ToolsUnverified = "tools-unverified",
        /// A half-written line of the session was skipped. No entry depends on it.
        TornLine = "torn-line",
        /// A worker in your checkout committed files that had uncommitted changes of yours.
        UncommittedCommitted = "uncommitted-committed",
        /// The role is only a label, and looks like a misspelling of a defined one.
        UnknownRole = "unknown-role",
        /// A worker in your checkout, or the integration of work on carried files, discarded
        /// uncommitted work of yours. `cwctl restore` brings that back.
        WorkDiscarded = "work-discarded",
        /// `cwctl restore` has brought back what was discarded. This replaces `work-discarded`.
        WorkRestored = "work-restored",
        /// The worker left work in its stash or on another branch. That is kept below
        /// `refs/worktree/cwctl/` in the worktree, and a retry gets it back.
        WorkSetAside = "work-set-aside",
        /// The worker did not exit within 3 seconds of finishing, and was ended.
        WorkerLingered = "worker-lingered",
        /// A worktree was not removed, since it holds work that has not landed.
        WorktreeKept = "worktree-kept",
        /// The worktree's folder is gone, so the diff is as the run left it.
        WorktreeMissing = "worktree-missing",
        /// An untouched worktree could not be removed.
        WorktreeUnsettled = "worktree-unsettled",
    }
}
