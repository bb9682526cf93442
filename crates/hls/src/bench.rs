//! Running a C test bench, whose `main` is one more task of the engine.

use std::ffi::CString;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use fpgart_base::ChannelReport;
use fpgart_bitstream::source::TranslationUnit;
use fpgart_dataflow::{Argument, Engine, Fault, Launch, Observer, Range, Settings};

use crate::{Connectivity, Design, Rewritten, plain_c};

/// A test bench that has been built with its design.
pub struct Bench {
    /// Unloading the code would run the destructors of static streams, which only a fiber may do.
    engine: ManuallyDrop<Engine>,
}

impl Bench {
    /// Also returns the warnings. The error is a build log.
    pub fn build(
        mut units: Vec<TranslationUnit>,
        flags: &[String],
    ) -> Result<(Self, String), String> {
        let folder = tempfile::tempdir()
            .map_err(|cause| format!("error: cannot make a temporary folder: {cause}\n"))?;
        let (objects, of_c) = plain_c::compile_apart(&mut units, folder.path());
        let flags = &[&objects, flags].concat();
        let (object, warnings) = Rewritten::new(&units, flags, &["main".into()])?.compile()?;
        let design = Design::link(vec![object], (String::new(), &[]), &Connectivity::default())?;
        let engine = design.start(design.layout().into(), flags, Observer::NONE, |code| code)?;
        Ok((Self { engine: ManuallyDrop::new(engine) }, of_c + &warnings))
    }

    pub fn change_settings(&self, change: impl FnOnce(&mut Settings)) {
        self.engine.change_settings(change);
    }

    /// What `main` returns. `None` if it is still running after the timeout.
    pub fn run(
        &self,
        words: Vec<CString>,
        timeout: Option<Duration>,
    ) -> Option<Result<i32, Fault>> {
        // After a timeout the bench runs on, so what it has pointers to is never freed.
        let (count, status) = (words.len() as i32, &*Box::leak(Box::new(AtomicI32::new(0))));
        let words = Vec::from_iter(
            words.into_iter().map(|it| it.into_raw().expose_provenance()).chain([0]),
        )
        .leak();
        let start = Arc::new(AtomicUsize::new(status.as_ptr().expose_provenance()));
        let arguments = vec![
            Argument::Value(count.to_ne_bytes().into()),
            Argument::Value(words.as_ptr().expose_provenance().to_ne_bytes().into()),
            Argument::Buffer { start, size: size_of::<i32>() },
        ];
        let launch =
            Launch::new(&self.engine, (0, Range::one_group([1; 3]), arguments), 0, Vec::new());
        let (sender, ended) = mpsc::channel();
        *launch.on_end.lock() = Some(Box::new(move || _ = sender.send(())));
        launch.open_gate();
        launch.await_it();
        self.engine.submit(launch.clone());
        self.engine.change_settings(|settings| settings.is_sealed = true);
        ended.recv_timeout(timeout.unwrap_or(Duration::MAX)).ok()?;
        Some(launch.fault().cloned().map_or(Ok(status.load(Ordering::Relaxed)), Err))
    }

    pub fn channels(&self) -> Vec<ChannelReport> {
        self.engine.report()
    }
}
