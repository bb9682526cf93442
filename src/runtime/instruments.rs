//! Counters, power and the timeline of an open device.
