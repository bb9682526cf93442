//! Kernels that use no channel. Any threads can run their groups, with no scheduler.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::runner::Runner;
use crate::schedule::kernel_fault;
use crate::task::{Spares, Stop, Task};
use crate::{Engine, Launch, crash};

/// So many loop passes and work-items run between two looks at whether the host has cancelled.
const TURN: u64 = 1 << 16;

impl Engine {
    /// Runs groups of a launch that [is on threads](Launch::is_on_threads), until none is left.
    /// Several threads may do so at once. The caller ends the launch when all have returned.
    pub fn work_on(&self, launch: &Arc<Launch>) {
        crash::prepare_thread();
        launch.has_started.store(true, Ordering::Relaxed);
        let mut spares = self.spares.lock().pop().unwrap_or_default();
        let name = &self.network.layout.kernels[launch.kernel].name;
        let inherited = launch.inherited_fault();
        let own = inherited.is_none().then(|| self.run_groups(launch, &mut spares).err()).flatten();
        self.spares.lock().push(spares);
        if let Some(fault) = inherited {
            let _ = launch.outcome.set(Err(fault));
        } else if let Some(fault) = own.map(|why| kernel_fault(format!("kernel {name}: {why}"))) {
            // That leaves the other threads no group to take.
            launch.next_group.store(launch.range.group_count(), Ordering::Relaxed);
            if launch.outcome.set(Err(fault.clone())).is_ok() {
                log::info!(target: crate::FAULT_TARGET, "{}", fault.report);
            }
        }
    }

    fn run_groups(&self, launch: &Arc<Launch>, spares: &mut Spares) -> Result<(), String> {
        let actor = self.network.actors_of(launch.kernel).start;
        let (network, launch) = (&self.network, Some(launch.clone()));
        let task = Task::new(network, &self.code, actor, launch, std::mem::take(spares))?;
        let runner = Runner::default();
        while let Some(own) = task.runnable()
            && !matches!(runner.turn(own, TURN, false, network).1?, Stop::Ended)
        {
            self.mailbox.check_not_cancelled()?;
        }
        *spares = task.spares;
        Ok(())
    }
}
