//! Timelines, counter dumps, power and reports.

mod compare;
mod counters;
mod dumps;
mod fallback;
mod pipelines;
mod power;
mod report;
mod timeline;
mod verdict;
mod xrt_files;
mod xrt_runs;

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::Value;

use crate::support::Machine;
use crate::support::aocx::Aocx;
use crate::support::kernels::VADD;
use crate::support::xclbin::Xclbin;

const FILTER: &str = include_str!("filter.cl");
const RUN_VADD: &str = "run vadd vadd a=a.npy:8 b=b.npy:8 sum=sum.npy:8 n=8";

/// It has vadd in the form that each stack takes.
fn with_vadd(machine: Machine) -> Machine {
    machine
        .file("vadd.cl", VADD)
        .file("vadd.xclbin", Xclbin::of(VADD).bytes())
        .file("vadd.aocx", Aocx::of(VADD).bytes())
}

/// The names in a folder that start with `start`, in order.
fn names_in(folder: impl AsRef<Path>, start: &str) -> Vec<String> {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<String> = names.map(|name| name.into_string().unwrap()).collect();
    names.retain(|name| name.starts_with(start));
    names.sort();
    names
}

/// One field of each element of a list.
fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[track_caller]
fn assert_near(found: &Value, expected: f64) {
    let is_near = found.as_f64().is_some_and(|found| (found / expected - 1.0).abs() < 0.005);
    assert!(is_near, "{found} is not near {expected}");
}

#[track_caller]
fn wait_for_text(file: impl AsRef<Path>, text: &str) {
    let start = Instant::now();
    while !fs::read_to_string(&file).is_ok_and(|content| content.contains(text)) {
        assert!(start.elapsed() < Duration::from_secs(60), "no {text} in {:?}", file.as_ref());
        thread::sleep(Duration::from_millis(10));
    }
}
