//! Counter dumps, the timeline, power and the report.
