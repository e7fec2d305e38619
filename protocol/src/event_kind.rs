//! The types of event.

open_words! {
    /// What an event tells of.
    EventKind {
        /// A run was admitted.
        RunQueued = "run.queued",
        /// The checkpoint that the run waited for was pinned.
        RunReleased = "run.released",
        /// A held run was resumed.
        RunResumed = "run.resumed",
        /// The run got the lease that it waited for.
        RunLeased = "run.leased",
        /// The run got the slot that it waited for.
        RunDequeued = "run.dequeued",
        /// The run needs a resume.
        RunHeld = "run.held",
        /// The run's setup or worker started.
        RunStarted = "run.started",
        /// The worker waits for its provider or is attached, for the reason in `text`.
        RunPaused = "run.paused",
        /// The paused worker goes on.
        RunUnpaused = "run.unpaused",
        /// The link to the run's machine is lost, for the reason in `text`.
        RunUnreachable = "run.unreachable",
        /// The link to the run's machine is back.
        RunReached = "run.reached",
        /// The run's provider has long turned it away, or its machine has long been silent.
        RunStalled = "run.stalled",
        /// The worker changed between its model and its fallback.
        RunSwitched = "run.switched",
        /// A stop was asked for.
        RunStopping = "run.stopping",
        /// The run's last process is gone. The event has its `claim`, `failure` and `warnings`.
        RunEnded = "run.ended",
        /// The process that supervised the run was lost.
        RunUnknown = "run.unknown",
        /// A line of a command's output, which is in `text`, matched its `notifyOn`.
        RunMatched = "run.matched",
        /// A tool call, which is in `text`, has been silent for longer than the idle limit.
        RunSlowTool = "run.slow-tool",
        /// The run has spent 80% of its budget.
        RunBudgetWarning = "run.budget-warning",
        /// A keeper of a later version reported something that this daemon has no word for.
        RunNotice = "run.notice",
        /// The run's `progress` and `usage` changed. Only a subscription with `progress` gets this.
        /// It is not in the journal, and repeats the `seq` before it.
        RunProgress = "run.progress",
        /// The run's work was accepted.
        RunAccepted = "run.accepted",
        /// The run's work was rejected.
        RunRejected = "run.rejected",
        /// The run's reviewer has replied.
        RunReviewed = "run.reviewed",
        /// The run's check was repeated.
        RunChecked = "run.checked",
        /// Another attempt has taken the run's place.
        RunRetried = "run.retried",
        /// The run's work was put on a branch.
        RunIntegrated = "run.integrated",
        /// Something else in the run's status changed, such as its `worktree` or the machine that
        /// it waits for.
        RunUpdated = "run.updated",
        /// The run was removed.
        RunPruned = "run.pruned",
        /// A chore was admitted. A chore is a short run that changes your repository, such as an
        /// integration.
        ChoreQueued = "chore.queued",
        /// A chore started.
        ChoreStarted = "chore.started",
        /// A chore is being stopped.
        ChoreStopping = "chore.stopping",
        /// A chore ended.
        ChoreEnded = "chore.ended",
        /// The process that carried out a chore was lost.
        ChoreUnknown = "chore.unknown",
        /// Something else in a chore's status changed.
        ChoreUpdated = "chore.updated",
        /// A message to a run was stored. One that is still pending when its run ends is settled by
        /// that event.
        MessagePending = "message.pending",
        /// The message reached the worker or the command.
        MessageDelivered = "message.delivered",
        /// The run did not take the message.
        MessageRefused = "message.refused",
        /// A worker asks something. `text` has the question's id and its start. The question of a
        /// blocked report comes with `run.ended`.
        QuestionAsked = "question.asked",
        /// A question was answered. `text` has its id and the start of the answer.
        QuestionAnswered = "question.answered",
        /// A question no longer waits. One that a stop or a verdict withdraws goes with that event.
        QuestionWithdrawn = "question.withdrawn",
        /// A worktree was made. `subject` is its id, and `run` its latest attempt.
        WorktreeCreated = "worktree.created",
        /// A worktree was removed or archived.
        WorktreeRemoved = "worktree.removed",
        /// A stale lease was freed.
        LeaseReleased = "lease.released",
        /// A run's `RunEnd` hook was started.
        HookStarted = "hook.started",
        /// The limits on runs at once changed.
        QueueLimits = "queue.limits",
        /// A checkpoint waits for its turn to complete.
        CheckpointPending = "checkpoint.pending",
        /// A checkpoint was pinned.
        CheckpointPinned = "checkpoint.pinned",
        /// The turn of a pending checkpoint never completed.
        CheckpointFailed = "checkpoint.failed",
        /// A group's size or budget changed. `subject` is its name.
        GroupChanged = "group.changed",
        /// All members of a group have ended.
        GroupCompleted = "group.completed",
        /// A group has spent 80% of its budget.
        GroupBudgetWarning = "group.budget-warning",
        /// A group has spent its budget.
        GroupBudgetSpent = "group.budget-spent",
        /// A group's last run was removed.
        GroupPruned = "group.pruned",
        /// A schedule was added. `subject` is its id.
        ScheduleAdded = "schedule.added",
        /// A schedule was edited.
        ScheduleEdited = "schedule.edited",
        /// A schedule was paused.
        SchedulePaused = "schedule.paused",
        /// A schedule was resumed.
        ScheduleResumed = "schedule.resumed",
        /// A schedule was removed.
        ScheduleRemoved = "schedule.removed",
        /// A schedule started the run in `run`. For a wake-up, `text` has its text.
        ScheduleFired = "schedule.fired",
        /// A schedule did not fire, since its last run was still going.
        ScheduleSkipped = "schedule.skipped",
        /// A schedule's time passed while no daemon ran or the machine slept.
        ScheduleMissed = "schedule.missed",
        /// A schedule's run could not be admitted, for the reason in `text`.
        ScheduleRefused = "schedule.refused",
        /// A board was started. `subject` is its id, which is also the `group` of its runs' events.
        PlanStarted = "plan.started",
        /// A board's record changed.
        PlanChanged = "plan.changed",
        /// A board was resumed.
        PlanResumed = "plan.resumed",
        /// A board was amended.
        PlanAmended = "plan.amended",
        /// A board could not take a step, for the reason in `text`.
        PlanAttention = "plan.attention",
        /// A board's branch has taken a merge of its target branch.
        PlanCaughtUp = "plan.caught-up",
        /// A board's work has landed on a branch or in a pull request.
        PlanLanded = "plan.landed",
        /// A board does nothing more by itself.
        PlanClosed = "plan.closed",
        /// A closed board goes on.
        PlanReopened = "plan.reopened",
        /// A board was removed.
        PlanPruned = "plan.pruned",
        /// A board has become `pending`.
        PlanPending = "plan.pending",
        /// A board has become `active`.
        PlanActive = "plan.active",
        /// A board has become `paused`.
        PlanPaused = "plan.paused",
        /// A board has become `stopped`.
        PlanStopped = "plan.stopped",
        /// A board has become `ready`.
        PlanReady = "plan.ready",
        /// A board has become `finishing`.
        PlanFinishing = "plan.finishing",
        /// A board has become `finished`.
        PlanFinished = "plan.finished",
        /// A handoff was started. `subject` is its id, which is also the `group` of its turns'
        /// events.
        HandoffStarted = "handoff.started",
        /// A handoff's record changed.
        HandoffChanged = "handoff.changed",
        /// A handoff was resumed.
        HandoffResumed = "handoff.resumed",
        /// A handoff could not take a step, for the reason in `text`.
        HandoffAttention = "handoff.attention",
        /// A handoff does nothing more by itself.
        HandoffClosed = "handoff.closed",
        /// A closed handoff goes on.
        HandoffReopened = "handoff.reopened",
        /// A handoff was removed.
        HandoffPruned = "handoff.pruned",
        /// A handoff has reached the step `fork-point`.
        HandoffForkPoint = "handoff.fork-point",
        /// A handoff has reached the step `reserved`.
        HandoffReserved = "handoff.reserved",
        /// A handoff has reached the step `fork-saved`.
        HandoffForkSaved = "handoff.fork-saved",
        /// A handoff has reached the step `plan-installed`.
        HandoffPlanInstalled = "handoff.plan-installed",
        /// A handoff's state has become `preparing`.
        HandoffPreparing = "handoff.preparing",
        /// A handoff's state has become `active`.
        HandoffActive = "handoff.active",
        /// A handoff's state has become `paused`.
        HandoffPaused = "handoff.paused",
        /// A handoff's state has become `blocked`.
        HandoffBlocked = "handoff.blocked",
        /// A handoff's state has become `out-of-budget`.
        HandoffOutOfBudget = "handoff.out-of-budget",
        /// A handoff's state has become `out-of-turns`.
        HandoffOutOfTurns = "handoff.out-of-turns",
        /// A handoff's state has become `no-progress`.
        HandoffNoProgress = "handoff.no-progress",
        /// A handoff's state has become `complete`.
        HandoffComplete = "handoff.complete",
        /// A handoff's state has become `failed`.
        HandoffFailed = "handoff.failed",
        /// A handoff's state has become `stopped`.
        HandoffStopped = "handoff.stopped",
        /// A room was opened, or got new links. `subject` is the room's.
        ShareOpened = "share.opened",
        /// A link to a room was revoked.
        ShareRevoked = "share.revoked",
        /// A room was closed.
        ShareClosed = "share.closed",
        /// A guest has said or done what is in `text`.
        ShareFeedback = "share.feedback",
        /// A room could not be opened, for the reason in `text`.
        ShareFailed = "share.failed",
        /// The consumer in `subject` acknowledged its inbox.
        InboxAcknowledged = "inbox.acknowledged",
        /// This stands in for an event whose line on disk cannot be read.
        JournalDamaged = "journal.damaged",
    }
}
