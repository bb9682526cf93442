//! Calls for the vendors' profilers and sensors.
