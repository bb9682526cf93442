//! The cost of the timeline.
fn main() {}
