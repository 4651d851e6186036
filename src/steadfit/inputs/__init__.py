"""From a call's files, frames and column names to the arrays that are fitted."""
