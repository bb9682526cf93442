//! Every integration test, in one binary to keep linking short.

#[macro_use]
mod support;

mod anydsl;
mod bindings;
mod bundles;
mod cards;
mod checks;
mod cli;
mod damage;
mod data;
mod dataflow;
mod doctor;
mod drivers;
mod exec;
mod faults;
mod fit;
mod formats;
mod hls;
mod intel_board;
mod intel_emulator;
mod manual;
mod resolution;
mod rules;
mod samples;
mod sdk;
mod source;
mod suite;
mod tuning;
mod xrt;
