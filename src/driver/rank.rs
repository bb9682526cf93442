//! Giving each of a job's processes on one machine a card of its own.

use fpgart_base::order;

use super::discovery::Found;
use super::variable;

/// Those of Open MPI, MPICH and Intel MPI, MVAPICH, Cray's launcher and Slurm. Slurm's is last, as
/// every rank of an `mpirun` inside a job inherits the same one.
const LOCAL_RANKS: [&str; 5] = [
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "PALS_LOCAL_RANKID",
    "SLURM_LOCALID",
];

pub(super) fn local_rank() -> Option<usize> {
    LOCAL_RANKS.iter().find_map(|name| variable(name)?.trim().parse().ok())
}

/// Puts this rank's own first, among the devices that suit and are like the first of those.
pub(super) fn own_first(
    mut devices: Vec<&'static Found>,
    rank: usize,
    suits: &dyn Fn(&Found) -> bool,
) -> Vec<&'static Found> {
    // Asking an Intel board what it is would open it, under the rank whose own it is.
    let suits = |found: &Found| found.driver().quirks().opening_resets || suits(found);
    order::sort_by_key(&mut devices, |found| !suits(found));
    let is_card = |found: &Found| found.driver().quirks().holds_one_design;
    let is_peer = |found: &&&Found| {
        suits(found)
            && (found.id.platform.raw == devices[0].id.platform.raw
                || (is_card(found) && is_card(devices[0])))
    };
    let peers = devices.iter().take_while(is_peer).count();
    devices[..peers].rotate_left(rank % peers.max(1));
    devices
}
