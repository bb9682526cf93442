//! The engine with a C compiler on its other side, and no OpenCL.

use std::ffi::c_char;
use std::process::Command;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use fpgart_dataflow::layout::{Kernel, Layout, Site};
use fpgart_dataflow::{
    Argument, Code, Engine, Fault, FaultKind, Grid, Item, Launch, Network, Range,
};
use libloading::Library;

const SUM: usize = 0;
const BYPASS: usize = 1;

struct Compiled {
    run: unsafe extern "C" fn(*const Item),
    _library: Library,
}

impl Code for Compiled {
    unsafe fn run(&self, item: *const Item) {
        // SAFETY: by the caller.
        unsafe { (self.run)(item) };
    }

    unsafe fn print(&self, _: *const c_char, _: &[Vec<u8>]) {
        unreachable!("tasks.c prints nothing");
    }
}

fn start() -> Engine {
    let folder = tempfile::tempdir().unwrap();
    let (built, mut compiler) = (folder.path().join("tasks.so"), Command::new("cc"));
    compiler.args(["-O2", "-shared", "-fPIC", "-Isrc", "tests/tasks.c", "-o"]).arg(&built);
    assert!(compiler.status().unwrap().success());
    // SAFETY: the library is the one just built, and this is its function's signature.
    let code = unsafe {
        let library = Library::new(built).unwrap();
        Compiled { run: *library.get(c"run").unwrap(), _library: library }
    };
    let kernel =
        |name: &str| Kernel { name: name.into(), stack_bytes: 1 << 16, ..Kernel::default() };
    let sites = vec![Site { place: "tasks.c".into(), channel: None }];
    let layout =
        Layout { kernels: vec![kernel("sum"), kernel("bypass")], sites, ..Layout::default() };
    let grids = [Grid { copies: [1; 3], local_size: [1; 3] }; 2];
    let network =
        Network::new(layout.into(), Vec::new(), &grids, fpgart_dataflow::Observer::NONE).unwrap();
    Engine::start(network, Arc::new(code)).unwrap()
}

fn total_of(engine: &Engine, kernel: usize, count: i64) -> Result<i64, Fault> {
    let (total, (sender, ended)) = (AtomicI64::new(0), mpsc::channel());
    let start = Arc::new(AtomicUsize::new(total.as_ptr().expose_provenance()));
    let arguments =
        vec![Argument::Value(count.to_ne_bytes().into()), Argument::Buffer { start, size: 8 }];
    let launch = Launch::new(engine, (kernel, Range::one_group([1; 3]), arguments), 0, Vec::new());
    *launch.on_end.lock() = Some(Box::new(move || sender.send(()).unwrap()));
    launch.open_gate();
    launch.await_it();
    engine.submit(launch.clone());
    ended.recv_timeout(Duration::from_secs(120)).unwrap();
    launch.fault().cloned().map_or(Ok(total.load(Ordering::Relaxed)), Err)
}

#[test]
fn tasks_and_channels_are_made_and_used_again() {
    let engine = start();
    for seed in [None, Some(1), Some(2)] {
        engine.change_settings(|settings| settings.seed = seed);
        assert_eq!(total_of(&engine, SUM, 100).unwrap(), 3 * 338_350);
    }
    let rows = engine
        .report()
        .into_iter()
        .map(|it| (it.name, it.writer.unwrap(), it.reader.unwrap(), it.moved));
    let expected =
        [("sum.first", "sum.count", "sum.square"), ("sum.second", "sum.square", "sum.add")];
    assert_eq!(
        Vec::from_iter(rows),
        expected.map(|(name, from, to)| (name.into(), from.into(), to.into(), 900))
    );
}

#[test]
fn a_deadlock_among_them_is_named_and_can_be_deepened_away() {
    let engine = start();
    assert_eq!(total_of(&engine, BYPASS, 2).unwrap(), 18);
    let Fault { kind, report } = total_of(&engine, BYPASS, 5).unwrap_err();
    assert_eq!(kind, FaultKind::Deadlock { has_full_channel: true });
    for line in [
        "kernel bypass waits for bypass.split to end",
        "kernel bypass.split waits to write bypass.first at tasks.c, which is full (2 of 2)",
        "kernel bypass.merge waits to read bypass.second at tasks.c, which is empty (0 of 2)",
    ] {
        assert!(report.contains(line), "{report}");
    }

    let engine = start();
    engine.change_settings(|settings| settings.deepens = true);
    assert_eq!(total_of(&engine, BYPASS, 5).unwrap(), 90);
    assert_eq!(Vec::from_iter(engine.report().iter().map(|it| it.depth)), [5, 2]);
}
