mod audit;
mod catalog;
mod fork;
mod oracle;
mod processes;
mod this_turn;
