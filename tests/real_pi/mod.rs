mod audit;
mod catalog;
mod fork;
mod oracle;
mod processes;
mod reattach;
mod this_turn;
mod worktrees;
